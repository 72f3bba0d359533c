#!/usr/bin/env bash
# The job scripts add no option that a recipe gives, however it spells that, and run no other recipe
# than the one that was meant.
set -euo pipefail
home=$(realpath "$(dirname "$0")/../..")
# shellcheck source=jobs/batch_job.sh
source "$home/jobs/batch_job.sh"
recipe=$(mktemp)
trap 'rm "$recipe"' EXIT

adds() { # RECIPE_TEXT OPTIONS_PATTERN
  printf '%b' "$1" >"$recipe"
  make_command 4 1:00:00 7 "$recipe"
  [[ ${command[*]:4} =~ ^$2$ ]] || die "for '$1' it added '${command[*]:4}'"
}
refuses() { # MESSAGE_PATTERN RECIPE OPTION...
  local message status=0
  message=$(make_command 4 1:00:00 7 "${@:2}" 2>&1) || status=$?
  [[ $status == 2 && $message =~ $1 ]] || die "'${*:2}' ended with $status: $message"
}

adds 'reproducible = off\n# out = a\n' '--cores 4 --out runs/.*-7 --time-limit 0:59:30'
adds 'cores = 2\nout = a\ntime-limit = 0:05:00\n' ''
adds '\xef\xbb\xbf--out: "a # b"\r  Cores: 1\rTime_Limit: 0:05:00\r' ''
[[ $out == 'a # b' ]] || die "the run's folder is '$out'"

make_command 4 1:00:00 7 fashion-convnet
[[ ${command[3]} == "$home/jobs/recipes/fashion-convnet.ini" ]] || die "the name gave ${command[3]}"
refuses 'neither a file' mine/fashion-convnet.ini
refuses 'neither a file' fashion-convnet.ini
refuses 'one of: .*fashion-convnet' ''
refuses 'Did you mean --batch' fashion-convnet --bach 3
