// Matrix products in bf16, with sums in f32. The tensors stay in f32, and a factor is rounded as it
// is packed, so no op pays for a pass of its own. Both AVX-512 BF16 and AMX multiply two depths at
// once from the halves of a 32-bit word. The order of the depths does not matter, so a word pairs
// two that lie a cache line apart, which suits factors that run either way.
#include <algorithm>
#include <cstdint>

#include "kernels/cpu/multipliers/amx.h"
#include "kernels/cpu/multipliers/multiplier.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/multipliers/bf16.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/multipliers/strips-inl.h"
#include "kernels/cpu/vector/transpose-inl.h"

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

// What the vectors do with words, by any processor's instructions.
struct Emulated {
  // Into the upper half, to the nearest even. A NaN would carry into its sign.
  static HWY_INLINE Floats rounded(Floats values) {
    const auto bits = hn::BitCast(kWords, values);
    const auto odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(kWords, 1));
    return hn::IfThenElse(hn::IsNaN(values), splat(__builtin_nanf("")),
                          hn::BitCast(kFloats, bits + odd + hn::Set(kWords, 0x7fff)));
  }

  static HWY_INLINE Floats words_of(Floats lower, Floats upper) {
    const auto low = hn::ShiftRight<16>(hn::BitCast(kWords, rounded(lower)));
    return hn::Or(hn::BitCast(kFloats, low), upper_half(rounded(upper)));
  }

  // Each lane of the sums gains the two products of its words' halves.
  static HWY_INLINE void add_products(Floats left, Floats right, Floats& sums) {
    sums = hn::MulAdd(upper_half(left), upper_half(right), sums);
    sums = hn::MulAdd(lower_half(left), lower_half(right), sums);
  }
};

#if HWY_TARGET == HWY_AVX3
// Highway 1.0 has no target with these instructions.
struct Native {
  static HWY_INLINE Floats words_of(Floats lower, Floats upper) {
    const auto interleaving =
        hn::Iota(kWords, 0) * hn::Set(kWords, 0x10001) + hn::Set(kWords, kLine << 16);
    __m512i halves;
    asm("vcvtne2ps2bf16 %1, %2, %0" : "=v"(halves) : "vm"(lower.raw), "v"(upper.raw));
    return {_mm512_castsi512_ps(_mm512_permutexvar_epi16(interleaving.raw, halves))};
  }

  static HWY_INLINE void add_products(Floats left, Floats right, Floats& sums) {
    __m512 sum = sums.raw;  // or GCC leaves the tile in memory
    asm volatile("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(left.raw), "v"(right.raw));
    sums.raw = sum;
  }
};
#endif

// `count` values from `start + offset`, and then zeros.
struct Run {
  const float* start;
  Index offset, count;

  HWY_INLINE Floats load(Index at) const {
    if (HWY_LIKELY(at + kWidth <= count)) return Whole{}.load(start + offset + at);
    return at < count ? Partial{count - at}.load(start + offset + at) : zeros();
  }
};

// As [line][pair] if the factor runs along its depths, and else as [pair][line].
template <class Words>
HWY_NOINLINE void pack_edge(const Factor& factor, Index line, Index depth, float* square) {
  const Index lines = std::ssize(factor.lines), depths = std::ssize(factor.depths);
  const bool along = factor.runs == Factor::Runs::along_depths;
  const auto run_at = [&](Index i, Index d) -> Run {
    if (i >= lines || d >= depths) return {factor.start, 0, 0};
    return {factor.start, factor.lines[i] + factor.depths[d], along ? depths - d : lines - i};
  };
  for (Index row = 0; row < kLine; ++row) {
    const Index i = along ? line + row : line, d = along ? depth : depth + row;
    const Run lower = run_at(i, d), upper = run_at(i, d + kLine);
    for (Index at = 0; at < kLine; at += kWidth)
      Whole{}.store(Words::words_of(lower.load(at), upper.load(at)), square + row * kLine + at);
  }
}

// For a square that lies wholly within the factor, and vectors as wide as a line.
template <class Words, bool kAlong, bool kTurns>
HWY_INLINE void pack_whole(const Factor& factor, Index line, Index depth, Index to_next,
                           float* to) {
  const Index *lines = &factor.lines[line], *depths = &factor.depths[depth];
  const float* lower = factor.start + (kAlong ? depths[0] : lines[0]);
  const float* upper = kAlong ? factor.start + depths[kLine] : lower;
  Square square;
#pragma GCC unroll 16
  for (Index i = 0; i < kWidth; ++i) {
    const float* first = lower + (kAlong ? lines[i] : depths[i]);
    const float* second = upper + (kAlong ? lines[i] : depths[kLine + i]);
    if (to_next != 0) {
      __builtin_prefetch(first + to_next, 0, 2);
      __builtin_prefetch(second + to_next, 0, 2);
    }
    square[i] = Words::words_of(Whole{}.load(first), Whole{}.load(second));
  }
  if constexpr (kTurns) transpose(square);
#pragma GCC unroll 16
  for (Index i = 0; i < kWidth; ++i) Whole{}.store(square[i], to + i * kLine);
}

// The squares go in the order that reads the source in runs.
template <class Words, bool kAlong, bool kTurns>
void pack_squares(const Factor& request, float* packed) {
  const Factor factor = request;  // which no store can alias
  const Index lines = std::ssize(factor.lines), depths = std::ssize(factor.depths);
  const Index together = kAlong ? kLine : round_up(lines, kBlock);
  for (Index first = 0; first < round_up(lines, kBlock); first += together) {
    for (Index depth = 0; depth < depths; depth += kSquareDepth) {
      // Weights come straight from memory, where images have been fetched during the last product.
      const Index to_next = !factor.holds_weights ? 0
                            : kAlong              ? distance_on(factor.lines, first, kLine)
                                                  : distance_on(factor.depths, depth, kSquareDepth);
      for (Index line = first; line < first + together; line += kLine) {
        float* square = packed + line / kLine * group_size(depths) + group_size(depth);
        if (kWidth == kLine && line + kLine <= lines && depth + kSquareDepth <= depths) {
          pack_whole<Words, kAlong, kTurns>(factor, line, depth, to_next, square);
          continue;
        }
        HWY_ALIGN float turned[kSquare];
        pack_edge<Words>(factor, line, depth, kTurns ? turned : square);
        if constexpr (kTurns) transpose_matrix({kLine, kLine, turned, kLine, square, kLine});
      }
    }
  }
}

template <class Words, bool kIsLeft>
void pack(const Factor& factor, float* packed) {
  if (factor.runs == Factor::Runs::along_depths)
    return pack_squares<Words, true, !kIsLeft>(factor, packed);
  pack_squares<Words, false, kIsLeft>(factor, packed);
}

// The last square may have fewer pairs.
Index pairs_in(Index depth) {
  return depth / kSquareDepth * kLine + std::min(depth % kSquareDepth, kLine);
}

template <class Words>
struct VectorTile {
  static constexpr Index kRows = kWidth == kLine ? 8 : 4;

  static Index pitch_for(Index depth) { return group_size(depth); }
  static const float* columns_at(const float* b, Index column, Index pitch) {
    return b + column / kLine * pitch + column % kLine;
  }
  static HWY_INLINE Floats unit_of(const float* /*columns*/) { return splat(1); }

  static HWY_INLINE void sum_tile(const Strip& strip, Index row, Floats (&sums)[kRows][2]) {
    const float* a = strip.product.a + row / kLine * strip.pitch + row % kLine * kLine;
    const float *first = strip.b[0], *second = strip.b[1];
    Prefetcher::Trickle fetch = strip.fetch();
#pragma GCC unroll 16
    for (auto& pair : sums) pair[0] = pair[1] = zeros();
    for (Index left = pairs_in(strip.product.depth); left > 0; left -= kLine, a += kSquare) {
      for (const float *at = a, *end = a + std::min(left, kLine); at != end;
           ++at, first += kLine, second += kLine) {
        fetch();
        const Floats right[2] = {Whole{}.load(first), Whole{}.load(second)};
#pragma GCC unroll 16
        for (Index i = 0; i < kRows; ++i) {
          const Floats value = splat(at[i * kLine]);
          Words::add_products(value, right[0], sums[i][0]);
          Words::add_products(value, right[1], sums[i][1]);
        }
      }
    }
  }
};

template <class Words>
void multiply_by_vectors(const Product& product, const float* scale) {
  for_strips<VectorTile<Words>>(product, scale, pairs_in(product.depth),
                                [](const Strip& strip)
                                    LOCKSTEP_INLINED { multiply_strip<VectorTile<Words>>(strip); });
}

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
        Emulated::add_products(splat(left[at / kLine * kLine + pair]),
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

  HWY_INLINE void multiply(const float* a, const float* b, Index pitch, float* to) {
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

template <class Tiles>
void multiply_by_tiles(const Product& product, const float* scale) {
  const Index pitch = group_size(product.depth);
  const Index bands = ceil_div(product.rows, kBlock);
  Prefetcher first(product.ahead[0], bands * ceil_div(product.columns, kBlock));
  Prefetcher second(product.ahead[1], bands * ceil_div(product.columns, kBlock));
  TileEngine<Tiles> engine;
  alignas(64) float sums[kBlock * kBlock];
  for (Index column = 0; column < product.columns; column += kBlock) {
    const float* strip = product.b + column / kLine * pitch;
    Prefetcher next_strip({strip + 2 * pitch, 2 * pitch}, bands);
    for (Index row = 0; row < product.rows; row += kBlock) {
      first.burst();
      second.burst();
      next_strip.burst();
      fetch_targets(product, row, column);
      engine.multiply(product.a + row / kLine * pitch, strip, pitch, sums);
      store_block(product, scale, row, column, sums);
    }
  }
}

// The costs are measured on Zen 5.
template <class Words>
constexpr Multiplier kByVectors{.packed_size = packed_size,
                                .pack_left = pack<Words, true>,
                                .pack_right = pack<Words, false>,
                                .multiply = multiply_by_vectors<Words>,
                                .rounds_factors = true,
                                .tile_rows = kLine,
                                .tile_columns = kBlock,
                                .slab_depth = 384,
                                .product_cost = 0.5,
                                .packing_cost = 10,
                                .storing_cost = 4};

// The costs are estimates from the instructions' published rates.
template <class Words, class Tiles>
constexpr Multiplier kByTiles{.packed_size = packed_size,
                              .pack_left = pack<Words, true>,
                              .pack_right = pack<Words, false>,
                              .multiply = multiply_by_tiles<Tiles>,
                              .rounds_factors = true,
                              .tile_rows = kBlock,
                              .tile_columns = kBlock,
                              .slab_depth = 384,
                              .product_cost = 0.14,
                              .packing_cost = 12,
                              .storing_cost = 8};

const Multiplier* with_vectors([[maybe_unused]] bool native) {
#if HWY_TARGET == HWY_AVX3
  if (native) return &kByVectors<Native>;
#endif
  return &kByVectors<Emulated>;
}

const Multiplier* with_tiles([[maybe_unused]] bool native) {
#if HWY_TARGET == HWY_AVX3
  if (native) return &kByTiles<Native, NativeTiles>;
#endif
  return &kByTiles<Emulated, EmulatedTiles>;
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
