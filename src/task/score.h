#pragma once

#include <array>
#include <span>
#include <string>

#include "kernels/api/ops/ends.h"
#include "kernels/mpi/group.h"
#include "src/support/json_object.h"
#include "src/task/exact_sum.h"

namespace lockstep {

struct Score {
  Index total = 0;
  Index correct = 0;
  Index correct_in_five = 0;
  double loss = 0;  // the mean, without label smoothing

  double top1() const { return static_cast<double>(correct) / static_cast<double>(total); }
  double top5() const { return static_cast<double>(correct_in_five) / static_cast<double>(total); }
};

// Gives the same score in whatever order, and on whichever ranks, the samples come.
class Tally {
 public:
  void add(std::span<const SampleResult> results);
  Score over(const mpi::Group& ranks) const;  // collective

 private:
  enum Field { kSamples, kCorrect, kCorrectInFive, kFields };

  std::array<Index, kFields> sums_{};
  ExactSum losses_;
};

std::string describe(const Score& score);
JsonObject json_of(const Score& score);

}  // namespace lockstep
