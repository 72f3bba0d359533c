#!/usr/bin/env bash
# scancel under mpirun leaves a checkpoint, though a step takes longer than mpirun would wait.
set -euo pipefail
# shellcheck source=tests/cluster/nodes.sh
source "$(dirname "$0")/nodes.sh"
SLURM_LOCAL_CONF=KillWait=120 start_nodes slurm-local 2

job=$("$rig" run sbatch --parsable --nodes 2 --ntasks-per-node 1 --time 20 --output log \
  "$project/jobs/slurm.sh" --mpirun train --device cpu --model resnet50 --size 160 --batch 64 \
  --steps 1000 --eval-every 0 --out run)
within 120 grep -qs '^out ' log || die "the job did not start"
grep -q '2 ranks on 2 nodes' log || die "not all ranks were started"
"$rig" run scancel "$job"
[[ $("$rig" wait "$job" || true) == CANCELLED* ]] || die "the job did not stay cancelled"
[[ $(summary run status) == paused ]] || die "the run did not pause"
"$trainer" inspect run >/dev/null || die "there is no checkpoint"
