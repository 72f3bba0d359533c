#include <cmath>

#include "tests/kernels/cases/cases.h"

namespace lockstep::test {
namespace {

void add_affine(Cases& cases, const Shape& shape) {
  const std::string name = " " + shape.to_string();
  const Shape vector{shape.channels()};
  add_in_every_precision(cases, "affine with everything" + name, [=](TensorMaker& make) -> Op {
    return Affine{true,
                  make.normal(shape),
                  make.vector(vector),
                  make.vector(vector),
                  make.normal(shape),
                  make.blank(shape),
                  make.blank(DType::u8, mask_shape(shape))};
  });
  add_in_every_precision(cases, "affine relu in place" + name, [=](TensorMaker& make) -> Op {
    const Tensor x = with_values(make.normal(shape), {NAN, 0.0, -0.0, INFINITY, -INFINITY});
    return Affine{.relu = true, .x = x, .y = x, .mask = make.blank(DType::u8, mask_shape(shape))};
  });
  add_in_every_precision(cases, "affine bias" + name, [=](TensorMaker& make) -> Op {
    return Affine{.x = make.normal(shape), .shift = make.vector(vector), .y = make.blank(shape)};
  });
  add_in_every_precision(cases, "affine scale, add and relu" + name, [=](TensorMaker& make) -> Op {
    return Affine{.relu = true,
                  .x = make.normal(shape),
                  .scale = make.vector(vector),
                  .residual = make.normal(shape),
                  .y = make.blank(shape)};
  });
}

void add_affine_backward(Cases& cases, const Shape& shape) {
  const std::string name = " " + shape.to_string();
  const Shape slopes{3, shape.channels()};
  add_in_every_precision(
      cases, "affine-backward with everything" + name, [=](TensorMaker& make) -> Op {
        const Tensor dy = make.normal(shape);
        return AffineBackward{
            dy, make.mask(shape), make.normal(shape), make.vector(slopes), make.blank(shape), dy};
      });
  add_in_every_precision(
      cases, "affine-backward mask in place" + name, [=](TensorMaker& make) -> Op {
        const Tensor dy = with_values(make.normal(shape), {NAN, INFINITY, NAN, -INFINITY});
        return AffineBackward{
            .dy = dy, .mask = make.mask(shape), .dx = dy, .dresidual = make.blank(shape)};
      });
  add_in_every_precision(
      cases, "affine-backward slopes in place" + name, [=](TensorMaker& make) -> Op {
        const Tensor dy = make.normal(shape);
        return AffineBackward{
            .dy = dy, .x = make.normal(shape), .slopes = make.vector(slopes), .dx = dy};
      });
}

void add_shifts(Cases& cases, Index rows, Index sources, Index targets, Index shift) {
  for (const bool zero_rest : {false, true}) {
    for (const bool accumulate : {false, true}) {
      const std::string name = "shift-channels " + Shape{rows, sources, targets}.to_string() +
                               " by " + std::to_string(shift) + (zero_rest ? " zeroing" : "") +
                               (accumulate ? " accumulating" : "");
      add_in_every_precision(cases, name, [=](TensorMaker& make) -> Op {
        return ShiftChannels{shift,
                             zero_rest,
                             make.normal({rows, sources}),
                             {make.normal({rows, targets}), accumulate}};
      });
    }
  }
}

void add_dropout(Cases& cases, const Shape& shape, float rate, bool in_place,
                 bool whole_samples = false) {
  add_in_every_precision(cases, "dropout " + shape.to_string(), [=](TensorMaker& make) -> Op {
    const Tensor x = make.normal(shape);
    const Tensor keys = make.blank_vector({shape[0]}, DType::u64);
    for (Index i = 0; i < shape[0]; ++i) keys.data<std::uint64_t>()[i] = make.draw().bits;
    return Dropout{rate,         make.draw().bits, x, keys, in_place ? x : make.blank(shape),
                   whole_samples};
  });
}

void add_sums(Cases& cases, Index size) {
  for (const int target : {0, 1, 2}) {
    const std::string name =
        "add " + std::to_string(size) + " into operand " + std::to_string(target);
    add_in_every_precision(cases, name, [=](TensorMaker& make) -> Op {
      const std::array tensors{make.normal({size}), make.normal({size}), make.blank({size})};
      return Add{tensors[0], tensors[1], tensors[target]};
    });
  }
}

void add_conversions(Cases& cases, Index size) {
  // Ties both ways in both types, overflow, and f16's subnormals.
  const std::vector<double> corners{
      1 + 0x1p-11, 1 + 0x3p-11, 1 + 0x1p-8, 1 + 0x3p-8, 65504, 65519,    65520,     -1e30,
      0x1p-24,     0x1p-25,     0x3p-25,    -3e-6,      NAN,   INFINITY, -INFINITY, 0};
  for (const DType target : kPrecisions) {
    const std::string name =
        "convert " + std::to_string(size) + " to " + std::string(name_of(target)) + " from";
    add_in_every_precision(cases, name, [=](TensorMaker& make) -> Op {
      const Tensor source = with_values(make.normal({size}), corners);
      return Convert{with_values(source, corners, size - std::ssize(corners)),
                     make.blank(target, {size})};
    });
  }
}

void add_tree_sum(Cases& cases, const std::string& name, Index size,
                  const std::vector<TreeStep>& steps) {
  cases.push_back({"tree-sum " + name, [=](TensorMaker& make) -> Op {
                     return TreeSum{make.normal({std::ssize(steps), size}), make.records(steps),
                                    make.blank({size})};
                   }});
}

}  // namespace

void add_pointwise_cases(Cases& cases) {
  for (const Shape& shape : activation_shapes()) {
    add_affine(cases, shape);
    add_affine_backward(cases, shape);
  }
  add_shifts(cases, 6, 16, 48, 8);
  add_shifts(cases, 6, 48, 16, -24);
  add_shifts(cases, 5, 3, 8, 0);
  add_shifts(cases, 5, 21, 23, 5);
  add_shifts(cases, 5, 37, 35, -3);
  add_dropout(cases, {3, 2, 3, 7}, 0.25F, false);
  add_dropout(cases, {4, 128}, 0.5F, true);
  add_dropout(cases, {2, 5}, 0, false);
  add_dropout(cases, {9, 1, 3, 7}, 0.5F, false, true);
  for (const Shape& shape : {Shape{3, 24}, Shape{2, 1029}}) {
    add_in_every_precision(cases, "repeat " + shape.to_string(), [=](TensorMaker& make) -> Op {
      return Repeat{make.vector({shape[1]}), make.blank(shape)};
    });
  }
  for (const Index size : {1, 64, 1003}) add_sums(cases, size);
  for (const Index size : {37, 1024}) add_conversions(cases, size);
  for (const DType dtype : {DType::u8, DType::bf16, DType::f32, DType::u64}) {
    cases.push_back({"zero " + std::string(name_of(dtype)), [=](TensorMaker& make) -> Op {
                       return Zero{make.blank_vector({77}, dtype)};
                     }});
  }
  cases.push_back({"timestamp", [](TensorMaker& make) -> Op {
                     return Timestamp{make.blank_vector({1}, DType::u64)};
                   }});
  add_tree_sum(cases, "of one row", 9, {{0, 0}});
  add_tree_sum(cases, "balanced", 520, {{0, 0}, {1, 1}, {2, 0}, {3, 2}});
  add_tree_sum(cases, "ragged and shuffled", 301, {{4, 0}, {0, 0}, {2, 1}, {1, 0}, {3, 3}});
  std::vector<TreeStep> deepest(TreeSum::kMaxDepth);
  for (int row = 0; row < TreeSum::kMaxDepth; ++row) deepest[row].row = row;
  deepest.back().merges = TreeSum::kMaxDepth - 1;
  add_tree_sum(cases, "as deep as may be", 24, deepest);
}

void add_large_pointwise_cases(Cases& cases) {
  for (const Shape& shape : {Shape{1031, 20}, Shape{1031, 24}, Shape{101, 200}}) {
    add_affine(cases, shape);
    add_affine_backward(cases, shape);
  }
  add_shifts(cases, 701, 24, 32, 4);
  add_dropout(cases, {5, 4099}, 0.3F, false);
  add_sums(cases, 20011);
  add_conversions(cases, 20011);
  add_tree_sum(cases, "of long rows", 20011, {{0, 0}, {1, 1}, {2, 1}});
}

}  // namespace lockstep::test
