#include "src/task/score.h"

#include <cmath>

#include "kernels/base/format.h"

namespace lockstep {
namespace {

constexpr double kUnit = 0x1p30;
constexpr double kLargestLoss = 0x1p32;

}  // namespace

void Tally::add(std::span<const SampleResult> results) {
  for (const SampleResult& result : results) {
    ++sums_[kSamples];
    sums_[kCorrect] += result.label_place == 0 ? 1 : 0;
    sums_[kCorrectInFive] += result.label_place < 5 ? 1 : 0;
    if (!(result.loss < kLargestLoss)) {
      ++sums_[kBroken];
      continue;
    }
    const double whole = std::floor(result.loss);
    sums_[kWhole] += static_cast<Index>(whole);
    sums_[kFraction] += std::llround((result.loss - whole) * kUnit);
  }
}

Score Tally::over(const mpi::Group& ranks) const {
  std::array sums = sums_;
  ranks.sum(sums);
  const double loss =
      static_cast<double>(sums[kWhole]) + static_cast<double>(sums[kFraction]) / kUnit;
  return {sums[kSamples], sums[kCorrect], sums[kCorrectInFive],
          sums[kBroken] > 0 ? NAN : loss / static_cast<double>(sums[kSamples])};
}

std::string describe(const Score& score) {
  return fmt::format("loss {:.4f}  top-1 {:.2f}% ({} of {})  top-5 {:.2f}%", score.loss,
                     100 * score.top1(), score.correct, score.total, 100 * score.top5());
}

JsonObject json_of(const Score& score) {
  JsonObject object;
  object.set("correct", score.correct).set("total", score.total);
  object.set("top1", score.top1()).set("top5", score.top5()).set("loss", score.loss);
  return object;
}

}  // namespace lockstep
