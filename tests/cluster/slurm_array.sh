#!/usr/bin/env bash
# Of three array tasks one requeues, and the others keep running. It is the last, which has the
# array's own job number.
set -euo pipefail
# shellcheck source=tests/cluster/nodes.sh
source "$(dirname "$0")/nodes.sh"
start_nodes slurm-local 1

array=$("$rig" run sbatch --parsable --array 0-2 --ntasks 1 --time 20 --output log \
  "$project/jobs/slurm.sh" train "${endless[@]}")
state_of() { "$rig" run scontrol --oneliner show job "${array}_$1"; }
is_running() { [[ $(state_of "$1") == *" JobState=RUNNING "*" Restarts=$2 "* ]]; } # TASK RESTARTS
for task in 0 1 2; do
  within 60 is_running $task 0 || die "task $task did not start"
  wait_for_a_step "runs/train-$(state_of $task | grep -oP '^JobId=\K\d+')"
done

"$rig" run scancel --batch --signal USR1 "${array}_2"
within 120 grep -q 'requeueing' log || die "the task did not requeue"
within 120 grep -q 'resuming at step' log || die "the task did not resume"
{ is_running 0 0 && is_running 1 0 && is_running 2 1; } || die "$("$rig" run scontrol show job)"
