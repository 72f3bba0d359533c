#pragma once

#include <cstdint>

#include "kernels/base/random.h"

namespace lockstep::io {

// One epoch's shuffle of all samples, computed on demand: it takes no memory and has no state.
class SampleOrder {
 public:
  SampleOrder(Index size, std::uint64_t seed, Index epoch);

  Index operator[](Index position) const;  // the sample at that position

 private:
  std::uint64_t size_;
  int half_bits_;
  Random key_;
};

}  // namespace lockstep::io
