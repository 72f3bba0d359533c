// A matrix product with up to a third fewer multiplications, for processors whose adders would
// otherwise stand idle beside their multipliers. Winograd's inner product (1968) gets two terms
// from one multiplication:
//
//   a0 b0 + a1 b1 = (a0 + b1)(a1 + b0) - a0 a1 - b0 b1
//
// The last two products belong to one row or one column alone, so they are summed while packing.
// Only some depths are paired, so that adders, multipliers and loads are about equally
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

#include "kernels/cpu/multipliers/strips-inl.h"
#include "kernels/cpu/vector/transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {
namespace {

#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3

constexpr bool kIsWide = HWY_TARGET == HWY_AVX3;

// A group is a vector of lines. It is packed as their own products, their units, and then one
// vector for each depth. Negative units are the mark. On the left, the values are those of two
// bands of rows, one after the other, so that a tile reads a single run.
constexpr Index kOwnProducts = 0, kUnits = kWidth, kValues = 2 * kWidth;
constexpr Index kTileRows = kWidth / 2;
constexpr Index kMarkedLines = 8;
// Each vector of depths goes in steps: a pair, and then the rest alone. With AVX2, the processor
// could not issue the instructions of shorter steps.
constexpr Index kStep = kIsWide ? 3 : 4;
constexpr Index kSteps = kWidth / kStep;
constexpr Index kFetchEvery = kIsWide ? 2 : 4;  // depths

Index band_size(Index depth) { return round_up(depth, kWidth) * kTileRows; }
Index group_size(Index depth) { return kValues + 2 * band_size(depth); }

Index packed_size(Index lines, Index depth) {
  return round_up(lines, kStripColumns) / kWidth * group_size(depth);
}

// Where a group keeps the square of some depths. On the left, each band has half of it.
template <bool kIsLeft>
struct Place {
  float* first;
  Index half;

  Place(float* group, Index depths, Index depth)
      : first(group + kValues + depth * (kIsLeft ? kTileRows : kWidth)),
        half(kIsLeft ? band_size(depths) : kTileRows * kWidth) {}

  HWY_INLINE float* operator[](Index i) const {
    return first + i / kTileRows * half + i % kTileRows * kWidth;
  }
};

// Of each line's magnitudes. Unlike squares, these neither overflow nor vanish.
struct Sizes {
  Floats sum = zeros(), most = zeros();

  HWY_INLINE Sizes() {}  // NOLINT(modernize-use-equals-default): it needs the target's attributes

  template <bool kIsLeft>
  HWY_INLINE void store_and_count(const Square& square, Place<kIsLeft> to) {
#pragma GCC unroll 16
    for (Index i = 0; i < kWidth; i += 2) {
      Whole{}.store(square[i], to[i]);
      Whole{}.store(square[i + 1], to[i + 1]);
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
    bands[i / 2] = hn::ConcatLowerLower(kFloats, square[i + 1], square[i]);
    bands[kTileRows + i / 2] = hn::ConcatUpperUpper(kFloats, square[i + 1], square[i]);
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
  for (Index d = 0; d < depth; d += kWidth) {
    const Place<kIsLeft> at(group, depth, d);
    Square square;
#pragma GCC unroll 16
    for (Index i = 0; i < kWidth; ++i) square[i] = Whole{}.load(at[i]) * factor;
#pragma GCC unroll 16
    for (Index step = 0; step < kSteps; ++step) {
      own[step % 2] = hn::NegMulAdd(square[step * kStep], square[step * kStep + 1], own[step % 2]);
    }
    if constexpr (kIsLeft) split_into_bands(square);
#pragma GCC unroll 16
    for (Index i = 0; i < kWidth; ++i) Whole{}.store(square[i], at[i]);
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
    const Index to_next = distance_on(factor.lines, first, kWidth);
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
      sizes.store_and_count(square, Place<kIsLeft>(group, depth, d));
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
      const Index to_next = distance_on(factor.depths, d, 2 * kWidth);
      for_vectors(count, [&](Index line, auto part) LOCKSTEP_INLINED {
        const Index offset = factor.lines[first + line];
        Square square;
#pragma GCC unroll 16
        for (Index i = 0; i < kWidth; ++i) {
          square[i] = HWY_LIKELY(d + i < depth) ? part.load(starts[i] + offset) : zeros();
          __builtin_prefetch(starts[i] + offset + to_next, 0, 2);
        }
        sizes[line / kWidth].store_and_count(
            square, Place<kIsLeft>(panel + line / kWidth * pitch, depth, d));
      });
    }
    for (Index line = 0; line < count; line += kWidth, panel += pitch)
      balance<kIsLeft>(sizes[line / kWidth], depth, panel);
  }
}

// For the eight lines from `lane` on.
void mark_if_uneven(Index depth, Index lane, float* group) {
  constexpr float kTiny = 1.0F / 32;  // of a line's size
  constexpr hn::FixedTag<float, kMarkedLines> kEight;
  for (Index d = 0; d < depth; ++d) {
    const auto sizes = hn::Abs(hn::LoadU(kEight, group + kValues + d * kWidth + lane));
    if (HWY_LIKELY(!hn::AllTrue(kEight, sizes < hn::Set(kEight, kTiny)))) continue;
    return Whole{}.store(hn::Neg(hn::Abs(Whole{}.load(group + kUnits))), group + kUnits);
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
  for (Index line = 0; factor.holds_weights && line < std::ssize(factor.lines);
       line += kMarkedLines)
    mark_if_uneven(depth, line % kWidth, packed + line / kWidth * group_size(depth));
}

// AVX2's step needs exactly the sixteen registers, and has no room for moves between them. Left to
// itself, the compiler reorders it and lets the sums wander.
HWY_INLINE void add_product(Floats left, Floats right, Floats& sum) {
  asm volatile("vfmadd231ps %2, %1, %0" : "+v"(sum.raw) : "v"(left.raw), "v"(right.raw));
}

using Sums = Floats[kTileRows][2];

// One vector of depths of a tile's factors.
struct Cursor {
  const float *a, *first, *second;

  HWY_INLINE Floats left(Index d, Index i) const { return splat(a[d * kTileRows + i]); }
  HWY_INLINE Floats right(Index d, int j) const {
    return Whole{}.load((j == 0 ? first : second) + d * kWidth);
  }

  HWY_INLINE void add_pair(Index d, Sums& sums) const {
    const Floats even[2] = {right(d, 0), right(d, 1)}, odd[2] = {right(d + 1, 0), right(d + 1, 1)};
#pragma GCC unroll 16
    for (Index i = 0; i < kTileRows; ++i) {
      const Floats a0 = left(d, i), a1 = left(d + 1, i);
      add_product(a0 + odd[0], a1 + even[0], sums[i][0]);
      add_product(a0 + odd[1], a1 + even[1], sums[i][1]);
    }
  }

  HWY_INLINE void add_alone(Index d, Sums& sums) const {
    const Floats alone[2] = {right(d, 0), right(d, 1)};
#pragma GCC unroll 16
    for (Index i = 0; i < kTileRows; ++i) {
      const Floats value = left(d, i);
      add_product(value, alone[0], sums[i][0]);
      add_product(value, alone[1], sums[i][1]);
    }
  }

  HWY_INLINE void advance() {
    a += kWidth * kTileRows;
    first += kWidth * kWidth;
    second += kWidth * kWidth;
    asm("" : "+r"(a), "+r"(first), "+r"(second));
  }
};

template <bool kPairs>
struct Tile {
  static constexpr Index kRows = kTileRows;

  static Index pitch_for(Index depth) { return group_size(depth); }
  static const float* columns_at(const float* b, Index column, Index pitch) {
    return b + column / kWidth * pitch;
  }
  static HWY_INLINE Floats unit_of(const float* group) {
    return hn::Abs(Whole{}.load(group + kUnits));
  }

  static HWY_INLINE void sum_tile(const Strip& strip, Index row, Sums& sums) {
    const Index lane = row & (kWidth - 1);
    const float* group = strip.product.a + static_cast<std::size_t>(row) / kWidth * strip.pitch;
    Prefetcher::Trickle fetch = strip.fetch();
#pragma GCC unroll 16
    for (Index i = 0; i < kRows; ++i) {
#pragma GCC unroll 16
      for (int j = 0; j < 2; ++j) {
        sums[i][j] =
            kPairs ? splat(group[kOwnProducts + lane + i]) + Whole{}.load(strip.b[j] + kOwnProducts)
                   : zeros();
      }
    }
    Cursor at{group + kValues + (lane > 0 ? (strip.pitch - kValues) / 2 : 0), strip.b[0] + kValues,
              strip.b[1] + kValues};
    for (const float* const end = strip.b[0] + strip.pitch; at.first < end; at.advance()) {
#pragma GCC unroll 16
      for (Index d = 0; d < kWidth; ++d) {
        const bool is_paired = kPairs && d < kSteps * kStep && d % kStep < 2;
        if (d % kFetchEvery == 0) fetch();
        if (!is_paired) at.add_alone(d, sums);
        if (is_paired && d % kStep == 0) at.add_pair(d, sums);
      }
    }
#pragma GCC unroll 16
    for (Index i = 0; i < kRows; ++i) {
      const Floats unit = splat(group[kUnits + lane + i]);
      sums[i][0] *= unit;
      sums[i][1] *= unit;
    }
  }
};

void multiply_packed(const Product& product, const float* scale) {
  for_strips<Tile<true>>(product, scale, ceil_div(product.depth, kFetchEvery),
                         [](const Strip& strip) LOCKSTEP_INLINED {
                           if (is_marked(strip.b[0]) || is_marked(strip.b[1]))
                             return multiply_edge<Tile<false>>(strip, 0);
                           multiply_strip<Tile<true>>(strip);
                         });
}

// The costs are measured on Zen 3, and with AVX-512 on Zen 5. There, packing takes longer for each
// multiply-add that it saves, and on Winograd's planes it costs all that it gains.
constexpr Multiplier kPaired{.packed_size = packed_size,
                             .pack_left = pack_left,
                             .pack_right = pack_right,
                             .multiply = multiply_packed,
                             .rounds_factors = false,
                             .suits_planes = !kIsWide,
                             .tile_rows = kTileRows,
                             .tile_columns = kStripColumns,
                             .slab_depth = 256,
                             .product_cost = kIsWide ? 0.73 : 0.76,
                             .packing_cost = kIsWide ? 16 : 8,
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
