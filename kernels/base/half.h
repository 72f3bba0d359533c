#pragma once

#include <cstdint>
#include <span>

#include "kernels/base/tensor.h"

namespace lockstep {

// One value of `f16` or `bf16` to and from float, on the host. Rounds to nearest, ties to even.
float widen(DType dtype, std::uint16_t bits);
std::uint16_t narrow(DType dtype, float value);
// Adds in f32, and rounds each sum.
void add_narrow(DType dtype, std::span<std::uint16_t> totals, const std::uint16_t* others);

}  // namespace lockstep
