#!/usr/bin/env bash
# Builds the trainer, packs Fashion-MNIST and trains a small network on it into runs/quickstart.
# Usage: jobs/quickstart.sh [TRAINER_OPTION...]
# RANKS overrides the rank count, and FASHION_MNIST the folder of the four IDX files.
set -euo pipefail
cd "$(dirname "$0")/.."

readonly source=${FASHION_MNIST:-/usr/share/datasets/fashion-mnist} shards=data/fashion-mnist

count_gpus() {
  if [[ -v CUDA_VISIBLE_DEVICES ]]; then
    tr , '\n' <<<"$CUDA_VISIBLE_DEVICES" | grep -c '^[^-]' || true
  else
    nvidia-smi --list-gpus 2>/dev/null | grep -c '^GPU' || true
  fi
}

jobs/setup.sh --trainer-only

data=(--data "$shards" --out runs/quickstart)
if [[ ! -d $shards && ! -d $source && ! -v FASHION_MNIST ]]; then
  echo "Fashion-MNIST is not installed, so this trains on generated data. If you have its four IDX" \
    "files, set FASHION_MNIST to their folder."
  data=(--out runs/quickstart-generated)
elif [[ ! -d $shards ]]; then
  # Only a finished pack gets the folder's name, so an interrupted one is made again.
  rm -rf "$shards.partial"
  build/trainer pack --from "$source" --out "$shards.partial"
  mv "$shards.partial" "$shards"
fi

ranks=$(count_gpus)
if ((ranks == 0)); then ranks=$(($(nproc) < 4 ? $(nproc) : 4)); fi

exec jobs/mpirun.sh -np "${RANKS:-$ranks}" build/trainer --config jobs/recipes/fashion-convnet.ini "${data[@]}" "$@"
