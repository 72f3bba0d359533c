#!/usr/bin/env bash
# How whole jobs end, seen from outside. Exits with 77 if the machine cannot run the test.
# Usage: scenarios.sh TEST SCENARIO_PROGRAM MPIRUN...
set -euo pipefail

readonly test_name=$1 program=$2 mpirun=("${@:3}")
rig=$(dirname "$0")/../rig/netns-cluster
log=$(mktemp)
readonly rig log
export NETNS_CLUSTER_NAME=lockstep_mpi_$$ NETNS_CLUSTER_TIMEOUT=40
trap 'rm -f "$log"' EXIT

fail() { cat "$log"; echo "FAILED: $*"; exit 1; }
skip() { echo "SKIPPED: $*"; exit 77; }

exits() { # CODE COMMAND...
  local code=0
  timeout --kill-after=5 60 "${@:2}" >"$log" 2>&1 || code=$?
  ((code == $1)) || fail "exit code $code, not $1"
}
job_exits() { exits "$1" "${mpirun[@]}" -np "$2" "$program" "${@:3}"; } # CODE RANKS SCENARIO CHOSEN
says_once() { [[ $(grep -cE -- "$1" "$log") == 1 ]] || fail "expected exactly once: $1"; }
never_says() { if grep -qE -- "$1" "$log"; then fail "unexpected: $1"; fi; }

start_nodes() {
  "$rig" up "$1" || skip "needs root and network namespaces"
  trap '"$rig" down; rm -f "$log"' EXIT
}

test_starts_without_mpirun_or_ssh() {
  exits 2 env -i HOME="${HOME:-/}" LD_LIBRARY_PATH="${LD_LIBRARY_PATH:-}" \
    LSAN_OPTIONS="${LSAN_OPTIONS:-}" PATH=/nowhere "$program" reject_input 0
  [[ $(<"$log") == "scenario: the input is bad" ]] || fail "more than the message"
}

test_lone_process_leaves_no_folder() {
  local left
  TMPDIR=$(mktemp -d)
  export TMPDIR
  trap 'rm -rf "$log" "$TMPDIR"' EXIT
  exits 0 "$program" run_out_of_memory -
  [[ ! -s $log ]] || fail "it is not silent"
  exits 2 "$program" reject_input 0
  exits 137 "$program" get_killed 0
  left=$(find "$TMPDIR" -maxdepth 1 -name 'lockstep-*')
  [[ -z $left ]] || fail "left behind: $left"
}

test_error_on_all_ranks() {
  job_exits 2 4 reject_input 0123
  says_once "scenario: the input is bad"
  never_says MPI_ABORT
}

test_error_on_one_rank() {
  job_exits 2 3 reject_input 2
  says_once "scenario: the input is bad"
}

test_error_on_some_ranks() {
  job_exits 2 5 reject_input 134
  says_once "scenario: the input is bad"
}

test_error_after_the_last_collective() {
  job_exits 1 3 run_out_of_memory 12
  says_once "scenario: out of memory"
  never_says MPI_ABORT
}

test_error_during_a_collective() {
  job_exits 1 3 throw_during_collective 01
  says_once "scenario: an index is out of range"
}

test_last_words_wait_for_a_slow_launcher() {
  # shellcheck disable=SC2016
  local read_late='exec "$@" 2> >(until read -rt 0; do sleep 0.02; done; sleep 0.2; cat >&2)'
  exits 1 "${mpirun[@]}" -np 2 bash -c "$read_late" - "$program" throw_during_collective 0
  says_once "scenario: an index is out of range"
}

test_pause_waits_for_the_last_writer() {
  job_exits 75 3 pause_after_writing 1
  says_once written
}

test_frozen_rank() {
  job_exits 1 4 freeze 2
  says_once "stalled"
  says_once "rank 0 .* waited .* all-reduce of 4000 bytes.* cannot hear rank 2 \(on [^)]+\):"
}

test_frozen_first_rank() {
  job_exits 1 3 freeze 0
  says_once "stalled: rank 1 .* cannot hear rank 0 \(on [^)]+\):"
}

test_rank_that_never_arrives() {
  job_exits 1 3 never_arrive 1
  says_once "rank 0 .* a barrier .* but rank 1 \(on [^)]+\) did not arrive"
}

test_rank_that_never_starts() {
  job_exits 1 2 never_start -
  says_once "stalled at its start: rank 0 \(on [^)]+\) has waited 6 s"
}

test_slow_rank_is_no_stall() { job_exits 0 3 dawdle 1; }

test_message_over_2_gibibytes() {
  (($(awk '/MemAvailable/ { print $2 }' /proc/meminfo) > 4000000)) || skip "needs 4 GB of memory"
  job_exits 0 2 broadcast_over_2_gibibytes -
}

test_pulled_link() {
  local launcher code=0
  start_nodes 2
  "$rig" run 2 "$program" sum_forever 0 >"$log" 2>&1 &
  launcher=$!
  until grep -q running "$log"; do
    kill -0 "$launcher" || fail "the job did not start"
    sleep 0.1
  done
  "$rig" link node2 down
  SECONDS=0
  wait "$launcher" || code=$?
  ((code == 1)) || fail "exit code $code, not 1"
  says_once "rank 0 \(on node1\) .* cannot hear rank 2 \(on node2\), rank 3 \(on node2\):"
  while ip netns pids "$NETNS_CLUSTER_NAME-node2" | xargs -r ps -o comm= -p | grep -q scenario; do
    ((SECONDS <= 12)) || break
    sleep 0.1
  done
  ((SECONDS <= 12)) || fail "the job outlived its timeout of 2 s by more than 10 s"
}

# With 3 ranks, each sends 2 * 2/3 of the 24 MB. Headers and start-up add a little.
test_all_reduce_sends_the_fewest_bytes() {
  local node sent
  start_nodes 3
  exits 0 "$rig" run 1 "$program" sum_24_megabytes -
  while read -r node sent _; do
    ((sent >= 32000000 && sent <= 34000000)) || fail "$node sent $sent bytes"
  done < <("$rig" bytes)
}

"test_$test_name"
