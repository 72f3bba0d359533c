#!/usr/bin/env bash
# 64 ranks on 16 nodes start, choose a route, and train.
set -euo pipefail
# shellcheck source=tests/cluster/nodes.sh
source "$(dirname "$0")/nodes.sh"
start_nodes netns-cluster 16

train 4 --model mnist-cnn --steps 4 --eval-every 0 --out run || die "the run failed"
cat log
[[ $(summary run status)/$(summary run ranks)/$(summary run nodes) == finished/64/16 ]] ||
  die "the summary is wrong"
(($(find run -type f | wc -l) < 10)) || die "there are files for each rank"
