#!/usr/bin/env bash
# Includes run one way, and each vendor's headers stay inside the part that wraps it.
set -euo pipefail
cd "$(dirname "$0")/.."

readonly seam='kernels/base|kernels/api'
readonly below_app="$seam|kernels/mpi|layers|io|src"

# The parts that a file may include from.
allowed_parts() {
  case $1 in
    kernels/base/*) echo kernels/base ;;
    kernels/api/*) echo "$seam" ;;
    kernels/mpi/*) echo "$seam|kernels/mpi" ;;
    kernels/cpu/*) echo "$seam|kernels/mpi|kernels/cpu" ;;
    kernels/cuda/*) echo "$seam|kernels/mpi|kernels/cuda" ;;
    layers/*) echo "$seam|layers" ;;
    io/*) echo "kernels/base|io" ;;
    src/app/*) echo "$below_app|src/app|kernels/cpu|kernels/cuda" ;;
    src/*) echo "$below_app" ;;
  esac
}

# The part that a header belongs to; nothing for one that anybody may include.
part_of() {
  case $1 in
    *../*) echo "a relative path" ;;
    kernels/* | src/app/*) cut -d/ -f1,2 <<<"$1" ;;
    layers/* | io/* | src/* | tests/*) echo "${1%%/*}" ;;
    mpi.h) echo kernels/mpi ;;
    dnnl* | oneapi/* | hwy/*) echo kernels/cpu ;;
    cuda* | cudnn* | cublas* | nccl*) echo kernels/cuda ;;
    H5public.h) ;; # only the version, which --version prints
    hdf5* | H5*) echo io ;;
  esac
}

is_allowed() { # FILE HEADER
  local part
  part=$(part_of "$2")
  [[ -z $part || $part =~ ^($(allowed_parts "$1"))$ ]] || return 1
  # A vendor's header has no folder of ours in its name, and is for the wrapping part alone.
  [[ -z $part || $2 == "$part"/* || $1 == "$part"/* ]]
}

# The rule itself must be able to fail.
for pair in "io/a.cpp layers/b.h" "src/train/a.cpp kernels/cpu/b.h" "src/plan/a.cpp src/app/b.h" \
  "src/app/a.cpp mpi.h" "layers/a.cpp ../src/b.h"; do
  if is_allowed "${pair% *}" "${pair#* }"; then
    echo "the rule lets through: $pair"
    exit 1
  fi
done

status=0
seen=0
while read -r file header; do
  seen=$((seen + 1))
  if ! is_allowed "$file" "$header"; then
    echo "$file may not include $header"
    status=1
  fi
done < <(grep -rE '^\s*#\s*include\s*("|<.*\.h)' kernels layers io src |
  sed -E 's/^([^:]+):[^"<]*["<]([^">]+).*/\1 \2/')
echo "checked $seen includes"
((seen > 0 && status == 0))
