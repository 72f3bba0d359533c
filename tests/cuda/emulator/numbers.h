#pragma once

#include <vector>

#include "kernels/base/tensor.h"

namespace lockstep::emulator {

// An operand of a library's call, which lies densely in device memory.
struct Numbers {
  DType dtype = DType::f32;
  const void* address = nullptr;
  Index count = 0;

  // With `as_tf32`, f32 loses the bits that a tensor core ignores.
  std::vector<float> read(bool as_tf32 = false) const;
  // Stores alpha * values + beta * what was there, which is not read if beta is zero.
  void blend(const std::vector<float>& values, float alpha, float beta) const;
};

}  // namespace lockstep::emulator
