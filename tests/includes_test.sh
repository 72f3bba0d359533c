#!/usr/bin/env bash
# Includes follow the table of folders in docs/architecture.md, and each vendor's headers stay
# inside the part that wraps it.
set -euo pipefail
cd "$(dirname "$0")/.."

declare -A row_of # by folder, as the table writes it
reach=()          # by row
while IFS='|' read -r _ folder _ may_include _; do
  row_of[${folder// /}]=${#reach[@]}
  reach+=("$may_include")
done < <(sed -n '/^## Folders/,/^## [^F]/p' docs/architecture.md | grep '^| .[a-z]' |
  grep -v '^| Folder' | tr -d '\140')

find_row() { # PATH; sets `row`
  local folder=${1%/*}
  row=${row_of[$folder]:-}
  while [[ -z $row ]]; do
    row=${row_of[$folder/*]:-}
    [[ $folder == */* ]] || break
    folder=${folder%/*}
  done
  [[ -n $row ]]
}

is_allowed() { # FILE HEADER
  local row own part
  find_row "$1" || return 1
  own=$row
  case $2 in
    *../*) return 1 ;;
    kernels/* | layers/* | io/* | src/* | tests/*)
      find_row "$2" || return 1
      ((row == own)) && return 0
      for part in ${reach[own]}; do
        ((row < own)) && [[ $2 == "$part"/* ]] && return 0
      done
      return 1
      ;;
    mpi.h) [[ $1 == kernels/mpi/* ]] ;;
    dnnl* | oneapi/* | hwy/*) [[ $1 == kernels/cpu/* ]] ;;
    cuda* | cudnn* | cublas* | nccl*) [[ $1 == kernels/cuda/* ]] ;;
    boost/program_options*) [[ $1 == src/app/options/* ]] ;;
    H5public.h) ;; # only the version, which --version prints
    hdf5* | H5*) [[ $1 == io/* ]] ;;
  esac
}

# The rule itself must be able to fail.
for pair in "io/a.cpp layers/graph/b.h" "src/train/a.cpp kernels/cpu/conv/b.h" \
  "src/train/a.cpp src/app/options/b.h" "io/files/a.cpp io/hdf5/b.h" "src/app/a.cpp mpi.h" \
  "src/unlisted/a.cpp vector" "src/app/a.cpp src/unlisted/b.h" "layers/a.cpp ../src/b.h" \
  "kernels/cuda/a.cpp kernels/cpu/b.h"; do
  if is_allowed "${pair% *}" "${pair#* }"; then
    echo "the rule lets through: $pair"
    exit 1
  fi
done

status=0
while read -r file; do
  find_row "$file" || {
    echo "$file is in a folder that docs/architecture.md does not list"
    status=1
  }
done < <(find kernels layers io src -type f \( -name '*.h' -o -name '*.c*' \))

seen=0
while read -r file header; do
  seen=$((seen + 1))
  if ! is_allowed "$file" "$header"; then
    echo "$file may not include $header"
    status=1
  fi
done < <(grep -rE '^\s*#\s*include\s*("|<.*\.h)' kernels layers io src |
  sed -E 's/^([^:]+):[^"<]*["<]([^">]+).*/\1 \2/')
echo "checked $seen includes"
((seen > 0 && status == 0))
