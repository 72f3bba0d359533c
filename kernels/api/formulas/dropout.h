#pragma once

#include "kernels/base/random.h"

namespace lockstep {

LOCKSTEP_SHARED Random dropout_stream(std::uint64_t sample_key, std::uint64_t layer_key) {
  return Random(sample_key).at(layer_key);
}

// `element` counts within the sample, so the batch around it does not matter.
LOCKSTEP_SHARED bool dropout_keeps(Random stream, Index element, float rate) {
  return stream.at(element).uniform() >= rate;
}

}  // namespace lockstep
