# shellcheck shell=bash
# Sourced by the tests of this folder, whose first argument is the trainer. They work in an empty
# folder, with stand-ins for the schedulers: tests/cluster runs the job scripts on a real Slurm.

trainer=$(realpath "$1")
project=$(realpath "$(dirname "$0")/../..")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work" || exit
export trainer project
unset TRAINER LOCKSTEP_HOME LOCKSTEP_CUDA_MODULE

die() { echo "$(basename "$0"): $*" >&2; cat "$work/log" >&2; exit 1; }
says() { grep -qF -- "$1" "$work/log" || die "the output lacks '$1'"; }

mkdir stand-ins
stand_in() { printf '#!/usr/bin/env bash\n%s\n' "$2" >"$work/stand-ins/$1" && chmod +x "$work/stand-ins/$1"; }
# shellcheck disable=SC2016 # the stand-ins expand these
{
  stand_in sbatch 'while [[ $1 != *.sh ]]; do shift; done; SLURM_JOB_ID=1 SCRIPT=$1 exec "$@"'
  stand_in squeue 'if [[ $* == *%o ]]; then echo "$SCRIPT"; else echo 1:00:00; fi'
  stand_in srun 'while [[ $1 == -* ]]; do shift; done; exec "$@"'
  stand_in qstat 'echo "    Resource_List.walltime = 01:00:00"'
}
PATH=$work/stand-ins:$PATH

# As root too, and on however few cores; the second two are for Open MPI 4 and 5.
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
export OMPI_MCA_rmaps_base_oversubscribe=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe
export CUDA_VISIBLE_DEVICES=
