#!/usr/bin/env bash
# Installs what is missing, then builds build/trainer and the tests.
# Usage: jobs/setup.sh [--trainer-only] [CMAKE_OPTION...]
# The CUDA back end is built if the toolkit and cuDNN are found; this script installs neither.
set -euo pipefail
cd "$(dirname "$0")/.."
source jobs/packages.sh

readonly packages=(
  build-essential cmake ninja-build ccache pkg-config libopenmpi-dev openmpi-bin libhdf5-dev
  libdnnl-dev libhwy-dev libfmt-dev nlohmann-json3-dev libxxhash-dev libboost-program-options-dev
  zlib1g-dev liblzf-dev libjpeg-dev libpng-dev libprotobuf-dev protobuf-compiler libgtest-dev
  libgmock-dev libboost-context-dev dataset-fashion-mnist iproute2 procps python3-matplotlib time
)

list_requirements() {
  cat >&2 <<LIST

Lockstep needs a C++20 compiler, CMake 3.22, Open MPI 4 or 5, HDF5, Boost, oneDNN,
Highway, fmt, nlohmann/json, xxHash, zlib, liblzf, libjpeg-turbo, libpng, protobuf and GoogleTest;
for GPUs also the CUDA toolkit, cuDNN and NCCL. Load your site's modules, or install
  on Debian or Ubuntu: ${packages[*]}
  from conda-forge: cxx-compiler cmake ninja pkg-config openmpi hdf5 libboost-devel onednn libhwy
    fmt nlohmann_json xxhash zlib liblzf libjpeg-turbo libpng libprotobuf gtest gmock
then run jobs/setup.sh again. -DCMAKE_PREFIX_PATH=DIR says where else to look.
LIST
}

# One compiler for each core, as far as 2 GB for each allow.
count_jobs() {
  awk -v cores="$(nproc)" '/^MemAvailable/ {
    fit = int($2 / 2000000); print (fit < 1 ? 1 : fit < cores ? fit : cores) }' /proc/meminfo
}

target=all
if [[ ${1:-} == --trainer-only ]]; then
  target=trainer
  shift
fi

install_packages "${packages[@]}" || echo "Cannot install packages; trying with what is here." >&2

if command -v ninja >/dev/null; then export CMAKE_GENERATOR=${CMAKE_GENERATOR:-Ninja}; fi
if ! cmake -S . -B build "$@"; then
  list_requirements
  exit 1
fi
cmake --build build --target "$target" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(count_jobs)}"
