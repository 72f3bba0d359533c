#!/usr/bin/env bash
# `trainer doctor` on two nodes made of namespaces, with folders that only one of them sees or can
# write, and on a disk that is too small. Exit code 77: skipped.
# Usage: tests/cluster/doctor.sh TRAINER
set -euo pipefail
# shellcheck source=tests/cluster/nodes.sh
source "$(dirname "$0")/nodes.sh"
start_nodes netns-cluster 2 1gbit

# Ranks on NODE first mount what MOUNT says. Usage: EXIT_CODE NODE MOUNT OPTION...
examine() {
  local status=0
  # shellcheck disable=SC2016
  "$rig" run 1 sh -ec '[ "$(hostname)" != "$0" ] || mount $1; shift; exec "$@"' "$2" "$3" \
    "$trainer" doctor --json --device cpu --threads 1 "${@:4}" >"$work/log" 2>"$work/err" || status=$?
  ((status == $1)) || die "doctor ${*:4} ended with $status, not $1: $(cat "$work/err")"
  [[ -z $(ls -A "$work/out") ]] || die "something was left in --out"
}
found() { grep -qP "\"check\":\"$1\",\"status\":\"$2\",\"message\":\"[^\"]*${3:-}" "$work/log" || die "not found: $*"; }

mkdir "$work/out" "$work/data"
printf '\0\0\10\3\0\0\0\2\0\0\0\20\0\0\0\20%512s' x >"$work/data/train-images-idx3-ubyte"
printf '\0\0\10\1\0\0\0\2\0\1' >"$work/data/train-labels-idx1-ubyte"

examine 1 node2 "-t tmpfs none $work/data" --data "$work/data" --out "$work/out/run"
found data failed "rank 1 on node2: .*shared file system"
found out ok
found allreduce warning "exact.*fast network"

# Only rank 0 needs the run's folder, unless the classifier is split.
examine 0 node2 "-t tmpfs -o ro none $work/out" --data "$work/data" --out "$work/out"
found data ok
found out warning "rank 1 on node2: what rank 0 writes"
found out warning "rank 1 on node2: cannot write"

examine 1 node1 "-t tmpfs -o size=1m none $work/out" --out "$work/out" --shard-classifier
found out failed "rank 1 on node2: .*--shard-classifier"
found space failed "lower --keep"
