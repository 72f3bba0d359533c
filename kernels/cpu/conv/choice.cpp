#include "kernels/cpu/conv/convolution.h"
#include "kernels/cpu/plan.h"

namespace lockstep::cpu {
namespace {

Task plan_convolution(const Convolution& op) { return plan_onednn(op); }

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
