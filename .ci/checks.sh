# shellcheck shell=bash
# Guards against checks that pass because they did not run. .ci/run sources this, and so does its test.

# Fails if ctest's last run in BUILD skipped a test, or a case inside one, that PATTERN does not match.
expect_skips() { # BUILD PATTERN
  local unexpected
  unexpected=$({
    sed -n 's/.*<testcase name="\([^"]*\)".*status="\(notrun\|disabled\)".*/\1/p' "$1/results.xml"
    sed -n 's/^\[  SKIPPED \] \([^ ]*\.[^ ]*\) (.*/\1/p' "$1/Testing/Temporary/LastTest.log"
  } | sort -u | { grep -vE "$2" || true; })
  [[ -s $1/results.xml && -z $unexpected ]] && return 0
  echo "These tests were skipped, though this machine should run them: ${unexpected:-all}" >&2
  return 1
}

# Fails unless COMPILE_COMMANDS has an entry for each FILE, without which clang-tidy would guess.
expect_commands() { # COMPILE_COMMANDS FILE...
  local file status=0
  for file in "${@:2}"; do
    grep -qF "\"file\": \"$PWD/$file\"" "$1" && continue
    echo "No target compiles $file, so it cannot be linted." >&2
    status=1
  done
  return $status
}
