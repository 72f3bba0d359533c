#include "kernels/cpu/conv/convolution.h"
#include "kernels/cpu/plan.h"

namespace lockstep::cpu {
namespace {

bool is_plain_3x3(const Window& window) {
  const auto fits = [](const Slide& slide) {
    return slide.size == 3 && slide.stride == 1 && slide.pad_before <= 2 && slide.pad_after <= 2;
  };
  return fits(window.rows) && fits(window.columns);
}

// Whether the products that Winograd's method saves pay for its transforms.
bool suits_winograd(const Convolution& op) {
  const Shape& y = op.y.shape();
  const Index tiles = y[0] * ceil_div(y[1], 4) * ceil_div(y[2], 4);
  return is_plain_3x3(op.window) && op.x.shape()[3] >= 8 && y[3] >= 8 && tiles >= 4 &&
         y.rows() >= 6 * tiles;
}

// By the shape alone, so that every rank and every run adds in the same order.
Task plan_convolution(const Convolution& op) {
  if (op.groups > 1) {
    const bool depthwise = op.groups == op.x.shape()[3] && op.groups == op.y.shape()[3];
    return depthwise && is_plain_3x3(op.window) ? plan_depthwise(op) : plan_onednn(op);
  }
  if (op.pass == Pass::backward_filter) {
    return suits_winograd(op) ? plan_winograd_filter_gradient(op) : plan_direct_filter_gradient(op);
  }
  return suits_winograd(op) ? plan_winograd(op) : plan_direct(op);
}

// A dense layer is a 1x1 convolution over one row of pixels.
Task plan_dense(Pass pass, const Tensor& x, const Tensor& weights, const Tensor& y,
                bool accumulate = false) {
  const Index samples = x.shape()[0];
  const Index outputs = weights.shape()[0];
  const Index inputs = weights.elements() / outputs;
  return plan_convolution({.pass = pass,
                           .x = x.reshaped({1, 1, samples, inputs}),
                           .filter = weights.reshaped({outputs, 1, 1, inputs}),
                           .y = y.reshaped({1, 1, samples, outputs}),
                           .accumulate = accumulate});
}

}  // namespace

Task plan(const ConvForward& op) {
  return plan_convolution({Pass::forward, op.window, op.groups, op.x, op.filter, op.y});
}

Task plan(const ConvBackwardData& op) {
  return plan_convolution(
      {Pass::backward_data, op.window, op.groups, op.dx, op.filter, op.dy, op.dx.accumulate});
}

Task plan(const ConvBackwardFilter& op) {
  return plan_convolution({Pass::backward_filter, op.window, op.groups, op.x, op.dfilter, op.dy});
}

Task plan(const DenseForward& op) { return plan_dense(Pass::forward, op.x, op.weights, op.y); }

Task plan(const DenseBackwardData& op) {
  return plan_dense(Pass::backward_data, op.dx, op.weights, op.dy, op.dx.accumulate);
}

Task plan(const DenseBackwardWeights& op) {
  return plan_dense(Pass::backward_filter, op.x, op.dweights, op.dy);
}

}  // namespace lockstep::cpu
