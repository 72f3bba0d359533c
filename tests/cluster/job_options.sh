#!/usr/bin/env bash
# The job scripts add no option that a recipe gives, however it spells that.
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

adds 'reproducible = off\n# out = a\n' '--threads 4 --out runs/.*-7 --time-limit 0:59:30'
adds 'threads = 2\nout = a\ntime-limit = 0:05:00\n' ''
adds 'reproducible: on\n  out: a\ntime_limit: 0:05:00\n' ''
