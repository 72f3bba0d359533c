#include "kernels/cpu/plan.h"

#include <chrono>
#include <cstring>
#include <numeric>

#include "kernels/api/formulas/batch_norm.h"
#include "kernels/api/formulas/optimizer.h"
#include "kernels/cpu/conv/convolution.h"

namespace lockstep::cpu {
namespace {

template <class Formula, class Request>
Task plan_formula(const Request& op) {
  return {.run = [op](std::byte*) {
    const Formula formula(op);
    for (Index index = 0; index < formula.size; ++index) formula(index);
  }};
}

// Plans an op whose kernel takes its operands as they are.
struct Planner {
  std::span<const mpi::Group> groups;
  const Multiplier* multiplier;

  Task operator()(const auto& op) const {
    if constexpr (requires { plan(op); }) {
      return plan(op);
    } else {
      return plan_convolution(convolution_of(op, multiplier));
    }
  }
  Task operator()(const BatchNormCoefficients& op) const {
    return plan_formula<BatchNormCoefficientsFormula>(op);
  }
  Task operator()(const BatchNormGradients& op) const {
    return plan_formula<BatchNormGradientsFormula>(op);
  }
  Task operator()(const FrozenCoefficients& op) const {
    return plan_formula<FrozenCoefficientsFormula>(op);
  }
  Task operator()(const TrackStatistics& op) const {
    return plan_formula<TrackStatisticsFormula>(op);
  }
  Task operator()(const TrustRatios& op) const { return plan_formula<TrustRatiosFormula>(op); }

  Task operator()(const Zero& op) const {
    return {.run = [op](std::byte*) { std::memset(op.target.data(), 0, op.target.bytes()); }};
  }

  Task operator()(const Timestamp& op) const {
    return {.run = [op](std::byte*) {
      const std::chrono::nanoseconds now = std::chrono::steady_clock::now().time_since_epoch();
      *op.time.data<std::uint64_t>() = now.count();
    }};
  }

  Task operator()(const DecideUpdate& op) const {
    return {.run = [op](std::byte*) {
      const float* squares = op.gradient_squares.data<float>();
      const double sum = std::accumulate(squares, squares + op.gradient_squares.elements(), 0.0);
      decide_update(*op.state.data<UpdateState>(), sum, op.rule, op.clip_norm, op.dynamic_scale);
    }};
  }

  Task operator()(const Collective& op) const {
    const mpi::Group& group = groups[static_cast<int>(op.scope)];
    return {group.scratch_bytes(op), [op, &group](std::byte* scratch) {
              group.run(op, op.source.data(), op.target.data(), scratch);
            }};
  }
};

bool is_narrow(const Tensor& tensor) {
  return tensor.dtype() == DType::f16 || tensor.dtype() == DType::bf16;
}

// Weights that are widened when they are packed, and so not at each launch.
const Tensor* frozen_weights(const Op& op) {
  if (const auto* conv = std::get_if<FusedConv>(&op)) return &conv->product.filter;
  if (const auto* dense = std::get_if<FusedDense>(&op)) return &dense->product.weights;
  return nullptr;
}

// 16 bits are only a storage format here: the f32 kernel works on copies in the workspace.
Task plan_widened(Op op, const Planner& planner) {
  const std::vector<Operand> operands = operands_of(op);
  const std::vector<Tensor*> tensors = tensors_of(op);
  const bool writes_part = std::holds_alternative<ShiftChannels>(op);
  WorkspaceLayout layout;
  std::vector<std::pair<Tensor, Slot<std::byte>>> copies;
  std::vector<Task> before;
  std::vector<Task> after;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    const auto& [tensor, read, written] = operands[i];
    if (!is_narrow(tensor) || tensors[i] == frozen_weights(op)) continue;
    const Tensor wide(DType::f32, tensor.shape());
    *tensors[i] = wide;
    copies.emplace_back(wide, layout.add<std::byte>(wide.bytes()));
    if (read || writes_part) before.push_back(plan(Convert{tensor, wide}));
    if (written) after.push_back(plan(Convert{wide, tensor}));
  }
  Task inner = std::visit(planner, op);
  if (copies.empty()) return inner;
  const auto rest = layout.add<std::byte>(inner.workspace_bytes);
  return {layout.bytes(), [=](std::byte* workspace) {
            for (const auto& [wide, slot] : copies) lend_memory(wide, slot.in(workspace));
            for (const Task& widen : before) widen.run(nullptr);
            inner.run(rest.in(workspace));
            for (const Task& narrow : after) narrow.run(nullptr);
          }};
}

}  // namespace

Task plan_op(const Op& op, std::span<const mpi::Group> groups, Products products) {
  if (const auto* merged = std::get_if<Merged>(&op)) return plan_merged(*merged, products);
  const Planner planner{groups, multiplier_for(products)};
  const bool takes_any_precision =
      std::holds_alternative<Convert>(op) || std::holds_alternative<Update>(op) ||
      std::holds_alternative<Zero>(op) || std::holds_alternative<Collective>(op);
  return takes_any_precision ? std::visit(planner, op) : plan_widened(op, planner);
}

}  // namespace lockstep::cpu
