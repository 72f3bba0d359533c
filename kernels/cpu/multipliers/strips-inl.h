// How multipliers with vectors go through a product: a strip of two vectors of columns stays in the
// first-level cache, while tiles of a few rows go down it. A Method has
//
//   kRows                          of a tile
//   pitch_for(depth)               from one packed group of lines to the next
//   columns_at(b, column, pitch)   where a vector of the right factor's columns starts
//   unit_of(columns)               what their sums are to be multiplied by
//   sum_tile(strip, row, sums)
//
// The guard is that of lanes-inl.h.
#if defined(LOCKSTEP_STRIPS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LOCKSTEP_STRIPS_INL_H
#undef LOCKSTEP_STRIPS_INL_H
#else
#define LOCKSTEP_STRIPS_INL_H
#endif

#include "kernels/cpu/multipliers/storing-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {

constexpr Index kStripColumns = 2 * kWidth;

struct Strip {
  const Product& product;
  const float* scale;
  Index column, pitch;
  const float* b[2];
  Prefetcher (&fetchers)[3];

  // A tile is long, and a burst of all its prefetches would leave no room for its own loads.
  HWY_INLINE Prefetcher::Trickle fetch() const {
    fetchers[2].burst();
    return fetchers[fetchers[0].is_done() ? 1 : 0].trickle();
  }
};

template <class Method>
HWY_NOINLINE void multiply_edge(const Strip& strip, Index first_row) {
  for (Index row = first_row; row < strip.product.rows; row += Method::kRows) {
    Floats sums[Method::kRows][2];
    Method::sum_tile(strip, row, sums);
#pragma GCC unroll 16
    for (int j = 0; j < 2; ++j) {
      store_sums<Method::kRows>(strip.product, strip.scale, row, strip.column + j * kWidth,
                                Method::unit_of(strip.b[j]),
                                [&](Index i) LOCKSTEP_INLINED { return sums[i][j]; });
    }
  }
}

// Gives the bits of multiply_edge, with a third of its instructions between two tiles.
template <class Method, bool kAdds, bool kRelu>
HWY_NOINLINE void multiply_whole_tiles(const Strip& request, Index rows) {
  const Strip strip = request;  // which no store can alias
  const Product& product = strip.product;
  Floats factors[2], shifts[2];
  for (int j = 0; j < 2; ++j) {
    const Index column = strip.column + j * kWidth;
    factors[j] = Method::unit_of(strip.b[j]);
    if (strip.scale != nullptr) factors[j] *= Whole{}.load(strip.scale + column);
    shifts[j] = product.ending.shift ? Whole{}.load(product.ending.shift + column) : zeros();
  }
  float* const c = product.c + strip.column;
  const float* const addend =
      kAdds && !product.accumulate ? product.ending.residual + strip.column : c;
  const float ceiling = product.ending.ceiling;
  const Index* c_rows = product.c_rows;

  for (Index row = 0; row < rows; row += Method::kRows, c_rows += Method::kRows) {
    // The processor's own prefetcher cannot follow a strip.
#pragma GCC unroll 16
    for (Index i = 0; i < Method::kRows; ++i) {
#pragma GCC unroll 16
      for (Index last = kLine - 1; last < kStripColumns; last += kLine) {
        __builtin_prefetch(addend + c_rows[i] + last, 0, 3);
        __builtin_prefetch(addend + c_rows[i] + kStripColumns + last, 0, 2);
      }
    }
    Floats sums[Method::kRows][2];
    Method::sum_tile(strip, row, sums);
#pragma GCC unroll 16
    for (Index i = 0; i < Method::kRows; ++i) {
      const Index at = c_rows[i];
#pragma GCC unroll 16
      for (int j = 0; j < 2; ++j) {
        Floats value = hn::MulAdd(sums[i][j], factors[j], shifts[j]);
        if constexpr (kAdds) value += Whole{}.load(addend + at + j * kWidth);
        Whole{}.store(kRelu ? rectify(value, ceiling) : value, c + at + j * kWidth);
      }
    }
  }
}

template <class Method>
HWY_INLINE void multiply_strip(const Strip& strip) {
  const Product& product = strip.product;
  const bool adds = product.accumulate || product.ending.residual != nullptr;
  const auto multiply_most = product.ending.relu
                                 ? (adds ? multiply_whole_tiles<Method, true, true>
                                         : multiply_whole_tiles<Method, false, true>)
                                 : (adds ? multiply_whole_tiles<Method, true, false>
                                         : multiply_whole_tiles<Method, false, false>);
  const bool is_whole = strip.column + kStripColumns <= product.columns;
  const Index rows = is_whole ? product.rows - product.rows % Method::kRows : 0;
  if (rows > 0) multiply_most(strip, rows);
  if (rows < product.rows) multiply_edge<Method>(strip, rows);
}

// Each tile calls its strip's trickle `fetches` times.
template <class Method, class Visit>
HWY_INLINE void for_strips(const Product& product, const float* scale, Index fetches,
                           const Visit& visit) {
  const Index pitch = Method::pitch_for(product.depth);
  const Index bands = ceil_div(product.rows, Method::kRows);
  const Index tiles = bands * ceil_div(product.columns, kStripColumns);
  const auto fetcher_for = [&](const Ahead& ahead) {
    const Index all = std::max<Index>(product.ahead[0].values() + product.ahead[1].values(), 1);
    return Prefetcher(ahead, tiles * ahead.values() / all, fetches);
  };
  Prefetcher fetchers[3] = {fetcher_for(product.ahead[0]), fetcher_for(product.ahead[1]), {{}, 1}};
  for (Index column = 0; column < product.columns; column += kStripColumns) {
    const float* first = Method::columns_at(product.b, column, pitch);
    const bool has_two = column + kWidth < product.columns;
    const float* second = has_two ? Method::columns_at(product.b, column + kWidth, pitch) : first;
    fetchers[2] = {{first + 2 * pitch, 2 * pitch}, bands};
    visit(Strip{product, scale, column, pitch, {first, second}, fetchers});
  }
}

}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
