// A tile goes to its points by a small matrix along its rows and another along its columns, for a
// vector of channels at once. The matrices are known to the compiler, so their zeros cost nothing.
#include "kernels/cpu/conv/winograd_transforms.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/conv/winograd_transforms.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/vector/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {
namespace {

constexpr int kMost = AxisRule::kMost;

// Which of a rule's matrices to use, with the number of values on its other side.
enum class Side { inputs, outputs, taps };

constexpr int size_of(const AxisRule& rule, Side side) {
  return side == Side::inputs ? rule.inputs : side == Side::outputs ? rule.outputs : rule.taps;
}

constexpr int points_of(const AxisRule& rule, Side side) {
  return side == Side::taps ? rule.tap_points : rule.points;
}

constexpr const AxisRule::Matrix& matrix_of(const AxisRule& rule, Side side) {
  return side == Side::inputs ? rule.b : side == Side::outputs ? rule.a : rule.g;
}

// One row or column of a matrix without its zeros. A factor of 1 comes first and saves a product.
struct Terms {
  int count = 0;
  int places[kMost] = {};
  float factors[kMost] = {};
};

constexpr Terms terms_of(const AxisRule::Matrix& matrix, int line, bool transposed) {
  Terms terms;
  for (const bool ones : {true, false}) {
    for (int k = 0; k < kMost; ++k) {
      const double factor = transposed ? matrix[k][line] : matrix[line][k];
      if (factor == 0 || (factor == 1) != ones) continue;
      terms.places[terms.count] = k;
      terms.factors[terms.count++] = static_cast<float>(factor);
    }
  }
  return terms;
}

template <const AxisRule& kRule, Side kSide, bool kTransposed, int kLine = 0>
HWY_INLINE void multiply_lines(const Floats* from, Floats* to) {
  static constexpr Terms kTerms = terms_of(matrix_of(kRule, kSide), kLine, kTransposed);
  Floats sum = splat(kTerms.factors[0]) * from[kTerms.places[0]];
#pragma GCC unroll 16
  for (int i = 1; i < kTerms.count; ++i) {
    const Floats term = from[kTerms.places[i]];
    sum = kTerms.factors[i] == 1 ? sum + term : hn::MulAdd(splat(kTerms.factors[i]), term, sum);
  }
  to[kLine] = sum;
  if constexpr (kLine + 1 < (kTransposed ? size_of(kRule, kSide) : points_of(kRule, kSide))) {
    multiply_lines<kRule, kSide, kTransposed, kLine + 1>(from, to);
  }
}

// Takes one line of values, from `load(index)` to `store(index, value)`, to its points or back.
template <const AxisRule& kRule, Side kSide, bool kBack, class Load, class Store>
HWY_INLINE void transform_line(const Load& load, const Store& store) {
  constexpr int kFrom = kBack ? points_of(kRule, kSide) : size_of(kRule, kSide);
  constexpr int kTo = kBack ? size_of(kRule, kSide) : points_of(kRule, kSide);
  const auto mix_pairs = [](Floats* points) LOCKSTEP_INLINED {
#pragma GCC unroll 16
    for (int i = 0; i < 2 * kRule.pairs; i += 2) {
      const Floats even = points[i];
      points[i] = even + points[i + 1];
      points[i + 1] = even - points[i + 1];
    }
  };
  Floats from[kFrom];
  Floats to[kTo];
#pragma GCC unroll 16
  for (int i = 0; i < kFrom; ++i) from[i] = load(i);
  if constexpr (kBack) mix_pairs(from);
  multiply_lines<kRule, kSide, kBack>(from, to);
  if constexpr (!kBack) mix_pairs(to);
#pragma GCC unroll 16
  for (int i = 0; i < kTo; ++i) store(i, to[i]);
}

// Steps through memory. Left to itself, GCC keeps all addresses of a tile on the stack.
HWY_INLINE float* advance(float*& cursor, Index step) {
  float* const current = cursor;
  cursor += step;
  asm("" : "+r"(cursor));
  return current;
}

// The values of one tile or filter, for one vector of channels. A bit of `rows` and of `columns`
// is set for those that exist; the rest read as zero.
struct Patch {
  float* start;
  Index row_pitch, column_pitch;
  unsigned rows = ~0U, columns = ~0U;
};

// Two ways to store what comes back from the points. `from(channel, part)` stores one vector.
struct Plain {
  bool accumulate;

  template <class Part>
  HWY_INLINE auto from(Index /*channel*/, Part part) const {
    return [part, accumulate = accumulate](Floats value, float* to)
               LOCKSTEP_INLINED { part.store(accumulate ? value + part.load(to) : value, to); };
  }
};

struct Finishing {
  Ending ending;
  const float* images;
  Index first_channel;

  template <class Part>
  HWY_INLINE auto from(Index channel, Part part) const {
    const Floats shift = ending.shift ? part.load(ending.shift + first_channel + channel) : zeros();
    const Floats threshold = relu_threshold(ending.relu), ceiling = splat(ending.ceiling);
    return [=, residual = ending.residual, images = images](Floats value, float* to)
               LOCKSTEP_INLINED {
                 if (residual != nullptr) value += part.load(residual + (to - images));
                 part.store(at_most(ceiling, zero_up_to(threshold, value + shift)), to);
               };
  }
};

template <const AxisRule& kDown, const AxisRule& kAcross, Side kSide>
struct Transform {
  static constexpr int kRows = size_of(kDown, kSide);
  static constexpr int kColumns = size_of(kAcross, kSide);
  static constexpr int kPointsAcross = points_of(kAcross, kSide);

  static constexpr int kStepDown = kSide == Side::inputs ? kDown.input_step : kDown.outputs;
  static constexpr int kStepAcross = kSide == Side::inputs ? kAcross.input_step : kAcross.outputs;

  // Unrolled where the registers can hold most of a tile.
  template <int kCount, class Body>
  static HWY_INLINE void for_lines(const Body& body) {
    if constexpr (points_of(kDown, kSide) * kPointsAcross <= 36 && kWidth > 1) {
#pragma GCC unroll 16
      for (int i = 0; i < kCount; ++i) body(i);
    } else {
#pragma GCC unroll 1
      for (int i = 0; i < kCount; ++i) body(i);
    }
  }

  // The planes go column by column.
  template <class Part>
  static HWY_INLINE void to_points(const Patch& patch, float* points, Index plane_pitch,
                                   Part part) {
    Floats halfway[kRows][kPointsAcross];
    for_lines<kRows>([&](int i) LOCKSTEP_INLINED {
      const float* row = patch.start + i * patch.row_pitch;
      const unsigned present = (patch.rows >> i & 1) != 0 ? patch.columns : 0;
      const auto keep = [&](int j, Floats value) LOCKSTEP_INLINED { halfway[i][j] = value; };
      transform_line<kAcross, kSide, false>(
          [&](int j) LOCKSTEP_INLINED {
            return HWY_LIKELY((present >> j & 1) != 0) ? part.load(row + j * patch.column_pitch)
                                                       : zeros();
          },
          keep);
    });
    for_lines<kPointsAcross>([&](int j) LOCKSTEP_INLINED {
      transform_line<kDown, kSide, false>([&](int i) LOCKSTEP_INLINED { return halfway[i][j]; },
                                          [&](int, Floats value) LOCKSTEP_INLINED {
                                            Whole{}.store(value, advance(points, plane_pitch));
                                          });
    });
  }

  template <class Store>
  static HWY_INLINE void from_points(const Patch& patch, float* points, Index plane_pitch,
                                     const Store& store) {
    Floats halfway[kRows][kPointsAcross];
    for_lines<kPointsAcross>([&](int j) LOCKSTEP_INLINED {
      transform_line<kDown, kSide, true>(
          [&](int) LOCKSTEP_INLINED { return Whole{}.load(advance(points, plane_pitch)); },
          [&](int i, Floats value) LOCKSTEP_INLINED { halfway[i][j] = value; });
    });
    for_lines<kRows>([&](int i) LOCKSTEP_INLINED {
      if ((patch.rows >> i & 1) == 0) return;
      float* row = patch.start + i * patch.row_pitch;
      transform_line<kAcross, kSide, true>([&](int j) LOCKSTEP_INLINED { return halfway[i][j]; },
                                           [&](int j, Floats value) LOCKSTEP_INLINED {
                                             if (HWY_UNLIKELY((patch.columns >> j & 1) == 0))
                                               return;
                                             store(value, row + j * patch.column_pitch);
                                           });
    });
  }

  // A patch's run of channels.
  template <bool kBack, class Storing>
  static HWY_INLINE void apply(Patch patch, Index channels, float* points, Index plane_pitch,
                               const Storing& storing) {
    for_vectors(channels, [&](Index c, auto part) LOCKSTEP_INLINED {
      if constexpr (kBack) {
        from_points(patch, points + c, plane_pitch, storing.from(c, part));
      } else {
        to_points(patch, points + c, plane_pitch, part);
      }
      patch.start += kWidth;
    });
  }
};

// One bit for each of the `size` places from `first` on, set if it lies in [0, extent).
HWY_INLINE unsigned places_inside(Index first, int size, Index extent) {
  const Index end = std::clamp<Index>(extent - first, 0, size);
  return ((1U << end) - 1) & (~0U << std::max<Index>(-first, 0));
}

template <class Method, bool kBack, class Storing>
HWY_NOINLINE void transform_tiles(const TileTransform& request, const Storing storing) {
  const auto [rule, images, tiles, channels, planes, accumulate, ending] = request;
  Index across = tiles.first % images.tiles_across;
  Index down = tiles.first / images.tiles_across % images.tiles_down;
  Index layer = tiles.first / images.tiles_across / images.tiles_down % images.layers;
  Index sample = tiles.first / images.tiles_across / images.tiles_down / images.layers;
  for (Index tile = 0; tile < tiles.count; ++tile) {
    const Index top = down * Method::kStepDown - images.pad_top;
    const Index left = across * Method::kStepAcross - images.pad_left;
    const Index slice = images.first_slice + layer * images.slice_step;
    const bool is_inside = slice >= 0 && slice < images.depth;
    const Index pixel =
        ((sample * images.depth + slice) * images.height + top) * images.width + left;
    const Patch patch{images.start + pixel * images.channels + channels.first,
                      images.width * images.channels, images.channels,
                      is_inside ? places_inside(top, Method::kRows, images.height) : 0,
                      places_inside(left, Method::kColumns, images.width)};
    Method::template apply<kBack>(patch, channels.count, planes.start + tile * planes.pitch,
                                  planes.plane_pitch, storing);
    if (++across < images.tiles_across) continue;
    across = 0;
    if (++down < images.tiles_down) continue;
    down = 0;
    if (++layer < images.layers) continue;
    layer = 0;
    ++sample;
  }
}

template <class Method, bool kBack>
void transform_all(const TileTransform& request) {
  if constexpr (kBack) {
    if (request.ending) {
      return transform_tiles<Method, kBack>(
          request, Finishing{request.ending, request.images.start, request.channels.first});
    }
  }
  transform_tiles<Method, kBack>(request, Plain{request.accumulate});
}

template <class Method, bool kBack>
void transform_all(const FilterTransform& request) {
  const auto [rule, taps, row_pitch, tap_pitch, rows, columns, planes, accumulate] = request;
  for (Index row = 0; row < rows; ++row) {
    Method::template apply<kBack>({taps + row * row_pitch, Method::kColumns * tap_pitch, tap_pitch},
                                  columns, planes.start + row * planes.pitch, planes.plane_pitch,
                                  Plain{accumulate});
  }
}

template <Side kSide, bool kBack, class Request, std::size_t kIndex = 0>
void with_rule(const Request& request) {
  if (request.rule == &kTileRules[kIndex]) {
    transform_all<Transform<kTileRules[kIndex].down, kTileRules[kIndex].across, kSide>, kBack>(
        request);
  } else if constexpr (kIndex + 1 < kTileRules.size()) {
    with_rule<kSide, kBack, Request, kIndex + 1>(request);
  }
}

void inputs_to_points(const TileTransform& request) { with_rule<Side::inputs, false>(request); }
void gradients_to_points(const TileTransform& request) { with_rule<Side::outputs, false>(request); }
void points_to_outputs(const TileTransform& request) { with_rule<Side::outputs, true>(request); }
void filters_to_points(const FilterTransform& request) { with_rule<Side::taps, false>(request); }
void points_to_filters(const FilterTransform& request) { with_rule<Side::taps, true>(request); }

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
