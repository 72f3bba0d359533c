#!/usr/bin/env bash
# Builds everything and runs all tests, the multi-rank ones too.
# Usage: tests/run.sh [CTEST_OPTION...], for instance -R mpi
# Tests on public data files run if LOCKSTEP_TEST_DATA names their folder, and those across network
# namespaces as root; otherwise they are listed as skipped.
set -euo pipefail

# Tests run in folders of their own.
if [[ -n ${LOCKSTEP_TEST_DATA:-} ]]; then LOCKSTEP_TEST_DATA=$(realpath "$LOCKSTEP_TEST_DATA"); fi
cd "$(dirname "$0")/.."

jobs/setup.sh
exec ctest --test-dir build --parallel "$(nproc)" --timeout 600 --output-on-failure \
  --no-tests=error "$@"
