// The one matrix product. A tile of a few rows and vectors keeps its sums in registers while it
// goes down the whole depth, so each value that is loaded serves several multiply-adds.
#include "kernels/cpu/conv/matrix.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/conv/matrix.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/vector/transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {
namespace {

// A tile's sums fill three quarters of the registers.
constexpr bool kManyRegisters = HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64;
constexpr int kMostVectors = kManyRegisters ? 4 : 2;

struct Corner {
  const float *a, *b;
  float* c;
};

// A constant that GCC cannot lift out of the loops, where it would take a register from the tile.
HWY_INLINE Floats made_here(float value) {
  asm volatile("" : "+m"(value));
  return splat(value);
}

template <int kRows, int kVectors, class Part>
HWY_INLINE void multiply_tile(const Product& product, const Corner& corner, Index row, Part last,
                              Prefetcher (&ahead)[2]) {
  // A burst of prefetches would stall the arithmetic, so wide tiles issue one at each depth. Narrow
  // ones have no load slots to spare, and their bursts are short.
  constexpr bool kTrickles = kVectors >= 3;
  [[maybe_unused]] Prefetcher::Trickle first{}, second{};
  if constexpr (kTrickles) {
    first = ahead[0].trickle();
    second = ahead[1].trickle();
  } else {
    ahead[0].burst();
    ahead[1].burst();
  }
  // A short last tile repeats its last row, which is faster than a tile of fewer sums.
  const auto row_at = [&](int i) {
    return kRows > 4 ? row + i : std::min(row + i, product.rows - 1);
  };
  const float* a[kRows];
  Floats sums[kRows][kVectors];
#pragma GCC unroll 16
  for (int i = 0; i < kRows; ++i) {
    a[i] = corner.a + product.a_rows[row_at(i)];
    asm("" : "+r"(a[i]));  // or GCC adds the base again at every depth
#pragma GCC unroll 16
    for (int j = 0; j < kVectors; ++j) sums[i][j] = zeros();
  }
  const float* b = corner.b;
  const Index b_pitch = product.b_pitch;
  const Index* end = product.a_depths + product.depth;
  for (const Index* depth = product.a_depths; depth != end; ++depth, b += b_pitch) {
    if constexpr (kTrickles) {
      first();
      second();
    }
    Floats right[kVectors];
#pragma GCC unroll 16
    for (int j = 0; j < kVectors; ++j) right[j] = Whole{}.load(b + j * kWidth);
#pragma GCC unroll 16
    for (int i = 0; i < kRows; ++i) {
      const Floats left = splat(a[i][*depth]);
#pragma GCC unroll 16
      for (int j = 0; j < kVectors; ++j) sums[i][j] = hn::MulAdd(left, right[j], sums[i][j]);
    }
  }
  float* const c = corner.c;
  const Index* const c_rows = product.c_rows;
  const auto load = [&](const float* from, int j) LOCKSTEP_INLINED {
    return j + 1 < kVectors ? Whole{}.load(from + j * kWidth) : last.load(from + j * kWidth);
  };
  const Ending& ending = product.ending;
  if (product.accumulate || ending.residual != nullptr) {
    const float* const addend = product.accumulate ? c : ending.residual + (c - product.c);
#pragma GCC unroll 16
    for (int i = 0; i < kRows; ++i) {
      const float* from = addend + c_rows[row_at(i)];
#pragma GCC unroll 16
      for (int j = 0; j < kVectors; ++j) sums[i][j] += load(from, j);
    }
  }
  if (ending.shift != nullptr) {
#pragma GCC unroll 16
    for (int j = 0; j < kVectors; ++j) {
      const Floats shift = load(ending.shift + (c - product.c), j);
#pragma GCC unroll 16
      for (int i = 0; i < kRows; ++i) sums[i][j] += shift;
    }
  }
  // A branch: a threshold would be kept in a register, and the loop above has none to spare.
  if (ending.relu) {
    const Floats zero = made_here(0), ceiling = made_here(ending.ceiling);
#pragma GCC unroll 16
    for (int i = 0; i < kRows; ++i) {
#pragma GCC unroll 16
      for (int j = 0; j < kVectors; ++j)
        sums[i][j] = at_most(ceiling, zero_up_to(zero, sums[i][j]));
    }
  }
#pragma GCC unroll 16
  for (int i = 0; i < kRows; ++i) {
    float* to = c + c_rows[row_at(i)];
#pragma GCC unroll 16
    for (int j = 0; j + 1 < kVectors; ++j) Whole{}.store(sums[i][j], to + j * kWidth);
    last.store(sums[i][kVectors - 1], to + (kVectors - 1) * kWidth);
  }
}

constexpr Index kStrip = kMostVectors * kWidth;

// One band of rows, across all columns. The last strip has `kVectors` vectors.
template <int kRows, int kVectors, class Part>
HWY_INLINE void multiply_band(const Product& product, Corner corner, Index row, Part last,
                              Prefetcher (&ahead)[2]) {
  if constexpr (kStrip < kPanelWidth) {
    for (Index left = product.columns; left > kStrip;
         left -= kStrip, corner.b += kStrip, corner.c += kStrip) {
      multiply_tile<kRows, kMostVectors>(product, corner, row, Whole{}, ahead);
    }
  }
  multiply_tile<kRows, kVectors>(product, corner, row, last, ahead);
}

template <int kVectors, class Part>
HWY_NOINLINE void multiply_bands(const Product& request, Part last) {
  constexpr int kRows = kStrip >= kPanelWidth && kVectors <= 2 ? 8 : 6;
  const Product product = request;  // which no store can alias
  const Index tiles =
      ceil_div(product.rows, kRows) * ceil_div(product.columns, kStrip) * product.repeats;
  Prefetcher ahead[2] = {{product.ahead[0], tiles, product.depth},
                         {product.ahead[1], tiles, product.depth}};
  for (Index i = 0; i < product.repeats; ++i) {
    const Corner corner{product.a + i * product.a_step, product.b + i * product.b_step,
                        product.c + i * product.c_step};
    Index row = 0;
    // Two bands of four rows are faster than one of six and one of four.
    for (; row + kRows <= product.rows && (kRows == 8 || product.rows - row != 8); row += kRows) {
      multiply_band<kRows, kVectors>(product, corner, row, last, ahead);
    }
    for (; row < product.rows; row += 4)
      multiply_band<4, kVectors>(product, corner, row, last, ahead);
  }
}

template <int kVectors>
HWY_INLINE void multiply_up_to(const Product& product) {
  const Index in_last = (product.columns - 1) % kStrip + 1 - (kVectors - 1) * kWidth;
  if (in_last == kWidth) {
    multiply_bands<kVectors>(product, Whole{});
  } else if (in_last > 0) {
    if constexpr (kWidth > 1) multiply_bands<kVectors>(product, Partial{in_last});
  } else if constexpr (kVectors > 1) {
    multiply_up_to<kVectors - 1>(product);
  }
}

#if HWY_TARGET == HWY_AVX3
// For rows and depths in multiples of kSide.
constexpr Index kSide = 8;
HWY_NOINLINE void multiply_lines_in_rows(const Product& request) {
  const Product product = request;
  const Index tiles = product.repeats * product.rows / kSide;
  Prefetcher ahead[2] = {{product.ahead[0], tiles, product.depth / 2},
                         {product.ahead[1], tiles, product.depth / 2}};
  for (Index repeat = 0; repeat < product.repeats; ++repeat) {
    for (Index row = 0; row < product.rows; row += kSide) {
      const float* a = product.a + repeat * product.a_step + row * kLine;
      const float* b = product.b + repeat * product.b_step;
      Prefetcher::Trickle first = ahead[0].trickle(), second = ahead[1].trickle();
      Floats sums[kSide];
#pragma GCC unroll 16
      for (Floats& sum : sums) sum = zeros();
      for (Index left = product.depth; left > 0; left -= kSide) {
#pragma GCC unroll 16
        for (Index d = 0; d < kSide; ++d, ++a, b += kLine) {
          if (d % 2 == 0)
            first();
          else
            second();
          const Floats right = Whole{}.load(b);
#pragma GCC unroll 16
          for (Index i = 0; i < kSide; ++i)
            sums[i] = hn::MulAdd(splat(a[i * kLine]), right, sums[i]);
        }
      }
      float* c = product.c + repeat * product.c_step + row * kLine;
#pragma GCC unroll 16
      for (Index i = 0; i < kSide; ++i) Whole{}.store(sums[i], c + i * kLine);
    }
  }
}

HWY_INLINE Floats splat_two(const float* two) {
  double both = 0;
  std::memcpy(&both, two, sizeof(both));
  return hn::BitCast(kFloats, hn::Set(hn::Repartition<double, FloatTag>(), both));
}

// Transposes the 2x2 squares of lanes that two vectors make.
HWY_INLINE void cross(Floats& first, Floats& second) {
  const Floats evens = hn::OddEven(hn::DupEven(second), first);
  second = hn::OddEven(second, hn::DupOdd(first));
  first = evens;
}

// For kLine rows. A load for each multiply-add would be too many, so two rows are loaded as one
// value, and share a vector for the even columns and one for the odd.
HWY_NOINLINE void multiply_lines_in_depths(const Product& request) {
  const Product product = request;
  Prefetcher ahead[2] = {{product.ahead[0], product.repeats, product.depth},
                         {product.ahead[1], product.repeats, product.depth}};
  for (Index repeat = 0; repeat < product.repeats; ++repeat) {
    const float* a = product.a + repeat * product.a_step;
    const float* b = product.b + repeat * product.b_step;
    Prefetcher::Trickle first = ahead[0].trickle(), second = ahead[1].trickle();
    Floats sums[kLine];
#pragma GCC unroll 16
    for (Index i = 0; i < kLine; ++i) sums[i] = zeros();
    for (Index d = 0; d < product.depth; ++d, a += kLine, b += kLine) {
      first();
      second();
      const Floats evens = hn::DupEven(Whole{}.load(b)), odds = hn::DupOdd(Whole{}.load(b));
#pragma GCC unroll 16
      for (Index i = 0; i < kLine; i += 2) {
        const Floats left = splat_two(a + i);
        sums[i] = hn::MulAdd(left, evens, sums[i]);
        sums[i + 1] = hn::MulAdd(left, odds, sums[i + 1]);
      }
    }
#pragma GCC unroll 16
    for (Index i = 0; i < kLine; i += 2) cross(sums[i], sums[i + 1]);
#pragma GCC unroll 16
    for (Index i = 0; i < kLine; ++i)
      Whole{}.store(sums[i], product.c + repeat * product.c_step + i * kLine);
  }
}
#endif

void multiply_all(const Product& product) {
#if HWY_TARGET == HWY_AVX3
  if (product.columns == kLine && !product.accumulate) {
    if (product.lines == Lines::rows_of_a && product.rows % kSide == 0 &&
        product.depth % kSide == 0)
      return multiply_lines_in_rows(product);
    if (product.lines == Lines::depths_of_a && product.rows == kLine)
      return multiply_lines_in_depths(product);
  }
#endif
  multiply_up_to<kMostVectors>(product);
}

void copy_all(const Move& request) {
  const Move move = request;  // which no store can alias
  for (Index row = 0; row < move.rows; ++row) {
    const float* from = move.from + row * move.from_pitch;
    float* to = move.to + row * move.to_pitch;
    for_vectors(move.columns, [&](Index i, auto part) LOCKSTEP_INLINED {
      const Floats value = part.load(from + i);
      part.store(move.accumulate ? value + part.load(to + i) : value, to + i);
    });
  }
}

void transpose_all(const Move& request) {
  const Move move = request;
  for_vectors(move.rows, [&](Index row, auto down) LOCKSTEP_INLINED {
    for_vectors(move.columns, [&](Index column, auto across) LOCKSTEP_INLINED {
      Square square;
      const float* from = move.from + row * move.from_pitch + column;
#pragma GCC unroll 16
      for (Index i = 0; i < kWidth; ++i, from += move.from_pitch) {
        square[i] = i < down.count ? across.load(from) : zeros();
      }
      transpose(square);
      float* to = move.to + column * move.to_pitch + row;
#pragma GCC unroll 16
      for (Index i = 0; i < kWidth; ++i, to += move.to_pitch) {
        if (i < across.count)
          down.store(move.accumulate ? square[i] + down.load(to) : square[i], to);
      }
    });
  });
}

}  // namespace
}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::cpu {

LOCKSTEP_DISPATCH(void, multiply, Product, multiply_all)
LOCKSTEP_DISPATCH(void, copy_matrix, Move, copy_all)
LOCKSTEP_DISPATCH(void, transpose_matrix, Move, transpose_all)

}  // namespace lockstep::cpu
#endif
