#!/usr/bin/env bash
# Trains across two nodes made of network namespaces: a flat and a hierarchical run must agree, and
# a pulled link must end the job with the ranks beyond it named. Exit code 77: skipped.
# Usage: tests/trainer/two_nodes.sh TRAINER
set -euo pipefail

readonly trainer=$1
rig=$(dirname "$0")/../rig/netns-cluster
export NETNS_CLUSTER_NAME=trainer_$$
if ! "$rig" up 2; then
  echo "skipped: this needs root and network namespaces"
  exit 77
fi
work=$(mktemp -d)
trap '"$rig" down; rm -rf "$work"' EXIT

die() { echo "two_nodes: $*" >&2; cat "$work/log" >&2; exit 1; }
train() { "$rig" run 2 "$trainer" --device cpu --threads 1 "$@" &>"$work/log"; }
last_loss() { grep '"train"' "$1/metrics.jsonl" | sed -n '$s/.*"loss":\([^,]*\).*/\1/p'; }

train --steps 4 --allreduce flat --out "$work/flat" || die "the flat run failed"
train --steps 4 --out "$work/auto" || die "the hierarchical run failed"
grep -q '4 ranks on 2 nodes' "$work/log" || die "the nodes were not found"
grep -q 'hierarchical' "$work/log" || die "the sums were not hierarchical"
awk -v a="$(last_loss "$work/flat")" -v b="$(last_loss "$work/auto")" \
  'BEGIN { exit !(a > 0 && (a - b) ^ 2 < 1e-6) }' || die "the losses differ"

train --steps 1000000 --stall-timeout 5 --out "$work/cut" &
job=$!
until [[ -s $work/cut/metrics.jsonl ]]; do
  kill -0 $job || die "the job did not start"
  sleep 0.1
done
"$rig" link node2 down
SECONDS=0
if wait $job; then die "the job did not fail"; fi
grep 'rank 2' "$work/log" | grep node2 || die "the cut-off ranks were not named"
while pgrep --full -- "^$trainer .*$work/cut" >/dev/null; do
  ((SECONDS < 120)) || die "the cut-off ranks live on"
  sleep 0.1
done
echo "every rank had ended $SECONDS s after the link was pulled"
