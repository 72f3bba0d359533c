#!/usr/bin/env bash
# Where Slurm binds tasks, one with two cores uses both, whatever OMP_PLACES says.
set -euo pipefail
# shellcheck source=tests/cluster/nodes.sh
source "$(dirname "$0")/nodes.sh"
(($(nproc) >= 2)) || { echo "skipped: this needs two cores" && exit 77; }
SLURM_LOCAL_TASKS=task/affinity start_nodes slurm-local 1 "$(nproc --all)"

OMP_PLACES='{0}' OMP_PROC_BIND=true "$rig" run sbatch --ntasks 1 --cpus-per-task 2 --output log \
  "$project/jobs/slurm.sh" train "${endless[@]}" --out "$work/run"
wait_for_a_step run
grep -q 'rank 0: 2 cores .*, 2 threads' log || die "the rank does not take two cores"
rank=$(pgrep --full -- "^$trainer .*$work/run")
if grep -E '^Cpus_allowed_list:\s*[0-9]+$' "/proc/$rank/task/"*/status; then die "a thread has one core"; fi
