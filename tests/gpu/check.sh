#!/usr/bin/env bash
# Checks the CUDA back end on a machine with one GPU, from inside a bundle, within eight minutes.
# Usage: gpu-bundle/check.sh [--rehearse EMULATED_MODULE] [STAGE...]
# Prints a verdict for each stage, and writes all output to $REPORT, or else to gpu-report.txt.
# A rehearsal needs no GPU: it takes tiny sizes, PyTorch on the CPU, and no compute-sanitizer.
set -euo pipefail
bundle=$(cd "$(dirname "$0")" && pwd)
readonly trainer=$bundle/bin/trainer device_test=$bundle/bin/cuda_device_test
readonly mpirun=$bundle/bin/mpirun python=${PYTHON:-python3}

# The checks share the GPU and this many seconds. Then each timing has it alone, and its own limit.
readonly checks=(ops_f32 ops_f16 ops_bf16 tuned_ops large_ops device memcheck racecheck pytorch
  training two_ranks)
check_seconds=190
readonly timings=(time_trainer time_eager time_compiled)
declare -A timing_seconds=([time_trainer]=70 [time_eager]=40 [time_compiled]=150)

rehearsal=false
training=(--batch 128 --epochs 3 --schedule cosine)
least_top1=0.90 # the CPU back end reaches 0.91
networks=(convnet resnet20 resnet50)
timed=(--model resnet50 --batch 256 --precision bf16)
peer=(--device cuda --steps 5)
own=(--steps 50 --workers 12)
short=(--batch 128 --micro-batch 32 --steps 20)
if [[ ${1:-} == --rehearse ]]; then
  export LOCKSTEP_CUDA_MODULE=${2:?--rehearse needs the emulated module}
  shift 2
  rehearsal=true
  check_seconds=900
  training=(--batch 8 --steps 2 --eval-every 0)
  networks=(convnet)
  timed=(--model mnist-cnn --batch 2 --precision bf16)
  peer=(--device cpu --steps 1)
  own=(--steps 1)
  short=(--batch 4 --micro-batch 2 --steps 3)
  export CUDA_VISIBLE_DEVICES=0
fi
stages=("$@")
((${#stages[@]} > 0)) || stages=(versions "${checks[@]}" "${timings[@]}")

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export XDG_CACHE_HOME=$scratch/cache PYTHONUNBUFFERED=1
NVIDIA_LIBRARIES=$("$python" -c 'import glob, nvidia
print(*(lib for root in nvidia.__path__ for lib in glob.glob(root + "/*/lib")), sep=":")' 2>/dev/null) || true
export NVIDIA_LIBRARIES

# Runs a command within what is left of the stage's time.
limited() { timeout --kill-after 2 "$((deadline > SECONDS ? deadline - SECONDS : 1))" "$@"; }

# The last value of a key in a JSON file.
value_of() { grep -oE "\"$1\": *\"?[^,\"}]+" "$2" | tail -1 | sed -E 's/^[^:]*: *"?//'; }

stage_versions() {
  $rehearsal || limited nvidia-smi
  limited "$trainer" --version | tee "$scratch/versions"
  grep -q '^cuda: CUDA' "$scratch/versions"
}

stage_ops_f32() { limited "$device_test" '--gtest_filter=Precision/*/f32'; }
stage_ops_f16() { limited "$device_test" '--gtest_filter=Precision/*/f16'; }
stage_ops_bf16() { limited "$device_test" '--gtest_filter=Precision/*/bf16'; }
stage_tuned_ops() { limited "$device_test" '--gtest_filter=Tuned.*'; }
stage_large_ops() { limited "$device_test" '--gtest_filter=Large.*'; }
stage_device() { limited "$device_test" '--gtest_filter=Gpu.*:*Ranks.*'; }

# Only the project's own kernels are checked; the libraries probe CUDA with calls that may fail.
sanitize() {
  $rehearsal && return 77
  PATH=$PATH:/usr/local/cuda/bin limited compute-sanitizer --tool "$1" --error-exitcode 1 \
    --target-processes all --report-api-errors no --kernel-name kns=lockstep \
    "$device_test" '--gtest_filter=Precision/*/bf16:Gpu.Synchronised*'
}
stage_memcheck() { sanitize memcheck; }
stage_racecheck() { sanitize racecheck; }

stage_pytorch() {
  OMP_NUM_THREADS=4 limited "$python" "$bundle/peer/compare.py" --trainer "$trainer" --device cuda \
    --networks "${networks[@]}"
}

stage_training() {
  for precision in bf16 fp16; do
    limited "$trainer" --device cuda --model convnet --data "$bundle/data" --precision $precision \
      "${training[@]}" --out "$scratch/$precision"
    $rehearsal || awk "BEGIN { exit !($(value_of top1 "$scratch/$precision/metrics.jsonl") >= $least_top1) }"
  done
}

stage_two_ranks() {
  limited "$mpirun" -np 2 "$device_test" '--gtest_filter=Mpi/Ranks.*'
  for ranks in 1 2; do
    limited "$mpirun" -np $ranks "$trainer" --device cuda --transport mpi --model convnet \
      --data "$bundle/data" --reproducible "${short[@]}" --eval-every 0 --out "$scratch/on$ranks"
    value_of weights_hash "$scratch/on$ranks/summary.json" | tee "$scratch/hash$ranks"
  done
  cmp "$scratch/hash1" "$scratch/hash2"
}

stage_time_trainer() { limited "$trainer" bench step --device cuda "${timed[@]}" "${own[@]}" --json; }
stage_time_eager() { limited "$python" "$bundle/peer/bench.py" --ranks 1 "${timed[@]}" "${peer[@]}" "$@"; }
stage_time_compiled() { stage_time_eager --compile; }

# Leaves the stage's output and its verdict in the scratch folder.
run_stage() {
  local start=$SECONDS deadline=$((SECONDS + $2)) verdict
  set +e
  (set -e && "stage_$1") >"$scratch/$1.log" 2>&1
  case $? in
    0) verdict=passed ;;
    77) verdict=skipped ;;
    124 | 137) verdict='FAILED (out of time)' ;;
    *) verdict=FAILED ;;
  esac
  set -e
  if [[ $1 == time_* && $verdict == passed ]]; then
    verdict="$(value_of images_per_s "$scratch/$1.log") images/s"
  fi
  printf '%-14s %4d s  %s\n' "$1" $((SECONDS - start)) "$verdict" | tee -a "$scratch/verdicts"
}

for stage in "${stages[@]}"; do
  declare -F "stage_$stage" >/dev/null || {
    echo "check.sh: no stage $stage; there are: versions ${checks[*]} ${timings[*]}" >&2 && exit 2
  }
done
for stage in "${stages[@]}"; do
  [[ $stage == time_* ]] || run_stage "$stage" $check_seconds &
done
wait
for stage in "${stages[@]}"; do
  [[ $stage != time_* ]] || run_stage "$stage" "${timing_seconds[$stage]}"
done

(cd "$scratch" && tail -v -n +1 verdicts ./*.log) >"${REPORT:-gpu-report.txt}"
[[ ! -f $scratch/versions ]] || cat "$scratch/versions"
awk '/FAILED/ { print $1 }' "$scratch/verdicts" | while read -r stage; do
  tail -v -n 15 "$scratch/$stage.log"
done
! $rehearsal || echo "This was a rehearsal on the CPU: no figure above is a GPU's."
! grep -q FAILED "$scratch/verdicts"
