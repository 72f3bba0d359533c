#include "kernels/base/half.h"

#include <bit>
#include <cmath>

namespace lockstep {
namespace {

// Drops the low `count` bits, rounding to nearest with ties to even.
std::uint32_t round_away(std::uint32_t bits, int count) {
  return (bits + (1U << (count - 1)) - 1 + ((bits >> count) & 1)) >> count;
}

std::uint16_t f16_magnitude(float value) {
  if (std::isnan(value)) return 0x7e00;
  if (value >= 65520.0F) return 0x7c00;
  if (value < 0x1p-14F) return static_cast<std::uint16_t>(std::nearbyint(value * 0x1p24F));
  return round_away(std::bit_cast<std::uint32_t>(value) - ((127U - 15U) << 23), 13);
}

}  // namespace

float widen(DType dtype, std::uint16_t bits) {
  if (dtype == DType::bf16) return std::bit_cast<float>(std::uint32_t{bits} << 16);
  const int exponent = (bits >> 10) & 0x1f;
  const int fraction = bits & 0x3ff;
  float magnitude = std::ldexp(static_cast<float>(fraction + 1024), exponent - 25);
  if (exponent == 0) magnitude = static_cast<float>(fraction) * 0x1p-24F;
  if (exponent == 31) magnitude = fraction == 0 ? INFINITY : NAN;
  return (bits & 0x8000) != 0 ? -magnitude : magnitude;
}

std::uint16_t narrow(DType dtype, float value) {
  if (dtype == DType::bf16) {
    return std::isnan(value) ? 0x7fc0 : round_away(std::bit_cast<std::uint32_t>(value), 16);
  }
  return (std::signbit(value) ? 0x8000 : 0) | f16_magnitude(std::fabs(value));
}

}  // namespace lockstep
