#include "kernels/api/op.h"

#include <array>

#include "kernels/base/format.h"

namespace lockstep {
namespace {

Operand describe(const In& tensor) { return {tensor, true, false}; }
Operand describe(const Out& tensor) { return {tensor, false, true}; }
Operand describe(const InOut& tensor) { return {tensor, true, true}; }
Operand describe(const Sink& tensor) { return {tensor, tensor.accumulate, true}; }

template <class Visitor>
void for_each_operand(Op& op, Visitor visitor) {
  const auto visit_present = [&](auto&... operand) {
    ((operand ? visitor(operand) : void()), ...);
  };
  std::visit([&](auto& request) { std::apply(visit_present, request.operands()); }, op);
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
  return std::visit([](const auto& request) { return request.kName; }, op);
}

}  // namespace lockstep
