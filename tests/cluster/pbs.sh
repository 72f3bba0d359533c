#!/usr/bin/env bash
# The PBS script across two nodes. No PBS server is packaged, so the variables are set by hand, and
# qstat and qsub are stand-ins.
set -euo pipefail
# shellcheck source=tests/cluster/nodes.sh
source "$(dirname "$0")/nodes.sh"
start_nodes netns-cluster 2

mkdir bin
cat >bin/qstat <<'SCRIPT'
#!/bin/sh
printf '    queue = short\n    Resource_List.walltime = 01:00:00\n'
printf '    Resource_List.select = 2:ncpus=2:mpi\n\tprocs=2\n'
SCRIPT
cat >bin/qsub <<'SCRIPT'
#!/bin/sh
echo "$FIRST_JOB $*" >submitted
SCRIPT
chmod +x bin/*
printf '%s\n' node1 node1 node2 node2 >nodefile

# As a site's Open MPI would be set up for its nodes.
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_orte_tmpdir_base=/dev/shm
export OMPI_MCA_plm_rsh_agent="bash /run/netns-cluster/$NETNS_CLUSTER_NAME/agent"
export PRTE_MCA_plm_ssh_agent=$OMPI_MCA_plm_rsh_agent
export PATH=$work/bin:$PATH PBS_O_WORKDIR=$work PBS_NODEFILE=$work/nodefile LOCKSTEP_HOME=$project
export RECIPE=fashion-convnet OMP_NUM_THREADS=1
readonly options="--device cpu --batch 16 --steps 6 --eval-every 0 --reproducible --micro-batch 4"
export OPTIONS="$options --stop-after-steps 4 --timeline 'a trace.json'"

status=0
PBS_JOBID=7.server "$rig" exec node1 "$project/jobs/pbs.sh" &>log || status=$?
((status == 75)) || die "the first job ended with $status"
grep -q '4 ranks on 2 nodes' log || die "the nodes were not used"
grep -q -- '--time-limit 0:59:30' log || die "the walltime was not passed on"
[[ -s "a trace.json" ]] || die "the quotes were not honoured"
expected="7 -v FIRST_JOB,RECIPE,OPTIONS,LOCKSTEP_HOME,TRAINER -l select=2:ncpus=2:mpiprocs=2"
[[ $(<submitted) == "$expected -l walltime=01:00:00 -q short $project/jobs/pbs.sh" ]] ||
  die "qsub got: $(<submitted)"

rm submitted
PBS_JOBID=8.server FIRST_JOB=7 "$rig" exec node1 "$project/jobs/pbs.sh" &>log || die "the second job failed"
[[ ! -e submitted ]] || die "a finished run was submitted again"
# shellcheck disable=SC2086 # the options are words
"$trainer" --config "$project/jobs/recipes/$RECIPE.ini" $options --out alone &>log || die "one rank failed"
[[ $(summary runs/fashion-convnet-7 weights_hash) == "$(summary alone weights_hash)" ]] ||
  die "the weights differ"
