// Matrix products in bf16, with sums in f32. The tensors stay in f32, and a factor is rounded as it
// is packed, so no op pays for a pass of its own. Both AVX-512 BF16 and AMX multiply two depths at
// once from the halves of a 32-bit word. The order of the depths does not matter, so a word pairs
// two that lie a cache line apart, and packing needs no shuffles.
#include <algorithm>
#include <cstdint>

#include "kernels/cpu/multipliers/amx.h"
#include "kernels/cpu/multipliers/multiplier.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/multipliers/bf16.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/multipliers/storing-inl.h"
#include "kernels/cpu/vector/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {
namespace {

// A square is 16 lines at 32 depths, as 16 x 16 words: [line][pair] on the left and [pair][line] on
// the right, which are AMX's tiles. A group is the squares of 16 lines at all depths.
constexpr Index kSquare = kLine * kLine;
constexpr Index kSquareDepth = 2 * kLine;
constexpr Index kBlock = 2 * kLine;  // rows and columns that are multiplied together

constexpr hn::RebindToUnsigned<FloatTag> kWords;

Index group_size(Index depth) { return ceil_div(depth, kSquareDepth) * kSquare; }

Index packed_size(Index lines, Index depth) {
  return round_up(lines, kBlock) / kLine * group_size(depth);
}

HWY_INLINE Floats upper_half(Floats words) {
  return hn::And(words, hn::BitCast(kFloats, hn::Set(kWords, 0xffff0000)));
}

HWY_INLINE Floats lower_half(Floats words) {
  return hn::BitCast(kFloats, hn::ShiftLeft<16>(hn::BitCast(kWords, words)));
}

// Into the upper half, to the nearest even. A NaN would carry into its sign.
HWY_INLINE Floats rounded(Floats values) {
  const auto bits = hn::BitCast(kWords, values);
  const auto odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(kWords, 1));
  return hn::IfThenElse(hn::IsNaN(values), splat(__builtin_nanf("")),
                        hn::BitCast(kFloats, bits + odd + hn::Set(kWords, 0x7fff)));
}

// `count` values from `start + offset`, and then zeros.
struct Run {
  const float* start;
  Index offset, count;

  HWY_INLINE Floats load(Index at) const {
    if (HWY_LIKELY(at + kWidth <= count)) return Whole{}.load(start + offset + at);
    return at < count ? Partial{count - at}.load(start + offset + at) : zeros();
  }
};

HWY_INLINE void store_pairs(const Run& lower, const Run& upper, float* words) {
  for (Index at = 0; at < kLine; at += kWidth) {
    const auto low = hn::ShiftRight<16>(hn::BitCast(kWords, rounded(lower.load(at))));
    Whole{}.store(hn::Or(hn::BitCast(kFloats, low), upper_half(rounded(upper.load(at)))),
                  words + at);
  }
}

// As [line][pair] if the factor runs along its depths, and else as [pair][line].
HWY_INLINE void pack_square(const Factor& factor, Index line, Index depth, float* square) {
  const Index lines = std::ssize(factor.lines), depths = std::ssize(factor.depths);
  const bool along = factor.runs == Factor::Runs::along_depths;
  const auto run_at = [&](Index i, Index d) -> Run {
    if (i >= lines || d >= depths) return {factor.start, 0, 0};
    return {factor.start, factor.lines[i] + factor.depths[d], along ? depths - d : lines - i};
  };
  for (Index row = 0; row < kLine; ++row) {
    const Index i = along ? line + row : line, d = along ? depth : depth + row;
    store_pairs(run_at(i, d), run_at(i, d + kLine), square + row * kLine);
  }
}

// The squares go in the order that reads the source in runs.
template <Factor::Runs kWanted>
void pack(const Factor& request, float* packed) {
  const Factor factor = request;
  const Index lines = round_up(std::ssize(factor.lines), kBlock),
              depths = std::ssize(factor.depths);
  const Index together = factor.runs == Factor::Runs::along_depths ? kLine : lines;
  for (Index first = 0; first < lines; first += together) {
    for (Index depth = 0; depth < depths; depth += kSquareDepth) {
      for (Index line = first; line < first + together; line += kLine) {
        float* square = packed + line / kLine * group_size(depths) + group_size(depth);
        HWY_ALIGN float turned[kSquare];
        pack_square(factor, line, depth, factor.runs == kWanted ? square : turned);
        if (factor.runs != kWanted) transpose_matrix({kLine, kLine, turned, kLine, square, kLine});
      }
    }
  }
}

// Each lane of the sums gains the two products of its words' halves.
struct EmulatedDot {
  static HWY_INLINE Floats add(Floats left, Floats right, Floats sums) {
    sums = hn::MulAdd(upper_half(left), upper_half(right), sums);
    return hn::MulAdd(lower_half(left), lower_half(right), sums);
  }
};

#if HWY_TARGET == HWY_AVX3
struct NativeDot {
  // Highway 1.0 has no target with this instruction.
  static HWY_INLINE Floats add(Floats left, Floats right, Floats sums) {
    asm("vdpbf16ps %2, %1, %0" : "+v"(sums.raw) : "v"(left.raw), "v"(right.raw));
    return sums;
  }
};
#endif

// An engine multiplies two groups of rows by two groups of columns, into kBlock x kBlock sums. It
// may leave out all but the first `rows`.
template <class Dot>
struct VectorEngine {
  static constexpr Index kRows = kWidth == kLine ? 8 : 4;

  HWY_INLINE void multiply(const float* a, const float* b, Index pitch, Index rows, float* to) {
    for (Index row = 0; row < rows; row += kRows) {
      for (Index lane = 0; lane < kLine; lane += kWidth) {
        const float* left = a + row / kLine * pitch + row % kLine * kLine;
        multiply_band(left, b + lane, pitch, to + row * kBlock + lane);
      }
    }
  }

  static HWY_INLINE void multiply_band(const float* a, const float* b, Index pitch, float* to) {
    Floats sums[kRows][2];
#pragma GCC unroll 16
    for (auto& row : sums) row[0] = row[1] = zeros();
    for (const float* end = a + pitch; a != end; a += kSquare) {
      for (Index pair = 0; pair < kLine; ++pair, b += kLine) {
        const Floats right[2] = {Whole{}.load(b), Whole{}.load(b + pitch)};
#pragma GCC unroll 16
        for (Index i = 0; i < kRows; ++i) {
          const Floats left = splat(a[i * kLine + pair]);
          for (int j = 0; j < 2; ++j) sums[i][j] = Dot::add(left, right[j], sums[i][j]);
        }
      }
    }
#pragma GCC unroll 16
    for (Index i = 0; i < kRows; ++i) {
      for (int j = 0; j < 2; ++j) Whole{}.store(sums[i][j], to + i * kBlock + j * kLine);
    }
  }
};

// The instructions of NativeTiles, as Intel's manual defines them.
class EmulatedTiles {
 public:
  template <int kTile>
  void zero() {
    std::fill_n(tiles_[kTile], kSquare, 0.0F);
  }
  template <int kTile>
  void load(const float* from, Index pitch) {
    copy_matrix({kLine, kLine, from, pitch, tiles_[kTile], kLine});
  }
  template <int kTile>
  void store(float* to, Index pitch) {
    copy_matrix({kLine, kLine, tiles_[kTile], kLine, to, pitch});
  }
  template <int kSums, int kLeft, int kRight>
  void add_product() {
    add_product(tiles_[kSums], tiles_[kLeft], tiles_[kRight]);
  }

 private:
  static HWY_NOINLINE void add_product(float* sums, const float* left, const float* right) {
    for (Index at = 0; at < kSquare; at += kWidth) {
      Floats sum = Whole{}.load(sums + at);
      for (Index pair = 0; pair < kLine; ++pair) {
        sum = EmulatedDot::add(splat(left[at / kLine * kLine + pair]),
                               Whole{}.load(right + pair * kLine + at % kLine), sum);
      }
      Whole{}.store(sum, sums + at);
    }
  }

  float tiles_[8][kSquare];
};

// Tiles 0 to 3 hold the sums, 4 and 5 the rows, and 6 and 7 the columns.
template <class Tiles>
struct TileEngine {
  Tiles tiles;

  HWY_INLINE void multiply(const float* a, const float* b, Index pitch, Index /*rows*/, float* to) {
    tiles.template zero<0>();
    tiles.template zero<1>();
    tiles.template zero<2>();
    tiles.template zero<3>();
    for (Index at = 0; at < pitch; at += kSquare) {
      tiles.template load<4>(a + at, kLine);
      tiles.template load<6>(b + at, kLine);
      tiles.template add_product<0, 4, 6>();
      tiles.template load<7>(b + pitch + at, kLine);
      tiles.template add_product<1, 4, 7>();
      tiles.template load<5>(a + pitch + at, kLine);
      tiles.template add_product<2, 5, 6>();
      tiles.template add_product<3, 5, 7>();
    }
    tiles.template store<0>(to, kBlock);
    tiles.template store<1>(to + kLine, kBlock);
    tiles.template store<2>(to + kLine * kBlock, kBlock);
    tiles.template store<3>(to + kLine * kBlock + kLine, kBlock);
  }
};

HWY_NOINLINE void store_block(const Product& request, const float* scale, Index row, Index column,
                              const float* sums) {
  constexpr Index kRows = 4;
  const Product product = request;  // which no store can alias
  for (Index top = 0; top < kBlock; top += kRows) {
    for (Index left = 0; left < kBlock; left += kWidth) {
      const float* first = sums + top * kBlock + left;
      store_sums<kRows>(product, scale, row + top, column + left, splat(1),
                        [&](Index i) LOCKSTEP_INLINED { return Whole{}.load(first + i * kBlock); });
    }
  }
}

// The same rows in the next strip, which the processor's own prefetcher cannot foresee.
HWY_INLINE void fetch_targets(const Product& product, Index row, Index column) {
  const float* first = product.ending.residual != nullptr ? product.ending.residual : product.c;
  for (Index i = row; i < std::min(row + kBlock, product.rows); ++i) {
    __builtin_prefetch(first + product.c_rows[i] + column + kBlock, 0, 2);
    __builtin_prefetch(first + product.c_rows[i] + column + kBlock + kLine, 0, 2);
  }
}

template <class Engine>
void multiply_packed(const Product& product, const float* scale) {
  const Index pitch = group_size(product.depth);
  const Index bands = ceil_div(product.rows, kBlock);
  Prefetcher first(product.ahead[0], bands * ceil_div(product.columns, kBlock));
  Prefetcher second(product.ahead[1], bands * ceil_div(product.columns, kBlock));
  Engine engine;
  alignas(64) float sums[kBlock * kBlock];
  for (Index column = 0; column < product.columns; column += kBlock) {
    const float* strip = product.b + column / kLine * pitch;
    Prefetcher next_strip({strip + 2 * pitch, 2 * pitch}, bands);
    for (Index row = 0; row < product.rows; row += kBlock) {
      first.burst();
      second.burst();
      next_strip.burst();
      fetch_targets(product, row, column);
      engine.multiply(product.a + row / kLine * pitch, strip, pitch,
                      std::min(kBlock, product.rows - row), sums);
      store_block(product, scale, row, column, sums);
    }
  }
}

// The costs are estimates from the instructions' published rates, against AVX-512 in f32.
template <class Engine, int kSpeed>
constexpr Multiplier kMultiplier{.packed_size = packed_size,
                                 .pack_left = pack<Factor::Runs::along_depths>,
                                 .pack_right = pack<Factor::Runs::across_lines>,
                                 .multiply = multiply_packed<Engine>,
                                 .rounds_factors = true,
                                 .tile_rows = kBlock,
                                 .tile_columns = kBlock,
                                 .slab_depth = 384,
                                 .product_cost = 1.1 / kSpeed,
                                 .packing_cost = 12,
                                 .storing_cost = 8};

const Multiplier* with_vectors([[maybe_unused]] bool native) {
#if HWY_TARGET == HWY_AVX3
  if (native) return &kMultiplier<VectorEngine<NativeDot>, 2>;
#endif
  return &kMultiplier<VectorEngine<EmulatedDot>, 2>;
}

const Multiplier* with_tiles([[maybe_unused]] bool native) {
#if HWY_TARGET == HWY_AVX3
  if (native) return &kMultiplier<TileEngine<NativeTiles>, 8>;
#endif
  return &kMultiplier<TileEngine<EmulatedTiles>, 8>;
}

}  // namespace
}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::cpu {

HWY_EXPORT(with_vectors);
HWY_EXPORT(with_tiles);

const Multiplier* bf16_vector_multiplier(bool native) {
  return HWY_DYNAMIC_DISPATCH(with_vectors)(native);
}

const Multiplier* bf16_tile_multiplier(bool native) {
  return HWY_DYNAMIC_DISPATCH(with_tiles)(native);
}

}  // namespace lockstep::cpu
#endif
