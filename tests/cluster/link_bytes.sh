#!/usr/bin/env bash
# Counts the bytes that a hierarchical step puts on the link between 2 nodes of 3 ranks.
set -euo pipefail
# shellcheck source=tests/cluster/nodes.sh
source "$(dirname "$0")/nodes.sh"
start_nodes netns-cluster 2

gradient=$((4 * $("$trainer" inspect --model resnet20 --json | grep -oP '"parameters":\K\d+' | head -n 1)))

bytes_of() { # STEPS OPTION...: what node1 sent and received
  local before
  before=$("$rig" bytes | sed -n 1p)
  rm -rf run
  train 3 --model resnet20 --batch 12 --bn-group 1 --eval-every 0 --allreduce hierarchical --out run \
    --steps "$@" ||
    die "the run failed"
  echo "$before $("$rig" bytes | sed -n 1p)" | awk '{ print $5 - $2, $6 - $3 }'
}

# Two lengths of run, so that start-up and the checkpoint cancel.
expect_at_most() { # SHARE OPTION...
  echo "$(bytes_of 2 "${@:2}") $(bytes_of 12 "${@:2}")" |
    awk -v most="$1" -v all=$((10 * gradient)) -v options="${*:2}" '{
      sent = ($3 - $1) / all; received = ($4 - $2) / all
      printf "%.3f gradients out and %.3f in, each step; %s\n", sent, received, options
      exit !(sent <= most && received <= most && sent > 0.4 && received > 0.4) }' ||
    die "that is not within $1"
}

expect_at_most 1.1 --compress none
expect_at_most 0.55 --compress bf16
expect_at_most 1.1 --shard-optimizer
