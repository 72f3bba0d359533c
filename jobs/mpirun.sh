#!/usr/bin/env bash
# mpirun for one machine, with Open MPI 4 or 5 or MPICH: as root too, and on however few cores. The
# ranks are unbound, and so share out all cores among their threads.
# Usage: jobs/mpirun.sh -np N PROGRAM...; MPIRUN names another than the mpirun on the PATH.
set -euo pipefail

export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
export OMPI_MCA_rmaps_base_oversubscribe=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe
binding=(--bind-to none)
[[ " $* " != *' --bind-to'* ]] || binding=()
exec "${MPIRUN:-mpirun}" "${binding[@]}" "$@"
