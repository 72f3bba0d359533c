#include "layers/graph/layer.h"
#include "layers/graph/net.h"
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
    pass.emit(DenseBackwardWeights{as_matrix(pass.input()), dy, as_matrix(weights.gradient)});
    if (!pass.needs_gradient()) return;
    const Sink dx = pass.input_gradient();
    pass.emit(DenseBackwardData{dy, as_matrix(weights.compute), {as_matrix(dx), dx.accumulate}});
  }
};

}  // namespace

Value Net::dense(const std::string& name, const Value& x, const DenseOptions& options) const {
  const Index fan_in = x.shape.elements();
  const ParameterId weights = add_parameter({.name = name + ".weight",
                                             .role = Parameter::Role::dense_weights,
                                             .shape = x.shape.batched(options.outputs),
                                             .file_shape = {options.outputs, fan_in},
                                             .fan_in = fan_in});
  const Value y = add_node(
      {.name = name, .layer = std::make_shared<Dense>(), .inputs = {x}, .parameters = {weights}},
      {options.outputs});
  return options.bias ? bias(name, y, fan_in) : y;
}

}  // namespace lockstep
