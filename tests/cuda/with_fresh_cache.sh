#!/usr/bin/env bash
# Runs a command with an empty cache of cuDNN plans, and leaves the user's alone.
set -euo pipefail

XDG_CACHE_HOME=$(mktemp -d)
export XDG_CACHE_HOME
trap 'rm -rf "$XDG_CACHE_HOME"' EXIT
"$@"
