#!/usr/bin/env bash
# Packs a build for a GPU machine that has PyTorch but no MPI, HDF5 or network.
# Usage: tests/gpu/bundle.sh [BUILD_FOLDER [ARCHIVE]]; the default is build/gpu-bundle.tar.gz.
# Needs Debian's or Ubuntu's Open MPI 4 and dataset-fashion-mnist; exits with 77 without them.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
build=${1:-$root/build}
archive=${2:-$build/gpu-bundle.tar.gz}

readonly most_mib=60
readonly fashion=/usr/share/datasets/fashion-mnist
system=/usr/lib/$(uname -m)-linux-gnu
readonly mpi_plugins=$system/openmpi/lib/openmpi3 pmix_plugins=$system/pmix2/lib/pmix

for needed in "$fashion" "$mpi_plugins" "$pmix_plugins"; do
  [[ -d $needed ]] || { echo "bundle.sh: $needed is missing" >&2 && exit 77; }
done
programs=("$build/trainer" "$build/liblockstep_cuda.so" "$build/tests/cuda/cuda_device_test")
for needed in "${programs[@]}"; do
  [[ -f $needed ]] || { echo "bundle.sh: $needed is missing; run jobs/setup.sh" >&2 && exit 2; }
done

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
bundle=$scratch/gpu-bundle
mkdir -p "$bundle"/{bin,libexec,lib/openmpi,lib/pmix,share,peer}

cp "${programs[@]}" "$bundle/libexec"
cp /usr/bin/orterun "$bundle/libexec/mpirun"
for program in trainer cuda_device_test mpirun; do
  cp "$root/tests/gpu/relocated.sh" "$bundle/bin/$program"
done
cp "$root/tests/gpu/check.sh" "$bundle"
cp "$root"/tests/peer/*.py "$bundle/peer"

# Only the plugins for one machine: those for networks and schedulers bring many libraries.
for plugin in allocator bml btl_self btl_vader coll errmgr ess filem grpcomm iof mpool odls \
  oob op patcher plm_isolated pmix pml_ob1 rcache reachable regx rmaps rml routed rtc schizo shmem state; do
  cp "$mpi_plugins/mca_$plugin"*.so "$bundle/lib/openmpi"
done
cp "$pmix_plugins"/*.so "$bundle/lib/pmix"
cp -rL /usr/share/openmpi "$bundle/share"

# The C and C++ libraries belong to the machine, and NVIDIA's come with its PyTorch.
ldd "$bundle"/libexec/* "$bundle"/lib/*/*.so | awk '$2 == "=>" && $3 ~ /^\// { print $3 }' | sort -u |
  grep -vE '/lib(c|m|dl|rt|pthread|util|resolv|stdc\+\+|gcc_s|cublas(Lt)?|cudnn|nccl)\.so' |
  xargs cp -L -t "$bundle/lib"

# Half of the training images, and all test images.
"$build/trainer" pack --from "$fashion" --out "$bundle/data" --shard-samples 10000 --log-level error >/dev/null
rm "$bundle"/data/{train-0000[3-9].h5,index.json}

tar -C "$scratch" -czf "$archive" gpu-bundle
mib=$(($(stat -c %s "$archive") / 1048576 + 1))
((mib <= most_mib)) || { echo "bundle.sh: $archive has $mib MiB, over $most_mib" >&2 && exit 1; }
echo "$archive: $mib MiB. On the GPU machine: tar -xzf ${archive##*/} && gpu-bundle/check.sh"
