// Ops on flat runs of values: conversion, ordered sums and the optimizer.
#include <array>
#include <bit>

#include "kernels/api/formulas/optimizer.h"
#include "kernels/base/format.h"
#include "kernels/base/half.h"
#include "kernels/cpu/plan.h"
#include "kernels/cpu/team.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/vector/arena.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/vector/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {
namespace {

// Highway's stand-ins for the f16 instructions neither round to even nor know infinity.
constexpr bool kHasF16 = HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_NEON;
constexpr hn::Rebind<hwy::float16_t, FloatTag> kHalves;

void widen_run(DType dtype, const std::uint16_t* from, float* to, Index count) {
  Index i = 0;
  if (dtype == DType::bf16) {
    for (; i < count; ++i) to[i] = std::bit_cast<float>(std::uint32_t{from[i]} << 16);
  }
  for (; kHasF16 && i + kWidth <= count; i += kWidth) {
    const auto halves = hn::LoadU(kHalves, reinterpret_cast<const hwy::float16_t*>(from + i));
    Whole{}.store(hn::PromoteTo(kFloats, halves), to + i);
  }
  for (; i < count; ++i) to[i] = widen(dtype, from[i]);
}

void narrow_run(DType dtype, const float* from, std::uint16_t* to, Index count) {
  Index i = 0;
  if (dtype == DType::bf16) {
    for (; i < count; ++i) {
      const auto bits = std::bit_cast<std::uint32_t>(from[i]);
      const std::uint32_t rounded = (bits + 0x7fff + ((bits >> 16) & 1)) >> 16;
      to[i] = std::isnan(from[i]) ? 0x7fc0 : rounded;
    }
  }
  for (; kHasF16 && i + kWidth <= count; i += kWidth) {
    hn::StoreU(hn::DemoteTo(kHalves, Whole{}.load(from + i)), kHalves,
               reinterpret_cast<hwy::float16_t*>(to + i));
  }
  for (; i < count; ++i) to[i] = narrow(dtype, from[i]);
}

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

void square_chunk(const ChunkSquares& op, Index index) {
  const Chunk chunk = op.chunks.data<Chunk>()[index];
  const float* values = op.values.data<float>() + chunk.offset;
  Floats total = zeros();
  for (Index first = 0; first < chunk.count; first += kPiece) {
    Floats squares = zeros();
    for_vectors(std::min(kPiece, chunk.count - first), [&](Index i, auto part) LOCKSTEP_INLINED {
      const Floats value = part.load(values + first + i);
      squares = hn::MulAdd(value, value, squares);
    });
    total += squares;
  }
  op.squares.data<float>()[index] = hn::GetLane(hn::SumOfLanes(kFloats, total));
}

template <OptimizerKind kKind>
void update_run(ElementUpdate update, const float* __restrict gradients, float* __restrict weights,
                float* __restrict first, float* __restrict second, Index count) {
  for (Index i = 0; i < count; ++i) {
    float unused = 0;
    update.apply<kKind>(gradients[i], weights[i], first[i],
                        has_second_slot(kKind) ? second[i] : unused);
  }
}

void update_chunk(const Update& op, Index index) {
  const UpdateState& state = *op.state.data<UpdateState>();
  if (state.skipped_in_a_row > 0) return;
  const Chunk chunk = op.chunks.data<Chunk>()[index];
  const ElementUpdate update(op.rule, state, *op.learning_rate.data<float>(),
                             op.parameters.data<ParameterRule>()[chunk.parameter].weight_decay,
                             op.trust ? op.trust.data<float>()[chunk.parameter] : 1);
  const auto run =
      with_optimizer_kind(op.rule.kind, []<OptimizerKind kKind>() { return &update_run<kKind>; });
  float* weights = op.weights.data<float>() + chunk.offset;
  run(update, op.gradients.data<float>() + chunk.offset, weights,
      op.first_slot.data<float>() + chunk.slot_offset,
      op.second_slot ? op.second_slot.data<float>() + chunk.slot_offset : nullptr, chunk.count);
  if (op.narrow_weights) {
    narrow_run(op.narrow_weights.dtype(), weights,
               op.narrow_weights.data<std::uint16_t>() + chunk.offset, chunk.count);
  }
}

template <class Request>
Task plan_chunks(const Request& op, void (*body)(const Request&, Index)) {
  return {.run = [=](std::byte*) {
    share_out(op.chunks.shape()[0], Chunk::kMaxCount / 2, [&](Range chunks) {
      for (Index chunk = chunks.first; chunk < chunks.end(); ++chunk) body(op, chunk);
    });
  }};
}

Task plan_convert(const Convert& op) {
  return plan_pieces(op, op.source.elements(), convert_piece);
}
Task plan_tree_sum(const TreeSum& op) { return plan_pieces(op, op.sum.elements(), tree_sum_piece); }
Task plan_squares(const ChunkSquares& op) { return plan_chunks(op, square_chunk); }
Task plan_update(const Update& op) { return plan_chunks(op, update_chunk); }

const char* target_name() { return hwy::TargetName(HWY_TARGET); }

}  // namespace
}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::cpu {

LOCKSTEP_DISPATCH(Task, plan, Convert, plan_convert)
LOCKSTEP_DISPATCH(Task, plan, TreeSum, plan_tree_sum)
LOCKSTEP_DISPATCH(Task, plan, ChunkSquares, plan_squares)
LOCKSTEP_DISPATCH(Task, plan, Update, plan_update)

HWY_EXPORT(target_name);
std::string highway_version() {
  return fmt::format("Highway {}.{}.{} ({})", HWY_MAJOR, HWY_MINOR, HWY_PATCH,
                     HWY_DYNAMIC_DISPATCH(target_name)());
}

}  // namespace lockstep::cpu
#endif
