#!/usr/bin/env bash
# Configuring names every library that is missing, and how to get it.
# Usage: tests/install/missing_libraries.sh TRAINER CMAKE [CMAKE_OPTION...]
set -euo pipefail
# shellcheck source=tests/install/desk.sh
source "$(dirname "$0")/desk.sh"

# A search path with nothing in it hides those that are found as plain files.
if "${@:2}" -S "$project" -B build -DCMAKE_DISABLE_FIND_PACKAGE_{HDF5,MPI,GTest}=ON \
  -DCMAKE_FIND_ROOT_PATH="$work" -DCMAKE_FIND_ROOT_PATH_MODE_INCLUDE=ONLY &>wrapped; then
  cp wrapped log
  die "it was configured"
fi
tr -s ' \n' ' ' <wrapped >log
for words in 'cannot find: MPI (Open MPI 4 or 5, or MPICH), HDF5' 'apt-get install libopenmpi-dev' libdnnl-dev \
  'conda-forge openmpi hdf5' onednn -DLOCKSTEP_CPU=OFF -DLOCKSTEP_TESTS=OFF; do
  says "$words"
done
