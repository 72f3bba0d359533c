#!/usr/bin/env bash
# Kills a training job again and again, at seeded random moments and in the middle of saves, and
# restarts it on other numbers of ranks. Each restart must begin at the newest checkpoint, and the
# run must end with the weights and losses of one that was never disturbed.
# Usage: tests/trainer/kill_soak.sh [KILLS=50] [SEED=1] [TRAINER=build/trainer]
set -euo pipefail
shopt -s nullglob

readonly kills=${1:-50} trainer=${3:-build/trainer}
RANDOM=${2:-1}
work=$(mktemp -d)
session=
trap '[[ -z $session ]] || pkill -KILL --session "$session"; rm -rf "$work"' EXIT
export TMPDIR=$work # for what a killed mpirun leaves
export OMPI_MCA_btl_vader_backing_directory=$work

readonly mpirun=("$(dirname "$0")/../../jobs/mpirun.sh")
readonly recipe=(--model convnet --size 16 --augment 'crop:2,flip' --reproducible --batch 1024
  --micro-batch 128 --steps 1000000 --optimizer adam --device cpu --checkpoint-every 3)
readonly run=$work/run

die() { echo "kill_soak: $*" >&2; cat "$work/log" >&2; exit 1; }
is_alive() { pgrep --session "$session" --runstates R,S,D,T >/dev/null; }
is_saving() { compgen -G "$run/checkpoints/.*.h5*" >/dev/null; }
newest_step() {
  local files=("$run"/checkpoints/step-*.h5) name=0 best=0
  if ((${#files[@]})); then name=${files[-1]##*step-}; fi
  if [[ -e $run/checkpoints/best.h5 ]]; then
    best=$("$trainer" inspect "$run/checkpoints/best.h5" --json | grep -oP '"step":\K\d+(?=,"total_steps")')
  fi
  printf '%s\n' $((10#${name%.h5})) "$best" | sort -n | tail -n 1
}
field() { sed -n "s/^  \"$2\": \"\?\([^\",]*\).*/\1/p" "$1/summary.json"; }
losses() { grep -o '^{"phase":"[a-z]*","step":[0-9]*\|"loss":[^,}]*' "$1/metrics.jsonl"; }

mid_save=0
for ((kill = 1; kill <= kills; kill++)); do
  saved=$(newest_step)
  : >"$work/log"
  setsid "${mpirun[@]}" -np $((1 + RANDOM % 3)) "$trainer" "${recipe[@]}" --out "$run" &>"$work/log" &
  session=$!
  if ((kill % 5 != 0)); then # every fifth kill may fall into start-up
    until grep -q '^out ' "$work/log"; do
      kill -0 "$session" || die "start $kill failed"
      sleep 0.02
    done
    ((saved == 0)) || grep -q "resuming at step $saved " "$work/log" || die "start $kill lost step $saved"
  fi
  sleep "0.$((RANDOM % 10))$((RANDOM % 10))"
  mapfile -t members < <(pgrep --session "$session")
  if ((kill % 2 == 0 && kill % 5 != 0)); then
    until is_saving; do kill -0 "$session" || die "job $kill ended by itself"; done
  fi
  kill -KILL "${members[@]}" 2>/dev/null || true
  wait "$session" 2>/dev/null || true
  while is_alive; do pkill -KILL --session "$session" || true; done
  session=
  if ((kill % 5 != 0)) && is_saving; then mid_save=$((mid_save + 1)); fi
done

pause_after() { # STEPS OUT
  local code=0
  "${mpirun[@]}" -np 2 "$trainer" "${recipe[@]}" --stop-after-steps "$1" --out "$2" &>"$work/log" || code=$?
  ((code == 75)) || die "the run in $2 ended with $code"
}
pause_after 5 "$run"
pause_after "$(field "$run" steps)" "$work/undisturbed"
hash=$(field "$run" weights_hash)
[[ -n $hash && $hash == "$(field "$work/undisturbed" weights_hash)" ]] || die "the weights differ"
diff <(losses "$run") <(losses "$work/undisturbed") || die "the logs differ"
echo "$kills kills, $mid_save in mid-save: step $(field "$run" steps) has the undisturbed hash $hash"
