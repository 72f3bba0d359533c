#!/usr/bin/env bash
# Makes a bundle, unpacks it elsewhere, and runs stages of its check under the emulator. Fails if
# a library that the bundle should have brought is loaded from this machine instead.
# Usage: tests/gpu/rehearse.sh BUILD_FOLDER [STAGE...]
set -euo pipefail
build=$(realpath "${1:?which build folder?}")
shift

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
"$(dirname "$0")/bundle.sh" "$build" "$scratch/bundle.tar.gz"
cd "$scratch"
tar -xzf bundle.tar.gz
gpu-bundle/check.sh --rehearse "$build/tests/cuda/emulator/liblockstep_cuda_emulated.so" "$@"

LD_DEBUG=libs LD_DEBUG_OUTPUT=loaded gpu-bundle/bin/mpirun -np 2 gpu-bundle/libexec/trainer \
  inspect gpu-bundle/data >/dev/null
sed -n 's/.*calling init: //p' loaded.* | sort -u >libraries
grep -q 'gpu-bundle/lib/openmpi/mca_btl_vader.so' libraries
if grep -vE 'gpu-bundle/|/(ld-linux|lib(c|m|resolv|stdc\+\+|gcc_s|tinfo|nss_[a-z]+)\.so)' libraries; then
  echo "rehearse.sh: the bundle lacks the libraries above" >&2
  exit 1
fi
