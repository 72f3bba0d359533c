// What the multipliers share. The guard is that of lanes-inl.h.
#if defined(LOCKSTEP_STORING_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LOCKSTEP_STORING_INL_H
#undef LOCKSTEP_STORING_INL_H
#else
#define LOCKSTEP_STORING_INL_H
#endif

#include <algorithm>

#include "kernels/cpu/conv/matrix.h"
#include "kernels/cpu/vector/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {

// Stores `factor * sum_of(i)` for one vector of columns of kRows rows, as far as they exist.
template <Index kRows, class Sum>
HWY_INLINE void store_sums(const Product& product, const float* scale, Index row, Index column,
                           Floats factor, const Sum& sum_of) {
  const auto store = [&](auto part) LOCKSTEP_INLINED {
    const Ending& ending = product.ending;
    const float* addend = product.accumulate ? product.c : ending.residual;
    if (scale != nullptr) factor *= part.load(scale + column);
    const Floats shift = ending.shift != nullptr ? part.load(ending.shift + column) : zeros();
#pragma GCC unroll 16
    for (Index i = 0; i < kRows; ++i) {
      if (row + i >= product.rows) break;
      const Index at = product.c_rows[row + i] + column;
      Floats value = hn::MulAdd(sum_of(i), factor, shift);
      if (addend != nullptr) value += part.load(addend + at);
      part.store(ending.relu ? rectify(value, ending.ceiling) : value, product.c + at);
    }
  };
  if (HWY_LIKELY(column + kWidth <= product.columns)) {
    store(Whole{});
  } else if (column < product.columns) {
    store(Partial{product.columns - column});
  }
}

}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
