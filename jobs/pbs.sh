#!/usr/bin/env bash
# Trains under PBS, and submits itself again until the training ends. See docs/clusters.md.
#
#   qsub -l select=4:ncpus=32:ngpus=4:mpiprocs=4:ompthreads=8 -l walltime=4:00:00 \
#     -v RECIPE=imagenet-resnet50,OPTIONS="--data shards" jobs/pbs.sh
#
#PBS -N lockstep
#PBS -S /bin/bash
#PBS -l place=scatter
#PBS -j oe
set -euo pipefail

[[ -v PBS_NODEFILE ]] || { sed -n '2,5s/^# \?//p' "$0" >&2; exit 2; }
cd "$PBS_O_WORKDIR"

# PBS runs a copy of this file, and does not say where the original is.
home=$PWD
if [[ ! -f jobs/batch_job.sh ]] && installed=$(PATH=${PBS_O_PATH:-$PATH} command -v trainer); then
  home=$(dirname "$(realpath "$installed")")/../share/lockstep
fi
export LOCKSTEP_HOME=${LOCKSTEP_HOME:-$home} # so that the next job finds it too
home=$LOCKSTEP_HOME
[[ -f $home/jobs/batch_job.sh ]] || { echo "Set LOCKSTEP_HOME to Lockstep's folder." >&2; exit 2; }
# shellcheck source=jobs/batch_job.sh
source "$home/jobs/batch_job.sh"

# qstat breaks a long line, and indents the rest with a tab.
description=$(qstat -f "$PBS_JOBID" 2>/dev/null | sed -z 's/\n\t//g') || true
attribute() { sed -n "s/^ *$1 = //p" <<<"$description"; }

walltime=${WALLTIME:-$(attribute Resource_List.walltime)}
[[ -n $walltime ]] ||
  echo "lockstep job: qstat tells no walltime, so the run cannot pause before it; set WALLTIME" >&2

# Later jobs have other numbers, and must find the first one's folder.
export FIRST_JOB=${FIRST_JOB:-${PBS_JOBID%%.*}}
mapfile -t options < <(xargs --no-run-if-empty printf '%s\n' <<<"${OPTIONS:-}") # honours quotes
threads=${OMP_NUM_THREADS:-1} # which PBS sets from ompthreads
make_command "$threads" "$walltime" "$FIRST_JOB" "${RECIPE:-}" "${options[@]}"

choose_mpirun_binding "$(grep -cxF "$(head -n 1 "$PBS_NODEFILE")" "$PBS_NODEFILE")" "$threads"
passed=(-x PATH)
if [[ -v LD_LIBRARY_PATH ]]; then passed+=(-x LD_LIBRARY_PATH); fi
launch mpirun --hostfile "$PBS_NODEFILE" -np "$(wc -l <"$PBS_NODEFILE")" "${passed[@]}"

# Only operators may rerun a job, so a new one takes its place.
if should_requeue; then
  variables=FIRST_JOB
  for name in RECIPE OPTIONS LOCKSTEP_HOME TRAINER BINDING WALLTIME; do
    if [[ -v $name ]]; then variables+=,$name; fi
  done
  again=(-v "$variables" -l "select=$(attribute Resource_List.select)" -l "walltime=$walltime")
  for pair in -q:queue -A:Account_Name -P:project -N:Job_Name; do
    value=$(attribute "${pair#*:}")
    if [[ -n $value ]]; then again+=("${pair%:*}" "$value"); fi
  done
  echo "lockstep job: paused; submitting the next job"
  qsub "${again[@]}" "$0"
fi
exit "$status"
