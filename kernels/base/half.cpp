#include "kernels/base/half.h"

#include <bit>

// Without branches, so that the loops vectorise, and without subnormal floats, which kernels flush.
namespace lockstep {
namespace {

constexpr std::uint32_t kInfinity = 0x7f800000;
constexpr std::uint32_t kRebias = (127U - 15U) << 23;

std::uint32_t bits_of(float value) { return std::bit_cast<std::uint32_t>(value); }
float float_of(std::uint32_t bits) { return std::bit_cast<float>(bits); }

std::uint32_t choose(bool condition, std::uint32_t then, std::uint32_t otherwise) {
  return otherwise ^ ((then ^ otherwise) & -static_cast<std::uint32_t>(condition));
}

// Drops the low `count` bits, rounding to nearest with ties to even.
std::uint32_t round_away(std::uint32_t bits, int count) {
  return (bits + (1U << (count - 1)) - 1 + ((bits >> count) & 1)) >> count;
}

struct F16 {
  static float widen(std::uint32_t bits) {
    const std::uint32_t magnitude = bits & 0x7fff;
    const std::uint32_t large =
        (magnitude << 13) + choose(magnitude < 0x7c00, kRebias, 2 * kRebias);
    const std::uint32_t small = bits_of(static_cast<float>(static_cast<int>(magnitude)) * 0x1p-24F);
    return float_of(((bits & 0x8000) << 16) | choose(magnitude < 0x400, small, large));
  }

  static std::uint16_t narrow(float value) {
    const std::uint32_t magnitude = bits_of(value) & 0x7fffffff;
    // The last place of 0.5 is worth 2^-24, as a subnormal's is, so the addition does the rounding.
    const std::uint32_t small = bits_of(float_of(magnitude) + 0.5F) - bits_of(0.5F);
    std::uint32_t result =
        choose(magnitude < bits_of(0x1p-14F), small, round_away(magnitude - kRebias, 13));
    result = choose(magnitude < bits_of(65520.0F), result, 0x7c00);
    return ((bits_of(value) >> 16) & 0x8000) | choose(magnitude > kInfinity, 0x7e00, result);
  }
};

struct Bf16 {
  static float widen(std::uint32_t bits) { return float_of(bits << 16); }
  static std::uint16_t narrow(float value) {
    const std::uint32_t bits = bits_of(value);
    return choose((bits & 0x7fffffff) > kInfinity, 0x7fc0, round_away(bits, 16));
  }
};

template <class Format>
void add_as(std::span<std::uint16_t> totals, const std::uint16_t* others) {
  for (std::size_t i = 0; i < totals.size(); ++i) {
    totals[i] = Format::narrow(Format::widen(totals[i]) + Format::widen(others[i]));
  }
}

}  // namespace

float widen(DType dtype, std::uint16_t bits) {
  return dtype == DType::bf16 ? Bf16::widen(bits) : F16::widen(bits);
}

std::uint16_t narrow(DType dtype, float value) {
  return dtype == DType::bf16 ? Bf16::narrow(value) : F16::narrow(value);
}

void add_narrow(DType dtype, std::span<std::uint16_t> totals, const std::uint16_t* others) {
  (dtype == DType::bf16 ? add_as<Bf16> : add_as<F16>)(totals, others);
}

}  // namespace lockstep
