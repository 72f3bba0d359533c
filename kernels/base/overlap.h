#pragma once

#include "kernels/base/range.h"
#include "kernels/base/tensor.h"

namespace lockstep {

// Within its block.
inline Range bytes_of(const Tensor& tensor) { return {tensor.offset(), tensor.bytes()}; }

inline bool overlap(const Tensor& a, const Tensor& b) {
  return a.block() == b.block() && bytes_of(a).overlaps(bytes_of(b));
}

}  // namespace lockstep
