#!/usr/bin/env bash
# CI's guards must be able to fail.
set -euo pipefail
# shellcheck source=.ci/checks.sh
source "$(dirname "$0")/../.ci/checks.sh"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

fails() { if "$@"; then echo "this passed: $*" && exit 1; fi; }

cat >CTestTestfile.cmake <<'TESTS'
add_test(whole sh -c "exit 77")
set_tests_properties(whole PROPERTIES SKIP_RETURN_CODE 77)
add_test(part echo "[  SKIPPED ] Suite.Case (0 ms)")
TESTS
ctest --output-junit results.xml
expect_skips . '^(whole|Suite\.Case)$'
fails expect_skips . '^whole$'
fails expect_skips . '^Suite\.'

echo "[{\"file\": \"$PWD/a.cpp\"}]" >commands.json
expect_commands commands.json a.cpp
fails expect_commands commands.json a.cpp b.cpp
