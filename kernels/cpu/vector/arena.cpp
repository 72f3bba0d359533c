// Ops on flat runs of values: conversion and ordered sums.
#include <array>

#include "kernels/base/format.h"
#include "kernels/cpu/plan.h"
#include "kernels/cpu/team.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/vector/arena.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/vector/halves-inl.h"
#include "kernels/cpu/vector/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {
namespace {

constexpr Index kPiece = 256;  // values that are worked on at a time, on the stack

void convert_piece(const Convert& op, Index first, Index count) {
  std::array<float, kPiece> wide;
  if (op.source.dtype() == DType::f32) {
    std::copy_n(op.source.data<float>() + first, count, wide.data());
  } else {
    widen_run(op.source.dtype(), op.source.data<std::uint16_t>() + first, wide.data(), count);
  }
  if (op.target.dtype() == DType::f32) {
    std::copy_n(wide.data(), count, op.target.data<float>() + first);
  } else {
    narrow_run(op.target.dtype(), wide.data(), op.target.data<std::uint16_t>() + first, count);
  }
}

void tree_sum_piece(const TreeSum& op, Index first, Index count) {
  std::array<std::array<float, kPiece>, TreeSum::kMaxDepth> sums;
  std::array<const float*, TreeSum::kMaxDepth> stack{};
  const Index row_size = op.sum.elements();
  int depth = 0;
  for (const TreeStep& step : std::span(op.steps.data<TreeStep>(), op.steps.shape()[0])) {
    stack[depth++] = op.rows.data<float>() + step.row * row_size + first;
    for (int merge = 0; merge < step.merges; ++merge) {
      const float* right = stack[--depth];
      const float* left = stack[depth - 1];
      float* sum = sums[depth - 1].data();
      for_vectors(count, [&](Index i, auto part) LOCKSTEP_INLINED {
        part.store(part.load(left + i) + part.load(right + i), sum + i);
      });
      stack[depth - 1] = sum;
    }
  }
  std::copy_n(stack[0], count, op.sum.data<float>() + first);
}

template <class Request>
Task plan_pieces(const Request& op, Index size, void (*body)(const Request&, Index, Index)) {
  return {.run = [=](std::byte*) {
    share_out(ceil_div(size, kPiece), kPiece, [&](Range pieces) {
      for (Index piece = pieces.first; piece < pieces.end(); ++piece) {
        body(op, piece * kPiece, std::min(kPiece, size - piece * kPiece));
      }
    });
  }};
}

Task plan_convert(const Convert& op) {
  return plan_pieces(op, op.source.elements(), convert_piece);
}
Task plan_tree_sum(const TreeSum& op) { return plan_pieces(op, op.sum.elements(), tree_sum_piece); }

const char* target_name() { return hwy::TargetName(HWY_TARGET); }

}  // namespace
}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::cpu {

LOCKSTEP_DISPATCH(Task, plan, Convert, plan_convert)
LOCKSTEP_DISPATCH(Task, plan, TreeSum, plan_tree_sum)

HWY_EXPORT(target_name);
std::string highway_version() {
  return fmt::format("Highway {}.{}.{} ({})", HWY_MAJOR, HWY_MINOR, HWY_PATCH,
                     HWY_DYNAMIC_DISPATCH(target_name)());
}

}  // namespace lockstep::cpu
#endif
