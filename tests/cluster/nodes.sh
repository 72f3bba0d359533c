# shellcheck shell=bash
# Sourced by the tests of this folder, whose first argument is the trainer.

trainer=$(realpath "$1")
project=$(realpath "$(dirname "$0")/../..")
work=$(mktemp -d)
export TRAINER=$trainer NETNS_CLUSTER_NAME=test_$$ SLURM_LOCAL_NAME=test_$$
cd "$work" || exit

die() { echo "$(basename "$0"): $*" >&2; cat "$work/log" >&2; exit 1; }

# Sets $rig and starts its nodes, or skips the test. Usage: start_nodes RIG ARGUMENT...
start_nodes() {
  rig=$project/tests/rig/$1
  trap 'rm -rf "$work"' EXIT
  if ((EUID != 0)) || ! "$rig" up "${@:2}"; then
    echo "skipped: this needs root, network namespaces, and the programs that tests/rig/$1 names"
    exit 77
  fi
  trap '"$rig" down; rm -rf "$work"' EXIT
}

train() { "$rig" run "$1" "$trainer" --device cpu --threads 1 "${@:2}" &>"$work/log"; }
summary() { sed -n "s/^  \"$2\": \"\?\([^\",]*\).*/\1/p" "$1/summary.json"; } # RUN KEY

# shellcheck disable=SC2034 # for the tests
readonly endless=(--device cpu --model mnist-cnn --batch 8 --lr 0.001 --steps 100000000 --eval-every 0)

within() { # SECONDS COMMAND...: true as soon as the command is
  local deadline=$((SECONDS + $1))
  until "${@:2}"; do
    ((SECONDS < deadline)) || return 1
    sleep 0.05
  done
}

wait_for_a_step() { within 200 test -s "$1/metrics.jsonl" || die "no step was taken"; } # RUN
