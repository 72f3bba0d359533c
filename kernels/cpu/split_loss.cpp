#include "kernels/api/formulas/split_loss.h"

#include "kernels/cpu/plan.h"
#include "kernels/cpu/team.h"

namespace lockstep::cpu {
namespace {

struct OneLane {
  using Sum = double;
  static constexpr int kCount = 1;
  int first = 0;

  static auto sum(auto value) { return value; }
  static float max(float value) { return value; }
};

template <class Formula, class Request>
Task plan_rows(const Request& op, const Shape& shape) {
  return {.run = [op, shape](std::byte*) {
    const Formula formula(op);
    share_out(shape[0], shape[1], [&](Range rows) {
      for (Index row = rows.first; row < rows.end(); ++row) formula(row, OneLane());
    });
  }};
}

}  // namespace

Task plan(const SplitSoftmax& op) {
  return plan_rows<SplitSoftmaxFormula<float>>(op, op.logits.shape());
}

Task plan(const SplitCrossEntropy& op) {
  return plan_rows<SplitCrossEntropyFormula<float>>(op, op.logits.shape());
}

Task plan(const SettleResults& op) { return plan_rows<SettleResultsFormula>(op, {1, 1}); }

}  // namespace lockstep::cpu
