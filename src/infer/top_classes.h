#pragma once

#include <cstdint>
#include <vector>

#include "src/infer/evaluator.h"

namespace lockstep {

struct Guess {
  std::int32_t label = 0;
  float probability = 0;
};

// For each sample in turn, its `count` likeliest classes. Of equal logits the lower class is first.
std::vector<Guess> top_classes(const Evaluator::Batch& batch, Index count);

}  // namespace lockstep
