#include <climits>

#include "kernels/cuda/ops/pack.cuh"
#include "kernels/cuda/ops/reduce.cuh"

namespace lockstep::cuda {
namespace {

struct Largest {
  float value = -INFINITY;
  int index = 0;

  __device__ __forceinline__ void consider(float other_value, int other_index) {
    if (other_value > value || (other_value == value && other_index < index)) {
      *this = {other_value, other_index};
    }
  }
};

template <class T>
struct Loss {
  Index samples;
  int classes;
  float smoothing, gradient_weight;
  const T* logits;
  const std::int32_t* labels;
  const UpdateState* state;
  SampleResult* results;
  float* totals;
  T* dlogits;

  // The lanes of a warp share one sample.
  __device__ __forceinline__ void score(Index sample, int lane) const {
    const T* row = logits + sample * classes;
    const int label = labels[sample];
    const float of_label = row[label];
    Largest largest;
    int ahead = 0;
    for (int c = lane; c < classes; c += kWarp) {
      const float logit = row[c];
      largest.consider(logit, c);
      ahead += logit > of_label || (logit == of_label && c < label) ? 1 : 0;
    }
    for (int distance = kWarp / 2; distance > 0; distance /= 2) {
      const float value = __shfl_xor_sync(kAllLanes, largest.value, distance);
      largest.consider(value, __shfl_xor_sync(kAllLanes, largest.index, distance));
    }
    float exponentials = 0, gaps = 0;
    for (int c = lane; c < classes; c += kWarp) {
      const float gap = largest.value - static_cast<float>(row[c]);
      exponentials += expf(-gap);
      gaps += gap;
    }
    exponentials = warp_sum(exponentials);
    gaps = warp_sum(gaps);
    ahead = warp_sum(ahead);

    const float spread = smoothing / static_cast<float>(classes);
    float loss = logf(exponentials) + (1 - smoothing) * (largest.value - of_label);
    if (smoothing > 0) loss += spread * gaps;
    if (lane == 0) {
      results[sample] = {loss, isfinite(loss) ? ahead : INT_MAX, largest.index, 1 / exponentials};
    }
    if (!dlogits) return;
    const float weight = gradient_weight * (state ? state->loss_scale : 1);
    for (int c = lane; c < classes; c += kWarp) {
      const float probability = expf(static_cast<float>(row[c]) - largest.value) / exponentials;
      const float wanted = c == label ? 1 - smoothing + spread : spread;
      dlogits[sample * classes + c] = static_cast<T>((probability - wanted) * weight);
    }
  }

  __device__ __forceinline__ void add_up(int lane) const {
    double loss = 0;
    int first = 0, among_five = 0;
    for (Index sample = lane; sample < samples; sample += kWarp) {
      const int place = __ldcg(&results[sample].label_place);
      loss += __ldcg(&results[sample].loss);
      first += place < 1 ? 1 : 0;
      among_five += place < 5 ? 1 : 0;
    }
    loss = warp_sum(loss);
    first = warp_sum(first);
    among_five = warp_sum(among_five);
    if (lane != 0) return;
    totals[0] = static_cast<float>(loss);
    totals[1] = static_cast<float>(first);
    totals[2] = static_cast<float>(among_five);
  }
};

constexpr int kSamplesPerBlock = 4;

template <class T>
__global__ void cross_entropy(Loss<T> loss, unsigned* ticket) {
  const int warp = static_cast<int>(threadIdx.x / kWarp),
            lane = static_cast<int>(threadIdx.x % kWarp);
  const Index sample = Index{blockIdx.x} * kSamplesPerBlock + warp;
  if (sample < loss.samples) loss.score(sample, lane);
  if (loss.totals && is_last_block(ticket, gridDim.x) && warp == 0) loss.add_up(lane);
}

template <class T>
Launcher cross_entropy_launcher(const CrossEntropy& op) {
  const Loss<T> loss{op.logits.shape()[0],
                     static_cast<int>(op.logits.shape()[1]),
                     op.smoothing,
                     op.gradient_weight,
                     op.logits.data<T>(),
                     op.labels.data<std::int32_t>(),
                     op.state.data<UpdateState>(),
                     op.results.data<SampleResult>(),
                     op.totals.data<float>(),
                     op.dlogits.data<T>()};
  return {[=](const Queue& queue) {
    launch(queue, ceil_div(loss.samples, kSamplesPerBlock), kSamplesPerBlock * kWarp,
           cross_entropy<T>, loss, queue.tickets);
  }};
}

}  // namespace

Launcher launcher_for(const CrossEntropy& op) {
  return with_type(op.logits.dtype(), [&]<class T>(T) { return cross_entropy_launcher<T>(op); });
}

}  // namespace lockstep::cuda
