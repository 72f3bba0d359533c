#!/usr/bin/env bash
# The archive works wherever it is unpacked, and the DEB packages hold the same files.
# Usage: tests/install/packages.sh TRAINER CPACK
set -euo pipefail
# shellcheck source=tests/install/desk.sh
source "$(dirname "$0")/desk.sh"
build=$(dirname "$trainer")

"$2" --config "$build/CPackConfig.cmake" -B packages &>log || die "cpack failed"
mkdir moved
tar -xzf packages/*.tar.gz -C moved --strip-components 1
readonly jobs=$work/moved/share/lockstep/jobs
PATH=$work/moved/bin:$PATH
for file in bash-completion/completions/trainer doc/lockstep/docs/install.md; do
  [[ -s moved/share/$file ]] || die "share/$file is missing"
done
if readelf --dynamic moved/bin/trainer | grep -F -e "$build/" -e "$build:" -e "$build]" >log; then
  die "the program looks for libraries in the build folder"
fi

shopt -s nullglob
if readelf --dynamic moved/bin/trainer "$trainer" "$build"/*.so | grep -E 'PATH.*(\[:|::|:\])' >log; then
  die "an empty entry makes a program look for libraries in the working folder"
fi

trainer --version &>log || die "the program does not start"
if [[ -e $build/liblockstep_cuda.so ]]; then says "cuda: CUDA"; fi

readonly short=(--steps 2 --batch 4 --eval-every 0 --warmup-epochs 0)
sbatch "$jobs/slurm.sh" fashion-convnet "${short[@]}" --out by-slurm &>log || die "slurm.sh failed"
says "$work/moved/bin/trainer train"

echo localhost >nodes
PBS_NODEFILE=nodes PBS_O_WORKDIR=$work PBS_O_PATH=$PATH PBS_JOBID=1 RECIPE=fashion-convnet \
  OPTIONS="${short[*]} --out by-pbs" "$jobs/pbs.sh" &>log || die "pbs.sh failed"
says "$work/moved/bin/trainer train"
for run in by-slurm by-pbs; do
  grep -q '"status": "finished"' "$run/summary.json" || die "$run has not finished"
done

# Without matplotlib the study ends with an error, after its runs.
"$jobs/scaling.py" weak --ranks 1 --repeats 1 --steps 4 --batch 4 --out study &>log || says matplotlib
grep -q '^1,1,' study/results.csv || die "the study has no results"

for package in packages/*.deb; do dpkg-deb --extract "$package" unpacked; done
if [[ -d unpacked ]]; then
  diff -rq -x __pycache__ moved unpacked/usr &>log || die "the DEB packages differ from the archive"
  dpkg-deb --field packages/lockstep_*.deb Depends >log
  says openmpi-bin
  if grep -qiE 'cuda|cudnn|nccl' log; then die "the trainer's package needs NVIDIA's libraries"; fi
fi
