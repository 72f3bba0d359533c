#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "kernels/cpu/plan.h"
#include "kernels/cpu/team.h"

namespace lockstep::cpu {
namespace {

SampleResult judge_sample(const CrossEntropy& op, Index sample) {
  const Index classes = op.logits.shape().channels();
  const float* logits = op.logits.data<float>() + sample * classes;
  const Index label = op.labels.data<std::int32_t>()[sample];
  SampleResult result;
  result.predicted = static_cast<std::int32_t>(std::max_element(logits, logits + classes) - logits);
  const float largest = logits[result.predicted];
  double exponentials = 0;
  double distances = 0;
  for (Index c = 0; c < classes; ++c) {
    exponentials += std::exp(logits[c] - largest);
    distances += largest - logits[c];
    if (logits[c] > logits[label] || (logits[c] == logits[label] && c < label))
      ++result.label_place;
  }
  double loss = std::log(exponentials) + (1.0 - op.smoothing) * (largest - logits[label]);
  if (op.smoothing > 0) loss += op.smoothing * distances / classes;
  result.loss = static_cast<float>(loss);
  result.probability = static_cast<float>(1 / exponentials);
  if (!std::isfinite(result.loss)) result.label_place = std::numeric_limits<std::int32_t>::max();
  if (!op.dlogits) return result;

  const float weight =
      op.gradient_weight * (op.state ? op.state.data<UpdateState>()->loss_scale : 1);
  float* dlogits = op.dlogits.data<float>() + sample * classes;
  for (Index c = 0; c < classes; ++c) {
    const double wanted = (c == label ? 1.0 - op.smoothing : 0.0) + double{op.smoothing} / classes;
    dlogits[c] =
        static_cast<float>((std::exp(logits[c] - largest) / exponentials - wanted) * weight);
  }
  return result;
}

void add_up(std::span<const SampleResult> results, float* totals) {
  std::array<double, 3> sums{};
  for (const SampleResult& result : results) {
    sums[0] += result.loss;
    sums[1] += result.label_place < 1 ? 1 : 0;
    sums[2] += result.label_place < 5 ? 1 : 0;
  }
  std::ranges::copy(sums, totals);
}

}  // namespace

Task plan(const CrossEntropy& op) {
  return {.run = [op](std::byte*) {
    const std::span results(op.results.data<SampleResult>(), op.logits.shape().rows());
    share_out(std::ssize(results), op.logits.shape().channels(), [&](Range samples) {
      for (Index i = samples.first; i < samples.end(); ++i) results[i] = judge_sample(op, i);
    });
    if (op.totals) add_up(results, op.totals.data<float>());
  }};
}

}  // namespace lockstep::cpu
