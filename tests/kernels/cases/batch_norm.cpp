#include "kernels/base/format.h"
#include "tests/kernels/cases/cases.h"

namespace lockstep::test {
namespace {

void add_channel_sums(Cases& cases, const Shape& shape) {
  const std::string name = " " + shape.to_string();
  const Shape vector{shape.channels()};
  const Shape moments{3, shape.channels()};
  add_in_every_precision(cases, "moments" + name, [=](TensorMaker& make) -> Op {
    return Moments{make.normal(shape, 0.5, 2), make.blank_vector(moments)};
  });
  add_in_every_precision(cases, "moments far from zero" + name, [=](TensorMaker& make) -> Op {
    const double mean = make.precision() == DType::f32 ? 3000 : 100;
    return Moments{make.normal(shape, mean, 1), make.blank_vector(moments)};
  });
  add_in_every_precision(cases, "channel-sums alone" + name, [=](TensorMaker& make) -> Op {
    return ChannelSums{.dy = make.normal(shape), .sum = make.blank_vector(vector)};
  });
  for (const bool masked : {false, true}) {
    add_in_every_precision(cases, (masked ? "channel-sums masked" : "channel-sums") + name,
                           [=](TensorMaker& make) -> Op {
                             return ChannelSums{
                                 make.normal(shape),        masked ? make.mask(shape) : Tensor(),
                                 make.normal(shape, 100),   make.vector(vector, 99, 101),
                                 make.blank_vector(vector), make.blank_vector(vector)};
                           });
  }
}

// `counts` has one entry for each row of the group; zero stands for a rank without samples.
void add_group(Cases& cases, Index channels, const std::vector<double>& counts, Index own_row,
               double mean) {
  const Index rows = std::ssize(counts);
  const Shape vector{channels};
  const std::string name = fmt::format(" row {} of {}x{} around {}", own_row, rows, channels, mean);
  cases.push_back({"batch-norm-coefficients" + name, [=](TensorMaker& make) -> Op {
                     const Tensor moments =
                         filled(make.blank_vector({rows, 3, channels}), [&](Index i) {
                           const double count = counts[i / (3 * channels)];
                           const double chance = make.draw().uniform();
                           return count == 0 ? 0
                                             : std::array{count, mean + chance,
                                                          count * (0.5 + chance)}[i / channels % 3];
                         });
                     return BatchNormCoefficients{1e-3F,
                                                  own_row,
                                                  moments,
                                                  make.vector(vector),
                                                  make.vector(vector),
                                                  make.vector(vector),
                                                  make.blank_vector({4, channels}),
                                                  make.blank_vector(vector),
                                                  make.blank_vector(vector)};
                   }});
  cases.push_back({"batch-norm-gradients" + name, [=](TensorMaker& make) -> Op {
                     return BatchNormGradients{37,
                                               own_row,
                                               make.vector({rows, 2, channels}),
                                               make.vector({4, channels}, 0.1, 2 + mean),
                                               make.blank_vector({3, channels}),
                                               make.blank_vector(vector),
                                               make.blank_vector(vector)};
                   }});
}

}  // namespace

void add_batch_norm_cases(Cases& cases) {
  for (const Shape& shape : activation_shapes()) add_channel_sums(cases, shape);
  add_channel_sums(cases, {1, 5});
  add_channel_sums(cases, {777, 8});
  add_group(cases, 5, {12}, 0, 0);
  add_group(cases, 300, {3, 1, 0}, 1, 0);
  add_group(cases, 16, {0, 40, 7, 40}, 0, 1000);
  for (const Index channels : {3, 300}) {
    const Shape vector{channels};
    cases.push_back({"frozen-coefficients " + vector.to_string(), [=](TensorMaker& make) -> Op {
                       return FrozenCoefficients{1e-3F,
                                                 make.vector(vector),
                                                 make.vector(vector),
                                                 make.vector(vector),
                                                 with_values(make.vector(vector, 0, 3), {0}),
                                                 make.blank_vector({2, channels})};
                     }});
    for (const int skipped : {0, 1}) {
      cases.push_back({fmt::format("track-statistics {} skipped {}", channels, skipped),
                       [=](TensorMaker& make) -> Op {
                         // In the first channel, rounding has left less than no variance.
                         return TrackStatistics{
                             0.25F,
                             with_values(make.vector(vector), {2}),
                             with_values(make.vector(vector, 1, 50), {1.999}),
                             filled(make.blank_vector(vector), [](Index i) { return 2.0 + i; }),
                             make.records<UpdateState>({{.skipped_in_a_row = skipped}}),
                             make.vector(vector),
                             make.vector(vector, 0.5, 2)};
                       }});
    }
  }
}

void add_large_batch_norm_cases(Cases& cases) {
  add_channel_sums(cases, {9001, 3});
  for (const Index channels : {16, 40, 200, 312}) add_channel_sums(cases, {1031, channels});
}

}  // namespace lockstep::test
