#include "layers/bias.h"
#include "layers/graph/layer.h"
#include "layers/graph/layer_kind.h"
#include "layers/graph/pass.h"

namespace lockstep {
namespace {

Tensor as_matrix(const Tensor& tensor) {
  return tensor.reshaped({tensor.shape()[0], tensor.elements() / tensor.shape()[0]});
}

// Flattens its input at no cost: the weights take the input's order, and files take PyTorch's.
class Dense : public LocalLayer {
 public:
  std::string describe() const override { return "dense"; }

 private:
  void forward(Pass& pass) const override {
    pass.emit(
        DenseForward{as_matrix(pass.input()), as_matrix(pass.parameter(0).compute), pass.output()});
  }

  void backward(Pass& pass) const override {
    const ParameterTensors& weights = pass.parameter(0);
    const Tensor& dy = pass.output_gradient();
    if (pass.learns(0))
      pass.emit(DenseBackwardWeights{as_matrix(pass.input()), dy, as_matrix(weights.gradient)});
    if (!pass.needs_gradient()) return;
    const Sink dx = pass.input_gradient();
    pass.emit(DenseBackwardData{dy, as_matrix(weights.compute), {as_matrix(dx), dx.accumulate}});
  }
};

Value build_dense(const LayerRequest& request) {
  const Value& x = request.x();
  const Index outputs = request.outputs();
  const Index fan_in = x.shape.elements();
  const ParameterId weights = request.parameter({.name = "weight",
                                                 .shape = x.shape.batched(outputs),
                                                 .file_shape = {outputs, fan_in},
                                                 .init = Initialiser::by_fan_in(fan_in),
                                                 .is_weight = true});
  const Value y = request.outer.add_node({.name = request.layer.name,
                                          .layer = std::make_shared<Dense>(),
                                          .inputs = {x},
                                          .parameters = {weights}},
                                         {outputs});
  return with_bias(request, y, fan_in);
}

const LayerKind kDense{"dense", build_dense};

}  // namespace
}  // namespace lockstep
