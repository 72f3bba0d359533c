#include "kernels/api/chain.h"

#include <algorithm>

#include "kernels/api/merging.h"
#include "kernels/base/overlap.h"

namespace lockstep {
namespace {

// More would want more tensors fetched at once than the caches hold.
constexpr std::size_t kMostRowOps = 3;

template <class... Requests>
bool is_one_of(const Op& op) {
  return (std::holds_alternative<Requests>(op) || ...);
}

bool is_row_op(const Op& op) {
  return is_one_of<Affine, AffineBackward, Activate, ActivateBackward, Moments, ChannelSums>(op);
}

bool have_same_rows(const Tensor& a, const Tensor& b) {
  return a.dtype() == b.dtype() && a.shape().rows() == b.shape().rows() &&
         a.shape().channels() == b.shape().channels();
}

bool are_same_rows(const Tensor& a, const Tensor& b) {
  return a.block() == b.block() && a.offset() == b.offset() && have_same_rows(a, b);
}

// Whether the order of the two accesses matters.
bool clash(const Operand& a, const Operand& b) {
  return (a.written || b.written) && overlap(a.tensor, b.tensor);
}

std::optional<Chain> chain_of_parts(const std::vector<Op>& parts) {
  const auto product = std::ranges::find_if_not(parts, is_row_op);
  if (product == parts.end()) return std::nullopt;
  std::optional<Chain> chain = Chain::of(*product);
  for (auto part = product + 1; chain && part != parts.end(); ++part) {
    if (!chain->try_append(*part)) chain.reset();
  }
  for (auto part = product; chain && part != parts.begin();) {
    if (!chain->try_prepend(*--part)) chain.reset();
  }
  return chain;
}

}  // namespace

std::optional<Chain> Chain::of(const Op& op) {
  if (const auto* merged = std::get_if<Merged>(&op))
    return merged->kind == Merged::Kind::chain ? chain_of_parts(plain_ops_of(*merged, {}))
                                               : std::nullopt;
  const bool is_forward = is_one_of<ConvForward, DenseForward>(op);
  const bool is_backward = is_one_of<ConvBackwardData, DenseBackwardData>(op);
  if (!is_forward && !is_backward && !is_one_of<ConvBackwardFilter, DenseBackwardWeights>(op))
    return std::nullopt;
  const std::vector<Operand> operands = operands_of(op);
  const auto is_f32 = [](const Operand& operand) { return operand.tensor.dtype() == DType::f32; };
  if (!std::ranges::all_of(operands, is_f32)) return std::nullopt;
  const Tensor &first = operands[0].tensor, &last = operands[2].tensor;
  const Tensor& x = is_backward ? last : first;
  const Tensor& y = is_backward ? first : is_forward ? last : operands[1].tensor;
  // A dense layer's rows are its samples, however their values are shaped.
  const bool is_dense = is_one_of<DenseForward, DenseBackwardData, DenseBackwardWeights>(op);
  if (is_dense && (x.shape().rank() != 2 || y.shape().rank() != 2)) return std::nullopt;
  return Chain(op, x, y);
}

Chain::Chain(Op product, const Tensor& x, const Tensor& y)
    : product_(std::move(product)), tensors_{x, y}, parts_{product_} {}

Index Chain::weights() const {
  return operands_of(product_)[is_target(kX) || is_target(kY) ? 1 : 2].tensor.elements();
}

bool Chain::is_target(Side side) const {
  return side == kY ? is_one_of<ConvForward, DenseForward>(product_)
                    : is_one_of<ConvBackwardData, DenseBackwardData>(product_);
}

// The op must share a tensor with the side. It may share nothing else with any part, unless both
// only read it.
bool Chain::can_join(const Op& op, Side side) const {
  const Tensor& own = tensors_[side];
  if (!is_row_op(op) || row_ops_[side].size() == kMostRowOps || own.shape().rows() < kLeastRows)
    return false;
  const std::vector<Operand> operands = operands_of(op);
  if (!have_same_rows(operands.front().tensor, own)) return false;
  bool is_linked = false, is_safe = true;
  const auto compare = [&](const Operand& other, bool goes_in_step) {
    for (const Operand& operand : operands) {
      if (!clash(operand, other)) continue;
      is_linked = true;
      is_safe = is_safe && goes_in_step && are_same_rows(operand.tensor, other.tensor) &&
                other.tensor.shape().rows() == own.shape().rows();
    }
  };
  bool has_met_own = false;  // a product may read one tensor twice, and only one is the side's
  for (const Operand& other : operands_of(product_)) {
    const bool is_own = !has_met_own && are_same_rows(other.tensor, own);
    has_met_own = has_met_own || is_own;
    compare(other, is_own);
  }
  for (const Side each : {kX, kY}) {
    for (const Op& row_op : row_ops_[each]) {
      for (const Operand& other : operands_of(row_op)) compare(other, each == side);
    }
  }
  return is_linked && is_safe;
}

bool Chain::try_prepend(const Op& op) {
  for (const Side side : {kX, kY}) {
    if (is_target(side) || !can_join(op, side)) continue;
    row_ops_[side].insert(row_ops_[side].begin(), op);
    parts_.insert(parts_.begin(), op);
    return true;
  }
  return false;
}

bool Chain::try_append(const Op& op) {
  const Side side = is_target(kX) ? kX : kY;
  if (!is_target(side) || !can_join(op, side)) return false;
  row_ops_[side].push_back(op);
  parts_.push_back(op);
  return true;
}

std::vector<Tensor> Chain::tensors_beside(Side side) const {
  std::vector<Tensor> tensors{tensors_[side]};
  for (const Op& op : row_ops_[side]) {
    for (const Operand& operand : operands_of(op)) {
      const auto is_it = [&](const Tensor& known) { return are_same_rows(known, operand.tensor); };
      if (have_same_rows(operand.tensor, tensors_[side]) && std::ranges::none_of(tensors, is_it))
        tensors.push_back(operand.tensor);
    }
  }
  return tensors;
}

Merged Chain::merged() const {
  Merged merged{Merged::Kind::chain};
  const auto add = [&]<class Request>(const Request& request) {
    if constexpr (std::is_constructible_v<Merged::Part, Request>)
      merged.parts.emplace_back(request);
  };
  for (const Op& part : parts_) std::visit(add, part);
  return merged;
}

}  // namespace lockstep
