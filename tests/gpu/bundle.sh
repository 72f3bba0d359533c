#!/usr/bin/env bash
# Packs a build for a GPU machine that has PyTorch but no MPI, HDF5 or network.
# Usage: tests/gpu/bundle.sh [BUILD_FOLDER [ARCHIVE]]; the default is build/gpu-bundle.tar.gz.
# Needs Debian's or Ubuntu's Open MPI 4 and dataset-fashion-mnist; exits with 77 without them.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
build=${1:-$root/build}
archive=${2:-$build/gpu-bundle.tar.gz}

readonly most_mib=36
readonly fashion=/usr/share/datasets/fashion-mnist
system=/usr/lib/$(uname -m)-linux-gnu
readonly mpi_plugins=$system/openmpi/lib/openmpi3 pmix_plugins=$system/pmix2/lib/pmix

for needed in "$fashion" "$mpi_plugins" "$pmix_plugins"; do
  [[ -d $needed ]] || { echo "bundle.sh: $needed is missing" >&2 && exit 77; }
done
programs=("$build/liblockstep_cuda.so" "$build"/tests/cuda/{gpu_trainer,cuda_device_test})
for needed in "${programs[@]}"; do
  [[ -f $needed ]] || { echo "bundle.sh: $needed is missing; run jobs/setup.sh" >&2 && exit 2; }
done

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
bundle=$scratch/contents
mkdir -p "$bundle"/{bin,libexec,lib/openmpi,lib/pmix,share,peer,data} "$scratch/gpu-bundle/xz"

cp "${programs[@]}" "$bundle/libexec"
mv "$bundle"/libexec/{gpu_trainer,trainer}
strip --strip-unneeded "$bundle"/libexec/*
cp /usr/bin/orterun "$bundle/libexec/mpirun"
for program in trainer cuda_device_test mpirun; do
  cp "$root/tests/gpu/relocated.sh" "$bundle/bin/$program"
done
cp "$root/jobs/recipes/fashion-convnet.ini" "$bundle"
cp "$root"/tests/peer/*.py "$bundle/peer"

# Only the plugins for one machine: those for networks and schedulers bring many libraries.
for plugin in allocator bml btl_self btl_vader coll errmgr ess filem grpcomm iof mpool odls \
  oob op patcher plm_isolated pmix pml_ob1 rcache reachable regx rmaps rml routed rtc schizo shmem state; do
  cp "$mpi_plugins/mca_$plugin"*.so "$bundle/lib/openmpi"
done
cp "$pmix_plugins"/*.so "$bundle/lib/pmix"
cp -rL /usr/share/openmpi "$bundle/share"

# HDF5 links these for files on S3, and they would bring 5 MiB. Their stand-ins trap if called.
hdf5=$(ldd "$bundle/libexec/trainer" | awk '/libhdf5/ { print $3 }')
for pair in libcurl.so.4:CURL libcrypto.so.3:OPENSSL; do
  nm --dynamic --undefined-only "$hdf5" | awk -v prefix="${pair#*:}" -v map="$scratch/map" -F '[ @]+' '
    index($4, prefix) == 1 { print "void " $3 "(void) { __builtin_trap(); }"; names[$4] = names[$4] $3 "; " }
    END { for (version in names) print version " { " names[version] "};" >map }' >"$scratch/stand_in.c"
  [[ ! -s $scratch/stand_in.c ]] ||
    cc -shared -fPIC -Wl,--version-script="$scratch/map" -o "$bundle/lib/${pair%:*}" "$scratch/stand_in.c"
done

# The C and C++ libraries belong to the machine, and NVIDIA's come with its PyTorch.
LD_LIBRARY_PATH=$bundle/lib ldd "$bundle"/libexec/* "$bundle"/lib/*/*.so |
  awk '$2 == "=>" && $3 ~ /^\// { print $3 }' | sort -u | grep -vF "$bundle" |
  grep -vE '/lib(c|m|dl|rt|pthread|util|resolv|stdc\+\+|gcc_s|cublas(Lt)?|cudnn|nccl)\.so' |
  xargs cp -L -t "$bundle/lib"

for file in "$fashion"/*.gz; do zcat "$file" >"$bundle/data/$(basename "$file" .gz)"; done

# gzip would not fit. The machine may lack xz, so that comes along.
cd "$scratch"
tar -C contents --exclude data -c . | xz --x86 --lzma2=preset=6,dict=64MiB >gpu-bundle/programs.tar.xz
tar -C contents -c data | xz --lzma2=preset=6,lc=4,pb=0 >gpu-bundle/data.tar.xz
cp -L "$(command -v xz)" "$system/liblzma.so.5" gpu-bundle/xz
cp "$root/tests/gpu/check.sh" gpu-bundle
cd "$OLDPWD"
tar -C "$scratch" -czf "$archive" gpu-bundle
mib=$((($(stat -c %s "$archive") + 1048575) / 1048576))
((mib <= most_mib)) || { echo "bundle.sh: $archive has $mib MiB, over $most_mib" >&2 && exit 1; }
echo "$archive: $mib MiB. On the GPU machine: tar -xzf ${archive##*/} && gpu-bundle/check.sh"
