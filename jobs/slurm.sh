#!/usr/bin/env bash
# Trains under Slurm, and requeues itself until the training ends. See docs/clusters.md.
#
#   sbatch --nodes 4 --ntasks-per-node 4 --gpus-per-node 4 --cpus-per-task 8 --time 4:00:00 \
#     jobs/slurm.sh [--mpirun] RECIPE [TRAINER_OPTION...]
#
#SBATCH --job-name=lockstep
#SBATCH --signal=B:USR1@90
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

[[ -v SLURM_JOB_ID ]] || { sed -n '2,5s/^# \?//p' "$0" >&2; exit 2; }

# Slurm runs a copy of this file, but knows where the original is.
original=$(squeue --noheader --jobs "$SLURM_JOB_ID" --format %o | sed -E 's/(\.sh) .*/\1/;q')
home=${LOCKSTEP_HOME:-$(dirname "$original")/..}
[[ -f $home/jobs/batch_job.sh ]] || { echo "Set LOCKSTEP_HOME to Lockstep's folder." >&2; exit 2; }
# shellcheck source=jobs/batch_job.sh
source "$home/jobs/batch_job.sh"

launcher=srun
if [[ ${1:-} == --mpirun ]]; then
  launcher=mpirun
  shift
fi
threads=${SLURM_CPUS_PER_TASK:-1}
time_left=$(squeue --noheader --jobs "$SLURM_JOB_ID" --format %L | head -n 1)
make_command "$threads" "$time_left" "$SLURM_JOB_ID" "$@"

if [[ $launcher == mpirun ]]; then
  choose_mpirun_binding "${SLURM_TASKS_PER_NODE%%[(,]*}" "$threads"
  launch mpirun
else
  # --wait ends the job when a rank dies. -K would too, but can turn exit code 75 into a kill.
  binding=(--cpu-bind=cores)
  launch srun --mpi="${SLURM_MPI_TYPE:-pmix}" --wait=30 --cpus-per-task="$threads"
fi

if should_requeue; then
  echo "lockstep job: paused; requeueing job $SLURM_JOB_ID"
  scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
