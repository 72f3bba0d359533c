#include "kernels/api/op.h"

#include <algorithm>
#include <array>

#include "kernels/base/format.h"

namespace lockstep {
namespace {

Operand describe(const In& tensor) { return {tensor, true, false}; }
Operand describe(const Out& tensor) { return {tensor, false, true}; }
Operand describe(const InOut& tensor) { return {tensor, true, true}; }
Operand describe(const Sink& tensor) { return {tensor, tensor.accumulate, true}; }

template <class Request, class Visitor>
void visit_operands(Request& request, const Visitor& visitor) {
  std::apply([&](auto&... operand) { ((operand ? visitor(operand) : void()), ...); },
             request.operands());
}

template <class Visitor>
void visit_operands(Merged& merged, const Visitor& visitor) {
  const auto visit_outer = [&](auto& operand) {
    if (std::ranges::count(merged.inner, operand.block(), &Tensor::block) == 0) visitor(operand);
  };
  for (Merged::Part& part : merged.parts)
    std::visit([&](auto& request) { visit_operands(request, visit_outer); }, part);
  if (merged.gamma) visitor(merged.gamma);
  if (merged.beta) visitor(merged.beta);
}

template <class Visitor>
void for_each_operand(Op& op, const Visitor& visitor) {
  std::visit([&](auto& request) { visit_operands(request, visitor); }, op);
}

std::string name_of(const Merged& merged) {
  if (merged.kind == Merged::Kind::chain) {
    std::string names;
    for (const Merged::Part& part : merged.parts) {
      names += names.empty() ? "" : "+";
      names += std::visit([](const auto& request) { return request.kName; }, part);
    }
    return names;
  }
  constexpr std::array kNames{"statistics",
                              "slopes",
                              "affine-pair",
                              "pair-slopes",
                              "affine-pair-backward",
                              "affine-pool",
                              "pool-slopes",
                              "affine-pool-backward",
                              "conv-statistics",
                              "affine-conv-statistics",
                              "affine-backward-filter",
                              "backward-data-slopes",
                              "converts"};
  return kNames[static_cast<int>(merged.kind)];
}

}  // namespace

std::vector<Operand> operands_of(const Op& op) {
  Op copy = op;
  std::vector<Operand> operands;
  for_each_operand(copy, [&](const auto& operand) { operands.push_back(describe(operand)); });
  return operands;
}

std::vector<Tensor*> tensors_of(Op& op) {
  std::vector<Tensor*> tensors;
  for_each_operand(op, [&](Tensor& tensor) { tensors.push_back(&tensor); });
  return tensors;
}

std::string name_of(Exchange exchange, Scope scope) {
  constexpr std::array kExchanges{"all-reduce", "reduce-scatter", "all-gather",
                                  "all-to-all", "reduce",         "broadcast"};
  constexpr std::array kScopes{"world", "node", "cross"};
  return fmt::format("{} ({})", kExchanges[static_cast<int>(exchange)],
                     kScopes[static_cast<int>(scope)]);
}

std::string name_of(const Op& op) {
  if (const auto* collective = std::get_if<Collective>(&op)) {
    return name_of(collective->exchange, collective->scope);
  }
  if (const auto* merged = std::get_if<Merged>(&op)) return name_of(*merged);
  return std::visit([](const auto& request) { return request.kName; }, op);
}

}  // namespace lockstep
