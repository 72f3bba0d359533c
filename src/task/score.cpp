#include "src/task/score.h"

#include "kernels/base/format.h"

namespace lockstep {

void Tally::add(std::span<const SampleResult> results) {
  for (const SampleResult& result : results) {
    ++sums_[kSamples];
    sums_[kCorrect] += result.label_place == 0 ? 1 : 0;
    sums_[kCorrectInFive] += result.label_place < 5 ? 1 : 0;
    losses_.add(result.loss);
  }
}

Score Tally::over(const mpi::Group& ranks) const {
  std::array sums = sums_;
  ranks.sum(sums);
  return {sums[kSamples], sums[kCorrect], sums[kCorrectInFive],
          losses_.over(ranks).value() / static_cast<double>(sums[kSamples])};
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
