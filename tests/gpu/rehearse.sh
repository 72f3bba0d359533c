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
readonly emulated=$build/tests/cuda/emulator/liblockstep_cuda_emulated.so
gpu-bundle/check.sh --rehearse "$emulated" "$@"

# A check that is killed in mid-stage must leave what came before.
TMPDIR=$scratch REPORT=cut-short.txt setsid gpu-bundle/check.sh --rehearse "$emulated" versions large_ops >/dev/null &
until grep -qs '^large_ops: .*RUN' cut-short.txt; do kill -0 $! || exit 1; sleep 0.1; done
pkill -KILL --session $!
grep -q '^versions .* passed' cut-short.txt

LD_DEBUG=libs LD_DEBUG_OUTPUT=loaded gpu-bundle/bin/mpirun -np 2 gpu-bundle/libexec/trainer \
  inspect gpu-bundle/data >/dev/null
sed -n 's/.*calling init: //p' loaded.* | sort -u >libraries
grep -q 'gpu-bundle/lib/openmpi/mca_btl_vader.so' libraries
if grep -vE 'gpu-bundle/|/(ld-linux|lib(c|m|resolv|stdc\+\+|gcc_s|tinfo|nss_[a-z]+)\.so)' libraries; then
  echo "rehearse.sh: the bundle lacks the libraries above" >&2
  exit 1
fi
