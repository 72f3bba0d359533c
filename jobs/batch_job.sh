# shellcheck shell=bash
# What the Slurm and PBS scripts share. They set $home, the folder above jobs/, and source this.
# Only the trainer reads options and configs; the scripts ask it what those say.

die() { echo "lockstep job: $*" >&2; exit 2; }

trainer=${home:?}/build/trainer
[[ -f $home/CMakeLists.txt ]] || trainer=$(realpath -m "$home/../../bin/trainer") # installed
trainer=${TRAINER:-$trainer}
[[ -x $trainer ]] || die "there is no program $trainer; run jobs/setup.sh, or set TRAINER"

trap 'die "the warning of the time limit came before the launch; ask for more time"' USR1

given() { sed -n "s/^$1 = //p" <<<"$given_options"; }
fill_in() { [[ -n $(given "$1") ]] || command+=("--$1" "$2"); }

# Sets $command, and for training $out. Usage: make_command CORES TIME_LEFT JOB RECIPE [OPTION...]
# RECIPE is a file, a name from jobs/recipes, or a command of the trainer, such as `train` or `bench`.
make_command() {
  local cores=$1 time_left=$2 job=$3 recipe=${4:-} built_in=$home/jobs/recipes
  case $recipe in
    train | bench | doctor | eval | predict | pack) command=("$trainer" "$recipe" "${@:5}") ;;
    *)
      [[ -f $recipe || $recipe == */* ]] || recipe=$built_in/$recipe.ini
      [[ -f $recipe ]] ||
        die "'${4:-}' is neither a file nor one of: $(basename -s .ini "$built_in"/*.ini | xargs)"
      command=("$trainer" train --config "$recipe" "${@:5}")
      ;;
  esac
  given_options=$("${command[@]}" --print-options) || exit

  [[ ${command[1]} == pack || -z $cores ]] || fill_in cores "$cores"
  [[ ${command[1]} == train ]] || return 0
  out=$(given out)
  fill_in out "${out:=runs/$(basename "$recipe" .ini)-$job}"
  if [[ $time_left =~ ^[0-9]+([-:][0-9]+)+$ ]]; then fill_in time-limit "$(with_margin "$time_left")"; fi
}

# From [[D-]H:]M:S to H:MM:SS, less the time that starting and requeueing may take.
with_margin() {
  awk -F '[-:]' '{
    left = $NF + 60 * $(NF - 1) + (NF > 2 ? 3600 * $(NF - 2) : 0) + (NF > 3 ? 86400 * $1 : 0)
    left = left > 60 ? left - 30 : int(left / 2) + 1
    printf "%d:%02d:%02d\n", left / 3600, left / 60 % 60, left % 60 }' <<<"$1"
}

# Sets $launcher and $binding for this MPI's own launcher. Without HOSTFILE, it asks the scheduler.
# Usage: choose_mpirun RANKS RANKS_HERE CORES [HOSTFILE]
choose_mpirun() {
  local program name
  program=$(command -v mpirun || command -v mpiexec) || die "there is no mpirun; load your MPI's module"
  launcher=("$program" -n "$1")
  binding=()
  case $("$program" --version 2>&1) in
    *'Open MPI'* | *OpenRTE*)
      launcher=("$trainer" --deaf-to-term "${launcher[@]}" ${4:+--hostfile "$4"})
      for name in $(compgen -e | grep -E '^(PATH$|LD_LIBRARY_PATH$|(OMP|NCCL|UCX|FI|LOCKSTEP)_)'); do
        launcher+=(-x "$name")
      done
      binding=(--use-hwthread-cpus --map-by "slot:PE=$3" --bind-to hwthread)
      # It refuses to bind more than there is.
      if (($2 * $3 > $(env -u OMP_NUM_THREADS nproc))); then binding=(--bind-to none); fi
      ;;
    *HYDRA*)
      launcher+=(${4:+-f "$4"})
      binding=(-bind-to "hwthread:$3")
      ;;
  esac
}

# Runs $launcher with the binding and the command, and sets $status. A shell hears signals only
# while it waits, so the launcher runs in the background. $terminated says whether TERM came.
launch() {
  local process
  if [[ -v BINDING ]]; then read -ra binding <<<"$BINDING"; fi
  echo "lockstep job: ${launcher[*]} ${binding[*]} ${command[*]}"
  "${launcher[@]}" "${binding[@]}" "${command[@]}" &
  process=$!
  terminated=false
  # Every launcher passes USR1 on, and leaves the ranks time to save.
  trap 'kill -USR1 $process' USR1
  trap 'terminated=true; kill -USR1 $process' TERM
  while true; do
    status=0
    wait $process || status=$?
    ((status > 128)) && kill -0 $process 2>/dev/null && continue
    if ((status > 128)); then wait $process || status=$?; fi # it may have ended as the signal came
    break
  done
  trap '' USR1
}

# A job that was cancelled or preempted is not ours to start again, and one that got nowhere would
# get nowhere again.
should_requeue() {
  ((status == 75)) && ! $terminated || return 1
  grep -qs '"made_progress": true' "$out/summary.json" && return 0
  echo "lockstep job: paused before it had finished a step or a validation, so it is not run again." \
    "Submit it with more time." >&2
  return 1
}
