# shellcheck shell=bash
# What the Slurm and PBS scripts share. They set $home, the folder above jobs/, and source this.

die() { echo "lockstep job: $*" >&2; exit 2; }

trainer=${home:?}/build/trainer
[[ -f $home/CMakeLists.txt ]] || trainer=$(realpath -m "$home/../../bin/trainer") # installed
trainer=${TRAINER:-$trainer}
[[ -x $trainer ]] || die "there is no program $trainer; run jobs/setup.sh, or set TRAINER"

# Whether the options in $command, or its config file, give option $1 a value that does not mean off.
is_given() {
  local i word value
  for ((i = 1; i < ${#command[@]}; i++)); do
    word=${command[i]}
    [[ $word == "--$1" || $word == "--$1="* ]] && return 0
    [[ $word == --config || $word == --config=* ]] || continue
    value=${word#--config=}
    [[ $word != --config ]] || value=${command[i + 1]:-}
    grep -sqiP "^\s*${1//-/[-_]}\s*[=:](?!\s*(off|no|false)\s*$)" "$value" && return 0
  done
  return 1
}

# Sets $command. Usage: make_command THREADS TIME_LEFT JOB RECIPE [OPTION...]
# RECIPE is a file, a name from jobs/recipes, or a command of the trainer, such as `train` or `bench`.
make_command() {
  local threads=$1 time_left=$2 job=$3 recipe=${4:-} name
  [[ -n $recipe ]] || die "name a recipe: $(basename -s .ini "$home"/jobs/recipes/*.ini | xargs)"
  name=$(basename "$recipe" .ini)
  case $recipe in
    train | bench | doctor | eval | predict | pack) command=("$trainer" "$recipe" "${@:5}") ;;
    *)
      [[ -f $recipe ]] || recipe=$home/jobs/recipes/$name.ini
      [[ -f $recipe ]] || die "'$4' is neither a file nor one of the recipes in $home/jobs/recipes"
      command=("$trainer" train --config "$recipe" "${@:5}")
      ;;
  esac
  # The bits of a reproducible run depend on its threads, so the allocation must not choose them.
  if [[ ${command[1]} != pack ]] && ! is_given threads && ! is_given reproducible; then
    command+=(--threads "$threads")
  fi
  [[ ${command[1]} == train ]] || return 0
  is_given out || command+=(--out "runs/$name-$job")
  if [[ $time_left =~ ^[0-9]+([-:][0-9]+)+$ ]] && ! is_given time-limit; then
    command+=(--time-limit "$(with_margin "$time_left")")
  fi
}

# From [[D-]H:]M:S to H:MM:SS, less the time that starting and requeueing may take.
with_margin() {
  awk -F '[-:]' '{
    left = $NF + 60 * $(NF - 1) + (NF > 2 ? 3600 * $(NF - 2) : 0) + (NF > 3 ? 86400 * $1 : 0)
    left = left > 60 ? left - 30 : int(left / 2) + 1
    printf "%d:%02d:%02d\n", left / 3600, left / 60 % 60, left % 60 }' <<<"$1"
}

# Sets $binding for mpirun, which refuses to bind more than there is. Usage: RANKS_HERE THREADS
choose_mpirun_binding() {
  local cores
  cores=$(env -u OMP_NUM_THREADS nproc)
  binding=(--use-hwthread-cpus --map-by "slot:PE=$2" --bind-to hwthread)
  if (($1 * $2 > cores)); then binding=(--bind-to none); fi
}

# Runs LAUNCHER... with the binding and the command, and sets $status. A shell hears signals only
# while it waits, so the launcher runs in the background. $terminated says whether TERM came.
launch() {
  local launcher
  if [[ -v BINDING ]]; then read -ra binding <<<"$BINDING"; fi
  echo "lockstep job: $* ${binding[*]} ${command[*]}"
  "$@" "${binding[@]}" "${command[@]}" &
  launcher=$!
  terminated=false
  # mpirun would follow TERM with KILL at once; USR1 leaves the ranks time to save.
  trap 'kill -USR1 $launcher' USR1
  trap 'terminated=true; kill -USR1 $launcher' TERM
  while true; do
    status=0
    wait $launcher || status=$?
    ((status > 128)) && kill -0 $launcher 2>/dev/null && continue
    if ((status > 128)); then wait $launcher || status=$?; fi # it may have ended as the signal came
    break
  done
}

# A job that was cancelled or preempted is not ours to start again.
should_requeue() { ((status == 75)) && ! $terminated; }
