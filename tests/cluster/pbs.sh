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
printf '    %s\n' 'queue = short' 'group_list = physics' 'Output_Path = login:/logs/lockstep.o7' \
  'Resource_List.filesystems = home:scratch' 'Resource_List.ncpus = 4' 'Resource_List.ngpus = 4' \
  'Resource_List.nodect = 2' 'Resource_List.place = scatter:excl' 'Resource_List.site_rank = 3' \
  'Resource_List.walltime = 01:00:00' 'schedselect = 2:ncpus=2:mpiprocs=2:ngpus=2' \
  'Variable_List = PBS_O_QUEUE=route,OPTIONS=--mean 1\,HOME=2,NCCL_DEBUG=WARN' \
  'Submit_arguments = -l select=2:ncpus=2:mpiprocs=2 -l place=scatter:excl,filesystems=home:scratch'
printf '    Resource_List.select = 2:ncpus=2:mpi\n\tprocs=2\n'
SCRIPT
# As on a site that routes its jobs. PBS refuses job-wide sums beside a select.
cat >bin/qsub <<'SCRIPT'
#!/bin/sh
case " $* " in
  *' -q short '* | *' ncpus='* | *' ngpus='* | *' nodect='* | *' site_rank='*) echo "qsub: refused $*" && exit 1 ;;
esac
echo "$FIRST_JOB $*" >submitted
SCRIPT
chmod +x bin/*
printf '%s\n' node1 node1 node2 node2 >nodefile

# As a site's Open MPI would be set up for its nodes.
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_orte_tmpdir_base=/dev/shm
export OMPI_MCA_plm_rsh_agent="bash /run/netns-cluster/$NETNS_CLUSTER_NAME/agent"
export PRTE_MCA_plm_ssh_agent=$OMPI_MCA_plm_rsh_agent
export HYDRA_LAUNCHER=ssh HYDRA_LAUNCHER_EXEC=/run/netns-cluster/$NETNS_CLUSTER_NAME/agent
export PATH=$work/bin:$PATH PBS_O_WORKDIR=$work PBS_NODEFILE=$work/nodefile LOCKSTEP_HOME=$project
export RECIPE=fashion-convnet OMP_NUM_THREADS=2 PBS_O_QUEUE=route NCCL_DEBUG=WARN
readonly options="--device cpu --batch 16 --steps 6 --eval-every 0 --reproducible --micro-batch 4"
export OPTIONS="$options --stop-after-steps 4 --timeline 'a trace.json' --out o'brien"

status=0
PBS_JOBID=7.server "$rig" exec node1 "$project/jobs/pbs.sh" &>log || status=$?
((status == 75)) || die "the first job ended with $status"
grep -q '4 ranks on 2 nodes' log || die "the nodes were not used"
grep -q -- '--time-limit 0:59:30' log || die "the walltime was not passed on"
[[ -s "a trace.json" ]] || die "the quotes were not honoured"
grep -q -- '--cores 1' log || die "a rank did not get its share of the chunk"
expected=(7 -v 'FIRST_JOB,RECIPE,OPTIONS,LOCKSTEP_HOME,TRAINER,NCCL_DEBUG' -l filesystems=home:scratch
  -l place=scatter:excl -l select=2:ncpus=2:mpiprocs=2 -l walltime=01:00:00 -q route
  -W group_list=physics -o login:/logs/ "$project/jobs/pbs.sh")
[[ $(<submitted) == "${expected[*]}" ]] || die "qsub got: $(<submitted)"

rm submitted
PBS_JOBID=8.server FIRST_JOB=7 "$rig" exec node1 "$project/jobs/pbs.sh" &>log || die "the second job failed"
[[ ! -e submitted ]] || die "a finished run was submitted again"
# shellcheck disable=SC2086 # the options are words
"$trainer" --config "$project/jobs/recipes/$RECIPE.ini" $options --out alone &>log || die "one rank failed"
[[ $(summary "o'brien" weights_hash) == "$(summary alone weights_hash)" ]] ||
  die "the weights differ"

OPTIONS="$options" PBS_JOBID=10.server FIRST_JOB=9 "$rig" exec node1 "$project/jobs/pbs.sh" &>log || true
[[ -s runs/fashion-convnet-9/summary.json ]] || die "the run is not named after the first job"

status=0
OPTIONS="--data students' $options" PBS_JOBID=11.server "$project/jobs/pbs.sh" &>log || status=$?
[[ $status == 2 && $(<log) == *'never closed'* ]] || die "an open quote ended with $status"
