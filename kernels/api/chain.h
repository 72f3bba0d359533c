#pragma once

#include <array>
#include <optional>
#include <vector>

#include "kernels/api/op.h"

namespace lockstep {

// A convolution or dense layer in f32, with the row ops on either side of it: those that treat each
// row of a tensor by itself, or sum over rows. The product may have its inputs made a few rows
// before it reads them, and hand on rows as it finishes them. An op joins only if any such order
// gives the result of running the ops in turn.
class Chain {
 public:
  // The product's two large operands, by the names that they have in the forward pass.
  enum Side { kX, kY };
  // With fewer, a table of values for each channel could pass for rows.
  static constexpr Index kLeastRows = 8;

  // Nothing, unless the op is such a product or a merged chain.
  static std::optional<Chain> of(const Op& op);

  // For the op that comes before all parts, or after all. False if it cannot join.
  bool try_prepend(const Op& op);
  bool try_append(const Op& op);

  const Op& product() const { return product_; }
  const Tensor& tensor_at(Side side) const { return tensors_[side]; }
  Index weights() const;  // of the product
  bool is_target(Side side) const;
  const std::vector<Op>& row_ops(Side side) const { return row_ops_[side]; }
  // The side's tensor, and the others of its shape that its row ops touch, each once.
  std::vector<Tensor> tensors_beside(Side side) const;

  Merged merged() const;

 private:
  Chain(Op product, const Tensor& x, const Tensor& y);

  bool can_join(const Op& op, Side side) const;

  Op product_;
  std::array<Tensor, 2> tensors_;
  std::array<std::vector<Op>, 2> row_ops_;
  std::vector<Op> parts_;
};

}  // namespace lockstep
