// A matrix product with a quarter fewer multiplications, for processors whose adders would
// otherwise stand idle beside their multipliers. Winograd's inner product (1968) gets two terms
// from one multiplication:
//
//   a0 b0 + a1 b1 = (a0 + b1)(a1 + b0) - a0 a1 - b0 b1
//
// The last two products belong to one row or one column alone, so they are summed while packing.
// Two depths in every four are paired, which keeps adders, multipliers and loads about equally
// busy. Adding a to b loses the digits of the smaller, so packing brings each row and each column
// to a size near 1, by a power of two (Brent, 1970).
//
// That is not enough where a huge input meets only tiny weights, as with raw features whose
// weights make up for their units. Weights that are all tiny at some depth are therefore marked,
// and multiplied plainly.
#include <algorithm>
#include <cmath>

#include "kernels/cpu/multipliers/multiplier.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/multipliers/paired.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/multipliers/storing-inl.h"
#include "kernels/cpu/vector/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {
namespace {

#if HWY_TARGET == HWY_AVX2

// A group is a vector of lines. It is packed as their own products, their units, and then one
// vector for each depth. Negative units are the mark. On the left, a group is two bands of rows,
// which take turns with a cache line for each step, so that a tile loads only what it needs.
constexpr Index kOwnProducts = 0, kUnits = kWidth, kValues = 2 * kWidth;
constexpr Index kTileRows = 4, kTileColumns = 2 * kWidth;
constexpr Index kStep = 4;  // depths: a pair, and two that go alone

using Square = Floats[kWidth];

Index group_size(Index depth) { return kValues + round_up(depth, kWidth) * kWidth; }

Index packed_size(Index lines, Index depth) {
  return round_up(lines, kTileColumns) / kWidth * group_size(depth);
}

HWY_INLINE void transpose(Square& square) {
  constexpr hn::Repartition<double, FloatTag> kTwos;
  Square twos, fours;
#pragma GCC unroll 16
  for (Index i = 0; i < kWidth; i += 2) {
    twos[i] = hn::InterleaveLower(kFloats, square[i], square[i + 1]);
    twos[i + 1] = hn::InterleaveUpper(kFloats, square[i], square[i + 1]);
  }
#pragma GCC unroll 16
  for (Index i = 0; i < kWidth; i += 2) {
    const Index from = i / 4 * 4 + i % 4 / 2;
    const auto upper = hn::BitCast(kTwos, twos[from]), lower = hn::BitCast(kTwos, twos[from + 2]);
    fours[i] = hn::BitCast(kFloats, hn::InterleaveLower(kTwos, upper, lower));
    fours[i + 1] = hn::BitCast(kFloats, hn::InterleaveUpper(kTwos, upper, lower));
  }
#pragma GCC unroll 16
  for (Index i = 0; i < 4; ++i) {
    square[i] = hn::ConcatLowerLower(kFloats, fours[i + 4], fours[i]);
    square[i + 4] = hn::ConcatUpperUpper(kFloats, fours[i + 4], fours[i]);
  }
}

// Of each line's magnitudes. Unlike squares, these neither overflow nor vanish.
struct Sizes {
  Floats sum = zeros(), most = zeros();

  HWY_INLINE Sizes() {}  // NOLINT(modernize-use-equals-default): it needs the target's attributes

  HWY_INLINE void store_and_count(const Square& square, float* to) {
#pragma GCC unroll 16
    for (Index i = 0; i < kWidth; i += 2) {
      Whole{}.store(square[i], to + i * kWidth);
      Whole{}.store(square[i + 1], to + (i + 1) * kWidth);
      const Floats larger = hn::Max(hn::Abs(square[i]), hn::Abs(square[i + 1]));
      sum += larger;
      most = hn::Max(most, larger);
    }
  }
};

HWY_INLINE void split_into_bands(Square& square) {
  Square bands;
#pragma GCC unroll 16
  for (Index i = 0; i < kWidth; i += 2) {
    const Index to = i / kStep * kStep + i % kStep / 2;
    bands[to] = hn::ConcatLowerLower(kFloats, square[i + 1], square[i]);
    bands[to + 2] = hn::ConcatUpperUpper(kFloats, square[i + 1], square[i]);
  }
#pragma GCC unroll 16
  for (Index i = 0; i < kWidth; ++i) square[i] = bands[i];
}

// Divides each line by a power of two near its root mean square. A line of zeros gets a unit of
// zero, and so results that are exactly zero.
template <bool kIsLeft>
HWY_INLINE void balance(const Sizes& sizes, Index depth, float* group) {
  const Floats size = hn::Sqrt(sizes.sum * splat(1.0F / depth)) * hn::Sqrt(sizes.most);
  const Floats unit = hn::And(size, splat(__builtin_inff()));
  const Floats factor = hn::IfThenZeroElse(unit == zeros(), splat(1) / unit);
  Floats own[2] = {zeros(), zeros()};
  for (float* at = group + kValues; at != group + group_size(depth); at += kWidth * kWidth) {
    Square square;
#pragma GCC unroll 16
    for (Index i = 0; i < kWidth; ++i) square[i] = Whole{}.load(at + i * kWidth) * factor;
    own[0] = hn::NegMulAdd(square[0], square[1], own[0]);
    own[1] = hn::NegMulAdd(square[kStep], square[kStep + 1], own[1]);
    if constexpr (kIsLeft) split_into_bands(square);
#pragma GCC unroll 16
    for (Index i = 0; i < kWidth; ++i) Whole{}.store(square[i], at + i * kWidth);
  }
  Whole{}.store(own[0] + own[1], group + kOwnProducts);
  Whole{}.store(unit, group + kUnits);
}

// The last line stands in for those that are missing.
template <bool kIsLeft>
void pack_along(const Factor& factor, float* group) {
  const Index lines = std::ssize(factor.lines), depth = std::ssize(factor.depths);
  for (Index first = 0; first < lines; first += kWidth, group += group_size(depth)) {
    const float* starts[kWidth];
    for (Index i = 0; i < kWidth; ++i)
      starts[i] = factor.start + factor.lines[std::min(first + i, lines - 1)];
    const Index to_next = factor.lines[std::min(first + kWidth, lines - 1)] - factor.lines[first];
    Sizes sizes;
    for_vectors(depth, [&](Index d, auto part) LOCKSTEP_INLINED {
      const Index offset = factor.depths[d];
      Square square;
#pragma GCC unroll 16
      for (Index i = 0; i < kWidth; ++i) {
        square[i] = part.load(starts[i] + offset);
        __builtin_prefetch(starts[i] + offset + to_next, 0, 2);
      }
      transpose(square);
      sizes.store_and_count(square, group + kValues + d * kWidth);
    });
    balance<kIsLeft>(sizes, depth, group);
  }
}

// A panel at a time, so that each depth is read in whole cache lines.
template <bool kIsLeft>
void pack_across(const Factor& factor, float* panel) {
  const Index lines = std::ssize(factor.lines), depth = std::ssize(factor.depths);
  const Index pitch = group_size(depth);

  for (Index first = 0; first < lines; first += kPanelWidth) {
    const Index count = std::min(kPanelWidth, lines - first);
    Sizes sizes[kPanelWidth / kWidth];
    for (Index d = 0; d < depth; d += kWidth) {
      const float* starts[kWidth];
      for (Index i = 0; i < kWidth; ++i)
        starts[i] = factor.start + factor.depths[std::min(d + i, depth - 1)];
      const Index to_next = factor.depths[std::min(d + 2 * kWidth, depth - 1)] - factor.depths[d];
      for_vectors(count, [&](Index line, auto part) LOCKSTEP_INLINED {
        const Index offset = factor.lines[first + line];
        Square square;
#pragma GCC unroll 16
        for (Index i = 0; i < kWidth; ++i) {
          square[i] = HWY_LIKELY(d + i < depth) ? part.load(starts[i] + offset) : zeros();
          __builtin_prefetch(starts[i] + offset + to_next, 0, 2);
        }
        sizes[line / kWidth].store_and_count(square,
                                             panel + line / kWidth * pitch + kValues + d * kWidth);
      });
    }
    for (Index line = 0; line < count; line += kWidth, panel += pitch)
      balance<kIsLeft>(sizes[line / kWidth], depth, panel);
  }
}

void mark_if_uneven(Index depth, float* group) {
  constexpr float kTiny = 1.0F / 32;  // of a line's size
  for (const float* at = group + kValues; at != group + kValues + depth * kWidth; at += kWidth) {
    if (HWY_LIKELY(!hn::AllTrue(kFloats, hn::Abs(Whole{}.load(at)) < splat(kTiny)))) continue;
    return Whole{}.store(hn::Neg(Whole{}.load(group + kUnits)), group + kUnits);
  }
}

bool is_marked(const float* group) { return std::signbit(group[kUnits]); }

void pack_left(const Factor& factor, float* packed) {
  (factor.runs == Factor::Runs::along_depths ? pack_along<true> : pack_across<true>)(factor,
                                                                                     packed);
}

void pack_right(const Factor& factor, float* packed) {
  (factor.runs == Factor::Runs::along_depths ? pack_along<false> : pack_across<false>)(factor,
                                                                                       packed);
  const Index depth = std::ssize(factor.depths);
  for (Index line = 0; factor.holds_weights && line < std::ssize(factor.lines); line += kWidth)
    mark_if_uneven(depth, packed + line / kWidth * group_size(depth));
}

// The rows of a tile.
struct Band {
  const float* lanes;   // in the group's own products and units
  const float* values;  // at the first step
};

// The step needs exactly the sixteen registers, and has no room for moves between them. Left to
// itself, the compiler reorders it and lets the sums wander.
HWY_INLINE void add_product(Floats left, Floats right, Floats& sum) {
  asm volatile("vfmadd231ps %2, %1, %0" : "+x"(sum.raw) : "x"(left.raw), "x"(right.raw));
}

HWY_INLINE void add_step(const float* a, const float* const (&b)[2], Floats (&sums)[kTileRows][2]) {
  const auto right = [&](Index d, int j)
                         LOCKSTEP_INLINED { return Whole{}.load(b[j] + d * kWidth); };
  const Floats even[2] = {right(0, 0), right(0, 1)}, odd[2] = {right(1, 0), right(1, 1)};
#pragma GCC unroll 16
  for (Index i = 0; i < kTileRows; ++i) {
    const Floats a0 = splat(a[i]), a1 = splat(a[kTileRows + i]);
    add_product(a0 + odd[0], a1 + even[0], sums[i][0]);
    add_product(a0 + odd[1], a1 + even[1], sums[i][1]);
  }
#pragma GCC unroll 16
  for (Index d = 2; d < kStep; ++d) {
    const Floats alone[2] = {right(d, 0), right(d, 1)};
#pragma GCC unroll 16
    for (Index i = 0; i < kTileRows; ++i) {
      const Floats left = splat(a[d * kTileRows + i]);
      add_product(left, alone[0], sums[i][0]);
      add_product(left, alone[1], sums[i][1]);
    }
  }
}

HWY_INLINE void sum_tile(const Band& band, const float* const (&b)[2], Index depth,
                         Prefetcher::Trickle fetch, Floats (&sums)[kTileRows][2]) {
#pragma GCC unroll 16
  for (Index i = 0; i < kTileRows; ++i) {
    for (int j = 0; j < 2; ++j)
      sums[i][j] = splat(band.lanes[kOwnProducts + i]) + Whole{}.load(b[j] + kOwnProducts);
  }
  // Two steps a turn, since the processor can barely issue the steps' own instructions.
  const float* const end = band.values + depth * kWidth;
  const float *first = b[0] + kValues, *second = b[1] + kValues;
  constexpr Index kHalf = kStep * kWidth;
  for (const float* a = band.values; a < end;
       a += 2 * kHalf, first += 2 * kHalf, second += 2 * kHalf) {
    asm("" : "+r"(a), "+r"(first), "+r"(second));
    fetch();
    add_step(a, {first, second}, sums);
    fetch();
    add_step(a + kHalf, {first + kHalf, second + kHalf}, sums);
  }
}

HWY_INLINE void sum_tile_plainly(const Band& band, const float* const (&b)[2], Index depth,
                                 Floats (&sums)[kTileRows][2]) {
#pragma GCC unroll 16
  for (auto& row : sums) row[0] = row[1] = zeros();
  for (Index d = 0; d < depth; ++d) {
    const Index at = kValues + d * kWidth;
    const float* a = band.values + d / kStep * kStep * kWidth + d % kStep * kTileRows;
    const Floats right[2] = {Whole{}.load(b[0] + at), Whole{}.load(b[1] + at)};
#pragma GCC unroll 16
    for (Index i = 0; i < kTileRows; ++i) {
      const Floats left = splat(a[i]);
      add_product(left, right[0], sums[i][0]);
      add_product(left, right[1], sums[i][1]);
    }
  }
}

// A tile's columns, with all rows. Its part of `b` stays in the first-level cache.
struct Strip {
  const Product& product;
  const float* scale;
  Index column, pitch;
  const float* b[2];
  Prefetcher (&fetchers)[3];

  HWY_INLINE Band band_at(Index row) const {
    const float* group = product.a + (row >> 3) * pitch;
    return {group + (row & 7), group + kValues + (row & 7) * kStep};
  }

  // A tile is long, and a burst of all its prefetches would leave no room for its own loads.
  HWY_INLINE Prefetcher::Trickle fetch() const {
    fetchers[2].burst();
    return fetchers[fetchers[0].is_done() ? 1 : 0].trickle();
  }
};

template <bool kPlainly>
HWY_NOINLINE void multiply_edge(const Strip& strip, Index first_row) {
  for (Index row = first_row; row < strip.product.rows; row += kTileRows) {
    const Band a = strip.band_at(row);
    Floats sums[kTileRows][2];
    if constexpr (kPlainly) {
      sum_tile_plainly(a, strip.b, strip.product.depth, sums);
    } else {
      sum_tile(a, strip.b, strip.product.depth, strip.fetch(), sums);
    }
#pragma GCC unroll 16
    for (int j = 0; j < 2; ++j) {
      store_sums<kTileRows>(
          strip.product, strip.scale, row, strip.column + j * kWidth,
          hn::Abs(Whole{}.load(strip.b[j] + kUnits)),
          [&](Index i) LOCKSTEP_INLINED { return sums[i][j] * splat(a.lanes[kUnits + i]); });
    }
  }
}

// Gives the bits of multiply_edge, with a third of its instructions between two tiles.
template <bool kAdds, bool kRelu>
HWY_NOINLINE void multiply_whole_tiles(const Strip& strip, Index rows) {
  const Product& product = strip.product;
  const float* const b[2] = {strip.b[0], strip.b[1]};
  Floats factors[2], shifts[2];
  for (int j = 0; j < 2; ++j) {
    const Index column = strip.column + j * kWidth;
    factors[j] = Whole{}.load(b[j] + kUnits);
    if (strip.scale != nullptr) factors[j] *= Whole{}.load(strip.scale + column);
    shifts[j] = product.ending.shift ? Whole{}.load(product.ending.shift + column) : zeros();
  }
  float* const c = product.c + strip.column;
  const float* const addend =
      kAdds && !product.accumulate ? product.ending.residual + strip.column : c;
  const Index depth = product.depth;
  const float ceiling = product.ending.ceiling;
  const Index* c_rows = product.c_rows;

  for (Index row = 0; row < rows; row += kTileRows, c_rows += kTileRows) {
    // The processor's own prefetcher cannot follow a strip.
#pragma GCC unroll 16
    for (Index i = 0; i < kTileRows; ++i) {
      __builtin_prefetch(addend + c_rows[i] + kLine - 1, 0, 3);
      __builtin_prefetch(addend + c_rows[i] + 2 * kLine - 1, 0, 2);
    }
    const Band a = strip.band_at(row);
    Floats sums[kTileRows][2];
    sum_tile(a, b, depth, strip.fetch(), sums);
#pragma GCC unroll 16
    for (Index i = 0; i < kTileRows; ++i) {
      const Index at = c_rows[i];
      const Floats unit = splat(a.lanes[kUnits + i]);
#pragma GCC unroll 16
      for (int j = 0; j < 2; ++j) {
        Floats value = hn::MulAdd(sums[i][j] * unit, factors[j], shifts[j]);
        if constexpr (kAdds) value += Whole{}.load(addend + at + j * kWidth);
        Whole{}.store(kRelu ? rectify(value, ceiling) : value, c + at + j * kWidth);
      }
    }
  }
}

void multiply_packed(const Product& product, const float* scale) {
  const bool adds = product.accumulate || product.ending.residual != nullptr;
  const auto multiply_most =
      product.ending.relu
          ? (adds ? multiply_whole_tiles<true, true> : multiply_whole_tiles<false, true>)
          : (adds ? multiply_whole_tiles<true, false> : multiply_whole_tiles<false, false>);
  const Index pitch = group_size(product.depth);

  const Index bands = ceil_div(product.rows, kTileRows);
  const Index tiles = bands * ceil_div(product.columns, kTileColumns);

  const auto fetcher_for = [&](const Ahead& ahead) {
    const Index all = std::max<Index>(product.ahead[0].values() + product.ahead[1].values(), 1);
    return Prefetcher(ahead, tiles * ahead.values() / all, ceil_div(product.depth, kStep));
  };
  Prefetcher fetchers[3] = {fetcher_for(product.ahead[0]), fetcher_for(product.ahead[1]), {{}, 1}};
  const float* b = product.b;
  for (Index column = 0; column < product.columns; column += kTileColumns, b += 2 * pitch) {
    fetchers[2] = {{b + 2 * pitch, 2 * pitch}, bands};
    const Index left = product.columns - column;
    const Strip strip{product, scale, column, pitch, {b, left > kWidth ? b + pitch : b}, fetchers};
    if (is_marked(strip.b[0]) || is_marked(strip.b[1])) {
      multiply_edge<true>(strip, 0);
      continue;
    }
    const Index rows = left < kTileColumns ? 0 : product.rows - product.rows % kTileRows;
    if (rows > 0) multiply_most(strip, rows);
    if (rows < product.rows) multiply_edge<false>(strip, rows);
  }
}

constexpr Multiplier kPaired{.packed_size = packed_size,
                             .pack_left = pack_left,
                             .pack_right = pack_right,
                             .multiply = multiply_packed,
                             .rounds_factors = false,
                             .tile_rows = kTileRows,
                             .tile_columns = kTileColumns,
                             .slab_depth = 256,
                             .product_cost = 0.76,
                             .packing_cost = 8,
                             .storing_cost = 7};

const Multiplier* for_target() { return &kPaired; }
#else
const Multiplier* for_target() { return nullptr; }
#endif

}  // namespace
}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::cpu {

HWY_EXPORT(for_target);
const Multiplier* paired_multiplier() { return HWY_DYNAMIC_DISPATCH(for_target)(); }

}  // namespace lockstep::cpu
#endif
