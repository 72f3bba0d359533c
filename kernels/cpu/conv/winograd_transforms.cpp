#include "kernels/cpu/conv/winograd_transforms.h"

#include <array>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/conv/winograd_transforms.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/vector/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {
namespace {

// The polynomials are evaluated at 0, +-kA, +-kB and infinity. These cost about as much as the
// usual +-1 and +-2, are as exact in binary, and amplify rounding errors less.
constexpr float kA = 0.625F;
constexpr float kB = 1.5F;
constexpr float kAA = kA * kA;
constexpr float kBB = kB * kB;
// The denominators of the Lagrange polynomials.
constexpr float kAtZero = 1 / (kAA * kBB);
constexpr float kAtA = 1 / (2 * kAA * (kAA - kBB));
constexpr float kAtB = 1 / (2 * kBB * (kBB - kAA));

HWY_INLINE Floats plus(Floats base, float factor, Floats term) {
  return hn::MulAdd(splat(factor), term, base);
}
HWY_INLINE Floats minus(Floats base, float factor, Floats term) {
  return hn::NegMulAdd(splat(factor), term, base);
}
HWY_INLINE Floats times(float factor, Floats term) { return splat(factor) * term; }

struct InputRule {  // B^T
  static constexpr int kIn = 6, kOut = 6;
  static HWY_INLINE void apply(const Floats (&d)[6], Floats (&out)[6]) {
    const Floats even_a = minus(d[4], kBB, d[2]);
    const Floats odd_a = minus(d[3], kBB, d[1]);
    const Floats even_b = minus(d[4], kAA, d[2]);
    const Floats odd_b = minus(d[3], kAA, d[1]);
    out[0] = plus(minus(d[4], kAA + kBB, d[2]), kAA * kBB, d[0]);
    out[1] = plus(even_a, kA, odd_a);
    out[2] = minus(even_a, kA, odd_a);
    out[3] = plus(even_b, kB, odd_b);
    out[4] = minus(even_b, kB, odd_b);
    out[5] = plus(minus(d[5], kAA + kBB, d[3]), kAA * kBB, d[1]);
  }
};

struct OutputRule {  // A^T
  static constexpr int kIn = 6, kOut = 4;
  static HWY_INLINE void apply(const Floats (&m)[6], Floats (&out)[4]) {
    const Floats even_a = m[1] + m[2];
    const Floats odd_a = m[1] - m[2];
    const Floats even_b = m[3] + m[4];
    const Floats odd_b = m[3] - m[4];
    out[0] = m[0] + even_a + even_b;
    out[1] = plus(times(kA, odd_a), kB, odd_b);
    out[2] = plus(times(kAA, even_a), kBB, even_b);
    out[3] = plus(plus(m[5], kAA * kA, odd_a), kBB * kB, odd_b);
  }
};

struct OutputGradientRule {  // A
  static constexpr int kIn = 4, kOut = 6;
  static HWY_INLINE void apply(const Floats (&y)[4], Floats (&out)[6]) {
    const Floats even_a = plus(y[0], kAA, y[2]);
    const Floats odd_a = plus(y[1], kAA, y[3]);
    const Floats even_b = plus(y[0], kBB, y[2]);
    const Floats odd_b = plus(y[1], kBB, y[3]);
    out[0] = y[0];
    out[1] = plus(even_a, kA, odd_a);
    out[2] = minus(even_a, kA, odd_a);
    out[3] = plus(even_b, kB, odd_b);
    out[4] = minus(even_b, kB, odd_b);
    out[5] = y[3];
  }
};

struct FilterRule {  // G
  static constexpr int kIn = 3, kOut = 6;
  static HWY_INLINE void apply(const Floats (&g)[3], Floats (&out)[6]) {
    const Floats even_a = times(kAtA, plus(g[0], kAA, g[2]));
    const Floats even_b = times(kAtB, plus(g[0], kBB, g[2]));
    out[0] = times(kAtZero, g[0]);
    out[1] = plus(even_a, kAtA * kA, g[1]);
    out[2] = minus(even_a, kAtA * kA, g[1]);
    out[3] = plus(even_b, kAtB * kB, g[1]);
    out[4] = minus(even_b, kAtB * kB, g[1]);
    out[5] = g[2];
  }
};

struct FilterGradientRule {  // G^T
  static constexpr int kIn = 6, kOut = 3;
  static HWY_INLINE void apply(const Floats (&m)[6], Floats (&out)[3]) {
    const Floats even_a = times(kAtA, m[1] + m[2]);
    const Floats even_b = times(kAtB, m[3] + m[4]);
    out[0] = plus(even_a + even_b, kAtZero, m[0]);
    out[1] = plus(times(kAtA * kA, m[1] - m[2]), kAtB * kB, m[3] - m[4]);
    out[2] = plus(plus(m[5], kAA, even_a), kBB, even_b);
  }
};

// Applies a rule along the rows that `load(row, column)` gives, then down the columns, and hands
// the results to `store(row, column, value)`.
template <class Rule, class Load, class Store>
HWY_INLINE void apply_both_ways(const Load& load, const Store& store) {
  Floats rows[Rule::kIn][Rule::kOut];
#pragma GCC unroll 16
  for (int i = 0; i < Rule::kIn; ++i) {
    Floats row[Rule::kIn];
#pragma GCC unroll 16
    for (int j = 0; j < Rule::kIn; ++j) row[j] = load(i, j);
    Rule::apply(row, rows[i]);
  }
#pragma GCC unroll 16
  for (int j = 0; j < Rule::kOut; ++j) {
    Floats column[Rule::kIn];
#pragma GCC unroll 16
    for (int i = 0; i < Rule::kIn; ++i) column[i] = rows[i][j];
    Floats results[Rule::kOut];
    Rule::apply(column, results);
#pragma GCC unroll 16
    for (int i = 0; i < Rule::kOut; ++i) store(i, j, results[i]);
  }
}

// Steps through memory. Left to itself, GCC keeps all 36 addresses of a tile on the stack.
HWY_INLINE float* advance(float*& cursor, Index step) {
  float* const current = cursor;
  cursor += step;
  asm("" : "+r"(cursor));
  return current;
}

// Points are stored column by column, so they are loaded transposed; `store` is told their true
// place.
template <class Rule, class Store>
HWY_INLINE void from_planes(float* cursor, Index plane_pitch, const Store& store) {
  apply_both_ways<Rule>(
      [&](int, int) LOCKSTEP_INLINED { return Whole{}.load(advance(cursor, plane_pitch)); },
      [&](int column, int row, Floats value) LOCKSTEP_INLINED { store(row, column, value); });
}

template <class Rule, class Load>
HWY_INLINE void to_planes(float* cursor, Index plane_pitch, const Load& load) {
  apply_both_ways<Rule>(load, [&](int, int, Floats value) LOCKSTEP_INLINED {
    Whole{}.store(value, advance(cursor, plane_pitch));
  });
}

// One bit for each of the `size` places from `first` on, set if it lies in [0, extent).
HWY_INLINE unsigned places_inside(Index first, int size, Index extent) {
  const Index end = std::clamp<Index>(extent - first, 0, size);
  return ((1U << end) - 1) & (~0U << std::max<Index>(-first, 0));
}

// Calls `body(pixels, points, part, inside)` for each vector of each tile of kSize x kSize pixels.
// `inside(row, column)` says whether a pixel exists.
template <int kSize, class Body>
HWY_INLINE void for_tiles(const TileTransform& request, const Body& body) {
  const auto [images, tiles, channels, planes, accumulate] = request;
  Index across = tiles.first % images.tiles_across;
  Index down = tiles.first / images.tiles_across % images.tiles_down;
  Index sample = tiles.first / images.tiles_across / images.tiles_down;
  for (Index tile = 0; tile < tiles.count; ++tile) {
    const Index top = down * kTileSize - images.pad_top;
    const Index left = across * kTileSize - images.pad_left;
    float* pixels = images.start +
                    ((sample * images.height + top) * images.width + left) * images.channels +
                    channels.first;
    float* points = planes.start + tile * planes.pitch;
    const unsigned rows = places_inside(top, kSize, images.height);
    const unsigned columns = places_inside(left, kSize, images.width);
    const bool interior = (rows & columns) == (1U << kSize) - 1;
    for_vectors(channels.count, [&](Index c, auto part) LOCKSTEP_INLINED {
      if (std::is_same_v<decltype(part), Whole> && interior) {
        body(pixels + c, points + c, part, [](int, int) { return true; });
      } else {
        body(pixels + c, points + c, part,
             [&](int i, int j) { return (rows >> i & 1) != 0 && (columns >> j & 1) != 0; });
      }
    });
    if (++across < images.tiles_across) continue;
    across = 0;
    if (++down < images.tiles_down) continue;
    down = 0;
    ++sample;
  }
}

template <class Rule>
HWY_INLINE void transform_tiles(const TileTransform& request) {
  const Index pixel_pitch = request.images.channels;
  const Index row_pitch = request.images.width * pixel_pitch;
  const Index plane_pitch = request.planes.plane_pitch;
  for_tiles<Rule::kIn>(request,
                       [&](float* pixels, float* points, auto part, auto inside) LOCKSTEP_INLINED {
                         float* row = nullptr;
                         to_planes<Rule>(points, plane_pitch, [&](int i, int j) LOCKSTEP_INLINED {
                           if (j == 0) row = advance(pixels, row_pitch);
                           return inside(i, j) ? part.load(row + j * pixel_pitch) : zeros();
                         });
                       });
}

void inputs_to_points(const TileTransform& request) { transform_tiles<InputRule>(request); }

void gradients_to_points(const TileTransform& request) {
  transform_tiles<OutputGradientRule>(request);
}

void points_to_outputs(const TileTransform& request) {
  const Index pixel_pitch = request.images.channels;
  const Index row_pitch = request.images.width * pixel_pitch;
  const Index plane_pitch = request.planes.plane_pitch;
  const bool accumulate = request.accumulate;
  for_tiles<kTileSize>(request, [&](float* pixels, float* points, auto part,
                                    auto inside) LOCKSTEP_INLINED {
    float* row = nullptr;
    from_planes<OutputRule>(points, plane_pitch, [&](int i, int j, Floats value) LOCKSTEP_INLINED {
      if (j == 0) row = advance(pixels, row_pitch);
      float* to = row + j * pixel_pitch;
      if (inside(i, j)) part.store(accumulate ? value + part.load(to) : value, to);
    });
  });
}

// Calls `body(taps, points, part)` for each vector of each row.
template <class Body>
HWY_INLINE void for_filters(const FilterTransform& request, const Body& body) {
  for (Index row = 0; row < request.rows; ++row) {
    float* taps = request.taps + row * request.row_pitch;
    float* points = request.planes.start + row * request.planes.pitch;
    for_vectors(request.columns,
                [&](Index c, auto part) LOCKSTEP_INLINED { body(taps + c, points + c, part); });
  }
}

void filters_to_points(const FilterTransform& request) {
  const Index tap_pitch = request.tap_pitch;
  const Index plane_pitch = request.planes.plane_pitch;
  for_filters(request, [&](float* taps, float* points, auto part) LOCKSTEP_INLINED {
    to_planes<FilterRule>(points, plane_pitch, [&](int, int) LOCKSTEP_INLINED {
      return part.load(advance(taps, tap_pitch));
    });
  });
}

void points_to_filters(const FilterTransform& request) {
  const Index tap_pitch = request.tap_pitch;
  const Index plane_pitch = request.planes.plane_pitch;
  const bool accumulate = request.accumulate;
  for_filters(request, [&](float* taps, float* points, auto part) LOCKSTEP_INLINED {
    from_planes<FilterGradientRule>(points, plane_pitch,
                                    [&](int, int, Floats value) LOCKSTEP_INLINED {
                                      float* to = advance(taps, tap_pitch);
                                      part.store(accumulate ? value + part.load(to) : value, to);
                                    });
  });
}

}  // namespace
}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::cpu {

LOCKSTEP_DISPATCH(void, transform_inputs, TileTransform, inputs_to_points)
LOCKSTEP_DISPATCH(void, transform_output_gradients, TileTransform, gradients_to_points)
LOCKSTEP_DISPATCH(void, restore_outputs, TileTransform, points_to_outputs)
LOCKSTEP_DISPATCH(void, transform_filters, FilterTransform, filters_to_points)
LOCKSTEP_DISPATCH(void, restore_filter_gradients, FilterTransform, points_to_filters)

}  // namespace lockstep::cpu
#endif
