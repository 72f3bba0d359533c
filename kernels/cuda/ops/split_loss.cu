// A warp takes one row.

#include "kernels/api/formulas/split_loss.h"
#include "kernels/cuda/ops/reduce.cuh"

namespace lockstep::cuda {
namespace {

constexpr int kRowsPerBlock = kSmallBlock / kWarp;

struct Warp {
  using Sum = float;
  static constexpr int kCount = kWarp;
  int first;

  template <class Value>
  __device__ static Value sum(Value value) {
    return warp_sum(value);
  }

  __device__ static float max(float value) {
    for (int distance = kWarp / 2; distance > 0; distance /= 2)
      value = fmaxf(value, __shfl_xor_sync(kAllLanes, value, distance));
    return value;
  }
};

template <class Formula>
__global__ void __launch_bounds__(kSmallBlock) for_each_row(Index rows, Formula formula) {
  const Index row = Index{blockIdx.x} * kRowsPerBlock + threadIdx.x / kWarp;
  if (row < rows) formula(row, Warp{static_cast<int>(threadIdx.x % kWarp)});
}

template <class Formula>
Launcher rows_launcher(Index rows, const Formula& formula) {
  return {[=](const Queue& queue) {
    launch(queue, ceil_div(rows, kRowsPerBlock), kSmallBlock, for_each_row<Formula>, rows, formula);
  }};
}

}  // namespace

Launcher launcher_for(const SplitSoftmax& op) {
  return with_type(op.logits.dtype(), [&]<class T>(T) {
    return rows_launcher(op.logits.shape()[0], SplitSoftmaxFormula<T>(op));
  });
}

Launcher launcher_for(const SplitCrossEntropy& op) {
  return with_type(op.logits.dtype(), [&]<class T>(T) {
    return rows_launcher(op.logits.shape()[0], SplitCrossEntropyFormula<T>(op));
  });
}

Launcher launcher_for(const SettleResults& op) {
  return rows_launcher(1, SettleResultsFormula(op));
}

}  // namespace lockstep::cuda
