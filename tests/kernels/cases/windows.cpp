#include <cmath>

#include "kernels/base/format.h"
#include "tests/kernels/cases/cases.h"

namespace lockstep::test {
namespace {

Window square(int size, int stride = 1, int padding = 0, int dilation = 1) {
  const Slide slide{size, stride, padding, padding, dilation};
  return {slide, slide};
}

Window cube(int size, int stride = 1, int padding = 0) {
  const Slide slide = square(size, stride, padding).rows;
  return {slide, slide, slide};
}

Shape output_shape(const Shape& x, const Window& window, Index channels) {
  Shape y = x.with(x.rank() - 1, channels);
  for (int axis = 1; const Slide& slide : window.slides_for(x)) {
    y[axis] = slide.outputs(x[axis]);
    ++axis;
  }
  return y;
}

std::string describe(const Shape& x, const Window& window) {
  std::string text = x.to_string();
  for (const Slide& slide : window.slides_for(x)) {
    text += fmt::format(" (window {} stride {} padding {}+{} dilation {})", slide.size,
                        slide.stride, slide.pad_before, slide.pad_after, slide.dilation);
  }
  return text;
}

Sink make_sink(TensorMaker& make, const Shape& shape, bool accumulate) {
  return {accumulate ? make.normal(shape) : make.blank(shape), accumulate};
}

// Between them, the variants have each part of a Finish with and without the others.
constexpr std::array kFinishes{"alone", "scaled", "with a residual", "in place"};

Finish make_finish(TensorMaker& make, std::string_view variant, const Tensor& y) {
  const Shape channels{y.shape().channels()};
  if (variant == "alone") return {};
  if (variant == "scaled") return {true, make.vector(channels, -2, 2), make.vector(channels)};
  if (variant == "with a residual") return {.residual = make.normal(y.shape())};
  return {true, make.vector(channels, -2, 2), make.vector(channels), y, 1.5};
}

struct ConvShape {
  Shape x;
  Index filters;
  Window window;
  int groups = 1;
};

void add_conv(Cases& cases, const ConvShape& conv, DType precision) {
  const Shape y = output_shape(conv.x, conv.window, conv.filters);
  Shape filter =
      conv.x.with(0, conv.filters).with(conv.x.rank() - 1, conv.x.channels() / conv.groups);
  for (int axis = 1; const Slide& slide : conv.window.slides_for(conv.x))
    filter[axis++] = slide.size;
  const double deviation = std::sqrt(static_cast<double>(conv.filters) / filter.elements());
  const auto add = [&](const char* op, const std::function<Op(TensorMaker&)>& make) {
    cases.push_back({fmt::format("{} {} filters {} groups {} {}", op, describe(conv.x, conv.window),
                                 conv.filters, conv.groups, name_of(precision)),
                     make, precision});
  };
  add("conv", [=](TensorMaker& make) -> Op {
    return ConvForward{conv.window, conv.groups, make.normal(conv.x, 0.5),
                       make.normal(filter, 0, deviation), make.blank(y)};
  });
  for (const std::string variant : kFinishes) {
    // The reference takes long over large shapes, so they get the one that has every part.
    if (variant != "in place" && (conv.x.elements() > 1000 || precision != DType::f32)) continue;
    add(("fused-conv " + variant).c_str(), [=](TensorMaker& make) -> Op {
      const Tensor target = make.normal(y);
      return FusedConv{{conv.window, conv.groups, make.normal(conv.x, 0.5),
                        make.normal(filter, 0, deviation), target},
                       make_finish(make, variant, target)};
    });
  }
  for (const bool accumulate : {false, true}) {
    add(accumulate ? "conv-backward-data accumulating" : "conv-backward-data",
        [=](TensorMaker& make) -> Op {
          return ConvBackwardData{conv.window, conv.groups, make.normal(y),
                                  make.normal(filter, 0, deviation),
                                  make_sink(make, conv.x, accumulate)};
        });
  }
  add("conv-backward-filter", [=](TensorMaker& make) -> Op {
    return ConvBackwardFilter{conv.window, conv.groups, make.normal(conv.x, 0.5), make.normal(y),
                              make.blank(DType::f32, filter)};
  });
}

void add_dense(Cases& cases, Index samples, Index inputs, Index outputs) {
  const std::string name = fmt::format(" {}x{} to {}", samples, inputs, outputs);
  const Shape x{samples, inputs};
  const Shape y{samples, outputs};
  const Shape weights{outputs, inputs};
  add_in_every_precision(cases, "dense" + name, [=](TensorMaker& make) -> Op {
    return DenseForward{make.normal(x), make.normal(weights), make.blank(y)};
  });
  for (const std::string variant : kFinishes) {
    add_in_every_precision(cases, fmt::format("fused-dense {}{}", variant, name),
                           [=](TensorMaker& make) -> Op {
                             const Tensor target = make.normal(y);
                             return FusedDense{{make.normal(x), make.normal(weights), target},
                                               make_finish(make, variant, target)};
                           });
  }
  for (const bool accumulate : {false, true}) {
    add_in_every_precision(cases,
                           "dense-backward-data" + name + (accumulate ? " accumulating" : ""),
                           [=](TensorMaker& make) -> Op {
                             return DenseBackwardData{make.normal(y), make.normal(weights),
                                                      make_sink(make, x, accumulate)};
                           });
  }
  add_in_every_precision(cases, "dense-backward-weights" + name, [=](TensorMaker& make) -> Op {
    return DenseBackwardWeights{make.normal(x), make.normal(y), make.blank(DType::f32, weights)};
  });
}

// Few distinct values, all negative so that padding would win, with some NaN and infinities.
Tensor tied_values(TensorMaker& make, const Shape& shape) {
  const Random random = make.draw();
  return filled(make.blank(shape), [&](Index i) -> double {
    const Index pick = random.at(i).below(64);
    if (pick == 0) return NAN;
    return pick < 24 ? -INFINITY : -1.0 - pick % 3;
  });
}

Tensor random_winners(TensorMaker& make, const Shape& x, const Window& window, const Shape& y) {
  const auto pick = [&](const Slide& slide, Index output, Index inputs) {
    while (true) {
      const Index place = make.draw().below(slide.size);
      const Index input = output * slide.stride - slide.pad_before + place;
      if (input >= 0 && input < inputs) return place;
    }
  };
  return filled(make.blank(DType::u8, y), [&](Index i) {
    const Index line = i / y.channels() / y.width();
    const Index slice = pick(window.slices, line / y.height() % y.depth(), x.depth());
    const Index row = slice * window.rows.size + pick(window.rows, line % y.height(), x.height());
    return static_cast<double>(row * window.columns.size +
                               pick(window.columns, i / y.channels() % y.width(), x.width()));
  });
}

void add_pools(Cases& cases, const Shape& x, const Window& window) {
  const Shape y = output_shape(x, window, x.channels());
  const std::string name = " " + describe(x, window);
  add_in_every_precision(cases, "max-pool" + name, [=](TensorMaker& make) -> Op {
    return MaxPool{window, make.normal(x), make.blank(y)};
  });
  add_in_every_precision(cases, "max-pool with ties" + name, [=](TensorMaker& make) -> Op {
    return MaxPool{window, tied_values(make, x), make.blank(y), make.blank(DType::u8, y)};
  });
  add_in_every_precision(cases, "average-pool" + name, [=](TensorMaker& make) -> Op {
    return AveragePool{window, make.normal(x), make.blank(y)};
  });
  for (const bool accumulate : {false, true}) {
    const std::string suffix = name + (accumulate ? " accumulating" : "");
    add_in_every_precision(cases, "max-pool-backward" + suffix, [=](TensorMaker& make) -> Op {
      return MaxPoolBackward{window, make.normal(y), random_winners(make, x, window, y),
                             make_sink(make, x, accumulate)};
    });
    add_in_every_precision(cases, "average-pool-backward" + suffix, [=](TensorMaker& make) -> Op {
      return AveragePoolBackward{window, make.normal(y), make_sink(make, x, accumulate)};
    });
  }
}

// Any window and channels, to find the corners that the chosen cases miss.
ConvShape random_conv(int seed) {
  std::uint64_t draws = 0;
  const auto between = [&](int low, int high) {
    return low + static_cast<int>(Random(7).at(seed).at(draws++).below(high - low + 1));
  };
  const auto slide = [&](int size, int stride) {
    return Slide{size, stride, between(0, size - 1), between(0, size - 1)};
  };
  const auto any_slide = [&] {
    const int size = between(1, 5);
    return slide(size, between(1, 3));
  };
  // The windows that have fast algorithms, with enough work for those to be chosen.
  const auto large = [&](const Slide& rows, const Slide& columns, int least_channels) {
    return ConvShape{
        {between(3, 4), between(10, 16), between(10, 16), least_channels + between(0, 20)},
        least_channels + between(0, 20),
        {rows, columns}};
  };
  const Shape x{between(1, 3), between(5, 13), between(5, 13), between(1, 40)};
  switch (seed % 12) {
    case 0:
    case 1:
      return large(slide(3, 1), slide(3, 1), 14);
    case 2:
      return {{4, between(29, 32), between(29, 32), between(60, 70)},
              between(60, 70),
              {{3, 2, 1, between(0, 1)}, {3, 2, 1, 1}}};
    case 3:
      return large({}, slide(seed % 24 < 12 ? 3 : 7, 1), 50);
    case 4:
      return large(slide(seed % 24 < 12 ? 3 : 7, 1), {}, 50);
    case 5:
      return {x, x[3], {slide(3, 1), slide(3, 1)}, static_cast<int>(x[3])};
    case 6:
      return {x, x[3], {any_slide(), any_slide()}, static_cast<int>(x[3])};
    default:
      return {x, between(1, 70), {any_slide(), any_slide()}};
  }
}

// Strides and dilations with and without a common factor, through each kernel. The later seeds give
// volumes.
ConvShape random_dilated_conv(int seed) {
  std::uint64_t draws = 0;
  const auto between = [&](int low, int high) {
    return low + static_cast<int>(Random(11).at(seed).at(draws++).below(high - low + 1));
  };
  const auto slide = [&] {
    Slide result{between(1, 4), between(1, 4), 0, 0, between(1, 4)};
    if (seed % 4 == 0) result = {.size = 3, .dilation = result.dilation};
    result.pad_before = between(0, result.extent() - 1);
    result.pad_after = between(0, result.extent() - 1);
    return result;
  };
  const Shape x{between(1, 3), between(13, 18), between(13, 18), between(1, 20)};
  if (seed >= 32) {
    const Shape volume{between(1, 2), 13, between(13, 14), 13, between(1, 4)};
    return {volume,
            volume.channels() * between(1, 3),
            {slide(), slide(), slide()},
            seed % 3 == 0 ? static_cast<int>(volume.channels()) : 1};
  }
  if (seed % 4 < 2) return {x, x[3], {slide(), slide()}, static_cast<int>(x[3])};
  return {x, between(1, 30), {slide(), slide()}};
}

// Volumes with enough work for Winograd's method, under any window along the depth. Most have
// channels that end within a vector.
ConvShape random_volume_conv(int seed) {
  std::uint64_t draws = 0;
  const auto between = [&](int low, int high) {
    return low + static_cast<int>(Random(13).at(seed).at(draws++).below(high - low + 1));
  };
  Slide slices{between(1, 4), seed % 4 == 0 ? 2 : 1, 0, 0, between(1, 2)};
  slices.pad_before = between(0, slices.extent() - 1);
  slices.pad_after = between(0, slices.extent() - 1);
  const Slide three{3, 1, between(0, 2), 1};
  return {{between(1, 2), slices.extent() + between(0, 2), between(7, 8), between(10, 12),
           between(12, 36)},
          between(24, 36),
          {three, three, slices}};
}

// Wide enough in all three passes for the CPU's multipliers, and ragged against their tiles.
void add_wide_cases(Cases& cases) {
  const std::vector<ConvShape> convs{
      {{3, 11, 9, 301}, 221, square(1)},
      {{2, 19, 18, 128}, 152, square(1, 2)},
      {{1, 12, 13, 96}, 96, {{2, 1, 2, 0, 2}, {2, 1, 0, 1}}},
      {{2, 15, 16, 128}, 222, {{3, 2, 1, 0}, {2, 2, 1, 1}}},
  };
  Cases wide;
  for (const ConvShape& conv : convs) {
    for (const DType precision : {DType::f32, DType::bf16}) add_conv(wide, conv, precision);
  }
  // By Winograd's method: with many tiles and with few, and along one axis.
  add_conv(wide, {{2, 11, 46, 250}, 190, {{}, {3, 1, 1, 1}}}, DType::f32);
  add_conv(wide, {{2, 11, 17, 256}, 224, {{}, {7, 1, 3, 3}}}, DType::f32);
  add_conv(wide, {{1, 5, 7, 256}, 236, square(3, 1, 1)}, DType::f32);
  add_dense(wide, 170, 140, 125);
  for (OpCase& entry : wide) {
    entry.name = "wide " + entry.name;
    if (entry.precision != DType::f16) cases.push_back(entry);
  }
}

}  // namespace

void add_window_cases(Cases& cases) {
  const Window same_for_stride_2{{3, 2, 0, 1}, {3, 2, 0, 1}};
  const std::vector<ConvShape> convs{
      {{2, 6, 5, 8}, 16, square(3, 1, 1)},
      {{1, 7, 6, 5}, 7, square(3)},
      {{2, 9, 8, 3}, 8, square(7, 2, 3)},
      {{2, 8, 8, 1}, 6, square(5, 1, 2)},
      {{2, 3, 4, 24}, 40, square(1)},
      {{2, 5, 6, 16}, 8, square(1, 2)},
      {{1, 6, 6, 8}, 16, same_for_stride_2},
      {{1, 4, 8, 8}, 8, {{1, 1, 0, 0}, {7, 1, 3, 3}}},
      {{1, 9, 5, 3}, 5, {{4, 3, 2, 1}, {2, 1, 0, 1}}},
      {{2, 5, 5, 12}, 18, square(3, 1, 1), 3},
      {{2, 5, 6, 24}, 24, square(3, 1, 1), 24},
      {{2, 5, 9, 11}, 11, square(7, 1, 3), 11},
      {{2, 6, 9, 19}, 19, square(5, 1, 2), 19},
      {{1, 7, 7, 5}, 5, same_for_stride_2, 5},
      {{2, 6, 11, 19}, 19, square(3, 2, 1), 19},
      {{1, 6, 9, 19}, 19, square(5, 2, 2), 19},
      {{1, 4, 4, 4}, 8, square(3, 1, 1), 4},
      {{3, 1, 1, 16}, 16, square(3, 1, 1)},
      {{1, 7, 7, 19}, 21, square(3, 1, 1)},
      {{2, 7, 6, 8}, 8, square(3, 1, 2, 2)},
      {{1, 5, 9, 8}, 16, square(3, 1, 6, 6)},
      {{1, 9, 10, 5}, 7, {{3, 2, 1, 2, 2}, {2, 2, 0, 1, 3}}},
      {{2, 6, 11, 8}, 8, square(3, 1, 2, 2), 8},
      {{1, 8, 7, 12}, 18, square(3, 1, 1, 3), 3},
      {{2, 4, 3, 5, 8}, 8, cube(3, 1, 1)},
      {{1, 5, 6, 4, 3}, 7, cube(2, 2)},
      {{2, 7, 4, 5, 5}, 6, {{3, 2, 1, 1}, {1, 1, 0, 0}, {3, 2, 1, 2, 2}}},
      {{1, 3, 4, 4, 8}, 8, cube(3, 1, 1), 8},
      // As in transposed convolutions, and in the heads of networks that segment.
      {{2, 6, 4, 8}, 16, square(2, 2)},
      {{1, 4, 2, 6, 8}, 16, cube(2, 2)},
      {{2, 7, 9, 5}, 6, {{3, 2, 1, 1}, {3, 3}}},
      {{1, 6, 8, 3}, 16, square(3, 2, 1)},
      {{2, 3, 2, 4, 16}, 2, cube(1)},
  };
  for (const ConvShape& conv : convs) {
    for (const DType precision : kPrecisions) add_conv(cases, conv, precision);
  }
  add_dense(cases, 1, 7, 3);
  add_dense(cases, 5, 67, 10);
  add_dense(cases, 8, 32, 72);
  add_pools(cases, {2, 5, 6, 8}, square(2, 2));
  add_pools(cases, {2, 7, 6, 19}, square(3, 2, 1));
  add_pools(cases, {1, 4, 5, 32}, square(3, 1, 1));
  add_pools(cases, {1, 6, 6, 3}, same_for_stride_2);
  add_pools(cases, {2, 9, 5, 1}, {{2, 3, 1, 0}, {4, 1, 1, 2}});
  add_pools(cases, {1, 16, 16, 5}, square(16));
  add_pools(cases, {2, 4, 4, 16}, square(1, 2));
  add_pools(cases, {2, 5, 4, 6, 8}, cube(2, 2));
  add_pools(cases, {2, 6, 5, 4, 19}, {{3, 2, 1, 1}, {2, 1, 0, 1}, {4, 3, 2, 1}});
}

void add_large_window_cases(Cases& cases) {
  const std::vector<ConvShape> convs{
      {{9, 32, 32, 16}, 16, square(3, 1, 1)},
      {{2, 33, 10, 35}, 35, {{7, 1, 1, 4}, {7, 1, 6, 0}}, 35},
      {{2, 33, 10, 35}, 35, {{5, 1, 1, 4}, {5, 1, 3, 0}}, 35},
      {{2, 63, 32, 35}, 35, {{5, 2, 1, 4}, {5, 2, 4, 0}}, 35},
      {{2, 20, 27, 35}, 35, {{3, 2, 2, 0}, {3, 2, 0, 2}}, 35},
      {{6, 14, 14, 32}, 48, square(3, 1, 1)},
      {{5, 13, 11, 67}, 83, square(3)},
      {{18, 4, 4, 272}, 160, square(3, 1, 1)},
      {{2, 7, 7, 144}, 272, square(3, 1, 1)},
      {{4, 32, 32, 3}, 16, square(3, 1, 1)},
      {{2, 45, 45, 3}, 64, square(7, 2, 3)},
      {{3, 14, 14, 32}, 64, square(5, 1, 2)},
      {{5, 16, 16, 32}, 64, square(3, 2, 1)},
      {{3, 17, 17, 48}, 40, {{7, 1, 3, 3}, {1, 1, 0, 0}}},
      {{2, 17, 17, 70}, 81, {{1, 1, 0, 0}, {7, 1, 3, 3}}},
      {{2, 13, 16, 96}, 64, {{7, 1, 1, 6}, {1, 1, 0, 0}}},
      {{6, 8, 8, 80}, 100, {{1, 1, 0, 0}, {3, 1, 1, 1}}},
      {{10, 11, 7, 96}, 80, {{3, 1, 0, 2}, {1, 1, 0, 0}}},
      {{10, 31, 32, 70}, 72, square(3, 2, 1)},
      {{4, 17, 17, 144}, 136, square(3, 2)},
      {{3, 15, 15, 300}, 136, square(1)},
      {{1, 5, 5, 1100}, 600, square(1)},
      {{1, 11, 10, 790}, 500, square(1)},
      {{3, 11, 12, 100}, 70, square(5, 2, 2)},
      {{3, 14, 14, 80}, 128, square(1, 2)},
      {{3, 19, 19, 88}, 88, square(3, 1, 1), 88},
      {{2, 14, 14, 128}, 128, square(3, 1, 1), 32},
      {{2, 5, 6, 7, 70}, 72, cube(3, 1, 1)},
      {{1, 10, 16, 16, 4}, 32, cube(3, 1, 1)},
      {{1, 10, 16, 16, 16}, 16, cube(3, 1, 1)},
      {{1, 3, 8, 8, 96}, 90, cube(3, 1, 1)},
      {{1, 3, 32, 32, 64}, 64, {{3, 2, 1, 1}, {3, 2, 1, 1}, {3, 1, 1, 1}}},
      {{2, 21, 23, 100}, 80, square(3, 1, 18, 18)},
  };
  for (const ConvShape& conv : convs) add_conv(cases, conv, DType::f32);
  for (int seed = 0; seed < 48; ++seed) add_conv(cases, random_conv(seed), DType::f32);
  for (int seed = 0; seed < 48; ++seed) add_conv(cases, random_dilated_conv(seed), DType::f32);
  for (int seed = 0; seed < 16; ++seed) add_conv(cases, random_volume_conv(seed), DType::f32);
  add_dense(cases, 33, 790, 130);
  add_wide_cases(cases);
  for (const Shape& sizes : {Shape{394, 144, 96}, Shape{400, 48, 96}}) {
    cases.push_back(
        {"dense-backward-weights over tokens " + sizes.to_string(), [=](TensorMaker& make) -> Op {
           return DenseBackwardWeights{make.normal({sizes[0], sizes[1]}),
                                       make.normal({sizes[0], sizes[2]}),
                                       make.blank({sizes[2], sizes[1]})};
         }});
  }
  add_pools(cases, {3, 17, 17, 40}, square(3, 2, 1));
  add_pools(cases, {2, 7, 5, 123}, square(3, 2, 1));
}

void add_resnet_cases(Cases& cases, DType precision) {
  const std::vector<ConvShape> convs{
      {{16, 14, 14, 256}, 256, square(3, 1, 1)}, {{16, 28, 28, 256}, 256, square(3, 2, 1)},
      {{16, 28, 28, 128}, 512, square(1)},       {{8, 56, 56, 256}, 64, square(1)},
      {{4, 28, 28, 512}, 1024, square(1, 2)},    {{1, 224, 224, 8}, 64, square(7, 2, 3)},
  };
  for (const ConvShape& conv : convs) add_conv(cases, conv, precision);
}

}  // namespace lockstep::test
