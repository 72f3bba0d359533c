#include "src/task/exact_sum.h"

#include <bit>
#include <cmath>
#include <span>

namespace lockstep {
namespace {

constexpr int kDigitBits = 32;
constexpr Index kDigitMask = (Index{1} << kDigitBits) - 1;
constexpr int kFractionBits = 23;
constexpr int kLeastExponent = -149;

// Leaves the sign in the highest digit alone.
void carry(std::span<Index> digits) {
  for (std::size_t i = 0; i + 1 < digits.size(); ++i) {
    digits[i + 1] += digits[i] >> kDigitBits;
    digits[i] &= kDigitMask;
  }
}

}  // namespace

void ExactSum::add(float value) {
  if (!std::isfinite(value)) {
    ++words_[kDigits];
    return;
  }
  const auto bits = std::bit_cast<std::uint32_t>(std::abs(value));
  const int place = std::max(static_cast<int>(bits >> kFractionBits) - 1, 0);
  const Index mantissa = Index{bits} - (Index{place} << kFractionBits);
  const Index shifted = mantissa << place % kDigitBits;
  const Index sign = value < 0 ? -1 : 1;
  words_[place / kDigitBits] += sign * (shifted & kDigitMask);
  words_[place / kDigitBits + 1] += sign * (shifted >> kDigitBits);
}

ExactSum ExactSum::over(const mpi::Group& ranks) const {
  ExactSum sum = *this;
  carry(std::span(sum.words_).first(kDigits));
  ranks.sum(sum.words_);
  return sum;
}

double ExactSum::value() const {
  if (words_[kDigits] > 0) return NAN;
  std::array words = words_;
  const std::span<Index> digits(words.data(), kDigits);
  carry(digits);
  // Digits of one sign, or rounding them would lose a small sum between large ones.
  const Index sign = digits.back() < 0 ? -1 : 1;
  for (Index& digit : digits) digit *= sign;
  carry(digits);
  double size = 0;
  for (int i = 0; i < kDigits; ++i)
    size += std::ldexp(static_cast<double>(digits[i]), i * kDigitBits + kLeastExponent);
  return static_cast<double>(sign) * size;
}

}  // namespace lockstep
