#include "kernels/base/half.h"

#include <gtest/gtest.h>

#include <cmath>
#include <vector>

namespace lockstep {
namespace {

class Half : public ::testing::TestWithParam<DType> {
 protected:
  const DType dtype = GetParam();
  const int fraction_bits = dtype == DType::f16 ? 10 : 7;
  const int infinity = 0x7fff >> fraction_bits << fraction_bits;

  // IEEE 754's definition, carried on to the pattern of infinity.
  double value_of(int bits) const {
    const int exponent = bits >> fraction_bits;
    const int one = 1 << fraction_bits;
    const int bias = dtype == DType::f16 ? 15 : 127;
    return std::ldexp(bits % one + (exponent > 0 ? one : 0),
                      std::max(exponent, 1) - bias - fraction_bits);
  }
};
INSTANTIATE_TEST_SUITE_P(Formats, Half, ::testing::Values(DType::f16, DType::bf16));

TEST_P(Half, EveryNumberWidensExactlyAndTiesRoundToEven) {
  for (int bits = 0; bits < infinity; ++bits) {
    ASSERT_EQ(widen(dtype, bits), value_of(bits));
    ASSERT_EQ(widen(dtype, bits | 0x8000), -value_of(bits));
    const auto tie = static_cast<float>((value_of(bits) + value_of(bits + 1)) / 2);
    ASSERT_EQ(narrow(dtype, std::nextafter(tie, 0.0F)), bits);
    ASSERT_EQ(narrow(dtype, tie), bits + bits % 2);
    ASSERT_EQ(narrow(dtype, -std::nextafter(tie, INFINITY)), (bits + 1) | 0x8000);
  }
}

TEST_P(Half, SumsKeepInfinityAndNaN) {
  const auto pattern = [&](float value) { return narrow(dtype, value); };
  const auto largest = static_cast<std::uint16_t>(infinity - 1);
  std::vector totals{pattern(1.5), largest, pattern(INFINITY), pattern(NAN)};
  const std::vector others{pattern(-4), largest, pattern(-INFINITY), pattern(1)};
  add_narrow(dtype, totals, others.data());
  EXPECT_EQ(widen(dtype, totals[0]), -2.5);
  EXPECT_EQ(widen(dtype, totals[1]), INFINITY);
  EXPECT_TRUE(std::isnan(widen(dtype, totals[2])));
  EXPECT_TRUE(std::isnan(widen(dtype, totals[3])));
}

}  // namespace
}  // namespace lockstep
