// Picks each convolution's algorithm. Winograd's saves multiplications but must move every value to
// and from its points, so it is taken where a count of both says that it pays.
#include "kernels/base/error.h"
#include "kernels/cpu/conv/convolution.h"
#include "kernels/cpu/conv/winograd_rules.h"
#include "kernels/cpu/multipliers/multiplier.h"

namespace lockstep::cpu {
namespace {

const AxisRule* rule_for(const Slide& slide, Pass pass) {
  if (slide.pad_before >= slide.size || slide.extent() > slide.size) return nullptr;
  if (slide.stride == 1) {
    for (const AxisRule* rule : {&kOneTap, &kThreeTaps, &kSevenTaps}) {
      if (rule->taps == slide.size) return rule;
    }
  }
  if (slide.stride != 2 || slide.size != 3) return nullptr;
  if (pass != Pass::backward_data) return &kStrideTwo;
  return slide.pad_before == 1 ? &kStrideTwoBackward : nullptr;
}

// Both sides count multiply-adds. Moving a value to or from a point costs about as much as eight,
// and twice that for the filters, whose points fill the caches.
bool pays(const TileRule& rule, const Convolution& op) {
  constexpr double kPointCost = 8;
  const Shape& outputs = (op.pass == Pass::backward_data ? op.x : op.y).shape();
  const double samples = op.deciding_samples();
  const double tiles = samples * outputs.depth() * ceil_div(outputs.height(), rule.down.outputs) *
                       ceil_div(outputs.width(), rule.across.outputs);
  const double sources = (op.pass == Pass::backward_data ? op.y : op.x).shape().channels();
  const double targets = outputs.channels();
  const double slices = op.window.slices.size;
  const double weights = slices * sources * targets;  // at each point
  // Frozen filters are moved only once.
  const double moved =
      rule.points() * tiles * (slices * std::max(sources, 16.0) + std::max(targets, 16.0)) +
      (op.finish ? 0 : 2 * rule.tap_points() * weights);
  const double fast = rule.points() * tiles * weights + kPointCost * moved;
  const double pixels = samples * op.y.shape().rows() / op.y.shape()[0];
  // A multiplier may help direct convolution alone, as bf16 does, which lacks Winograd's digits.
  const bool helps_both = op.multiplier == nullptr || op.multiplier->suits_planes;
  return fast <
         pixels * op.filter.elements() * (helps_both ? 1 : packed_cost(op, op.window.taps()));
}

bool fits_depthwise(const Convolution& op, int side) {
  const int stride = op.window.rows.stride;
  if (stride > (side == 7 || op.window.is_dilated() ? 1 : 2)) return false;
  const auto fits = [side, stride](const Slide& slide) {
    return slide.size == side && slide.stride == stride && slide.pad_before < slide.extent();
  };
  return !op.x.shape().has_depth() && op.groups == op.x.shape().channels() &&
         op.groups == op.y.shape().channels() && fits(op.window.rows) && fits(op.window.columns);
}

// oneDNN reads the whole of its sources at once.
Task plan_other(const Convolution& op) {
  const Task task = plan_onednn(op);
  return {task.workspace_bytes, [op, task](std::byte* workspace) {
            if (op.pass != Pass::backward_data) op.x.need_all();
            if (op.pass != Pass::forward) op.y.need_all();
            task.run(workspace);
          }};
}

Convolution describe(const ConvForward& op) {
  return {Pass::forward, op.window, op.groups, op.x, op.filter, op.y};
}

Convolution describe(const ConvBackwardData& op) {
  Convolution convolution{Pass::backward_data, op.window, op.groups,       op.dx,
                          op.filter,           op.dy,     op.dx.accumulate};
  convolution.ignores_batch = op.is_transposed_conv;
  return convolution;
}

Convolution describe(const ConvBackwardFilter& op) {
  return {Pass::backward_filter, op.window, op.groups, op.x, op.dfilter, op.dy};
}

// A dense layer is a 1x1 convolution over images of one pixel.
Convolution dense(Pass pass, const Tensor& x, const Tensor& weights, const Tensor& y,
                  bool accumulate = false) {
  const Index samples = x.shape()[0];
  const Index outputs = weights.shape()[0];
  const Index inputs = weights.elements() / outputs;
  return {.pass = pass,
          .x = x.reshaped({samples, 1, 1, inputs}),
          .filter = weights.reshaped({outputs, 1, 1, inputs}),
          .y = y.reshaped({samples, 1, 1, outputs}),
          .accumulate = accumulate};
}

Convolution describe(const DenseForward& op) {
  return dense(Pass::forward, op.x, op.weights, op.y);
}

Convolution describe(const DenseBackwardData& op) {
  return dense(Pass::backward_data, op.dx, op.weights, op.dy, op.dx.accumulate);
}

Convolution describe(const DenseBackwardWeights& op) {
  return dense(Pass::backward_filter, op.x, op.dweights, op.dy);
}

}  // namespace

Convolution convolution_of(const Op& op, const Multiplier* multiplier) {
  Convolution convolution = std::visit(
      [](const auto& request) -> Convolution {
        if constexpr (requires { request.finish; }) {
          Convolution fused = describe(request.product);
          fused.finish = request.finish;
          fused.ignores_batch = true;
          return fused;
        } else if constexpr (requires { describe(request); }) {
          return describe(request);
        } else {
          fail("the CPU has no kernel for {}", request.kName);
        }
      },
      op);
  convolution.multiplier = multiplier;
  return convolution;
}

// By the shape alone, so that every rank and every run adds in the same order.
Task plan_convolution(const Convolution& op) {
  if (op.groups > 1) {
    if ((fits_depthwise(op, 5) || fits_depthwise(op, 7)) && !op.window.is_dilated())
      return plan_wide_depthwise(op);
    return fits_depthwise(op, 3) ? plan_depthwise(op) : plan_other(op);
  }
  if (op.pass == Pass::backward_data && op.window.slices.stride > 1) return plan_direct(op);
  const AxisRule* down = rule_for(op.window.rows, op.pass);
  const AxisRule* across = rule_for(op.window.columns, op.pass);
  // At a stride of 2 the method saves too little to read four times the filters for each pass.
  if (op.finish && down == &kStrideTwo) return plan_direct(op);
  for (const TileRule& rule : kTileRules) {
    if (&rule.down == down && &rule.across == across && pays(rule, op))
      return plan_winograd(op, rule);
  }
  return plan_direct(op);
}

}  // namespace lockstep::cpu
