#!/usr/bin/env bash
# What the ranks get of each way to ask Slurm for cores and GPUs, and launches that cannot work.
set -euo pipefail
# shellcheck source=tests/cluster/nodes.sh
source "$(dirname "$0")/nodes.sh"
SLURM_LOCAL_GPUS=2 start_nodes slurm-local 2 8

submit() { # SBATCH_OPTIONS ARGUMENT...
  rm -f log
  # shellcheck disable=SC2086 # the options are words
  "$rig" run sbatch --parsable --output log $1 "$project/jobs/slurm.sh" "${@:2}"
}
expect() { # SBATCH_OPTIONS RANKS CORES [TEXT]
  "$rig" wait "$(submit "$1" doctor --device cpu --threads 1 --json)" || die "'$1' failed"
  for text in "\"ranks\":$2," "--cpus-per-task=$3 " "--cores $3" "${4:-}"; do
    grep -qF -- "$text" log || die "'$1' did not give $text"
  done
}
expect '--nodes 2 --ntasks-per-node 2 --exclusive' 4 4
expect '--nodes 2 --exclusive' 2 8
expect '--nodes 1 --ntasks-per-node 2 --gpus-per-node 2 --cpus-per-gpu 3' 2 3
expect '--nodes 1 --ntasks 2 --gpus-per-task 1 --cpus-per-task 2' 2 2 '"visible_gpus":"0,1"'
expect '--nodes 1 --gpus 2 --ntasks-per-gpu 1' 2 1 '"visible_gpus":"0,1"'

status=0
"$rig" run srun --mpi=none --nodes 2 --ntasks 4 "$trainer" --device cpu --out lone &>log || status=$?
[[ $status == 2 && $(grep -c 'each is alone' log) == 1 && ! -e lone ]] || die "lone ranks ended with $status"
"$rig" run srun --mpi=none --ntasks 2 env -u SLURM_STEP_NUM_TASKS "$trainer" inspect --model convnet &>log ||
  die "separate runs on purpose were refused"

ends_as() { [[ $("$rig" wait "$1" 100 || true) == "$2" && $(<log) == *"$3"* ]]; } # JOB STATE TEXT
ends_as "$(SLURM_MPI_TYPE=absent submit '' train)" 'FAILED 2:0' 'put --mpirun before' ||
  die "a missing kind of MPI was not refused"

# Rank 1 is held back, so the warning comes during start-up.
cat >late <<SCRIPT
#!/usr/bin/env bash
trap 'touch warned' USR1
if [[ \${SLURM_STEP_NUM_TASKS:-} == 2 && \$SLURM_PROCID == 1 ]]; then
  touch held
  until [[ -e warned ]]; do sleep 0.1; done
fi
exec "$trainer" "\$@"
SCRIPT
chmod +x late
job=$(TRAINER=$work/late submit '--ntasks 2' train "${endless[@]}" --out "$work/run")
has_started() { [[ -e held ]] && ps -o caught= -p "$(pgrep --full -- "^$trainer .*$work/run")" | grep -q '[2367abef]..$'; }
within 60 has_started 2>/dev/null || die "rank 0 does not catch USR1"
"$rig" run scancel --batch --signal USR1 "$job"
ends_as "$job" 'FAILED 75:0' 'not run again' ||
  die "a job that got nowhere was requeued"
