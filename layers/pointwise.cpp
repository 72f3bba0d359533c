#include "kernels/base/error.h"
#include "layers/graph/epilogue.h"
#include "layers/graph/layer.h"
#include "layers/graph/net.h"

namespace lockstep {
namespace {

// Bias, add and ReLU are one layer, so that any run of them fuses into one op.
class Pointwise : public LocalLayer {
 public:
  explicit Pointwise(bool has_bias) : has_bias_(has_bias) {}

  std::string describe() const override { return has_bias_ ? "bias" : ""; }
  bool takes_epilogue() const override { return true; }

 private:
  void forward(Pass& pass) const override {
    emit_affine(pass, {}, has_bias_ ? pass.parameter(0).master : Tensor());
  }

  void backward(Pass& pass) const override {
    if (has_bias_) {
      pass.emit(ChannelSums{.dy = pass.output_gradient(),
                            .mask = relu_mask(pass),
                            .sum = pass.parameter(0).gradient});
    }
    emit_affine_backward(pass, {});
  }

  bool has_bias_;
};

}  // namespace

Value Net::bias(const std::string& name, const Value& x, Index fan_in) const {
  const ParameterId shift = add_parameter({.name = name + ".bias",
                                           .role = Parameter::Role::bias,
                                           .shape = {x.channels()},
                                           .fan_in = fan_in});
  return add_node({.name = name,
                   .layer = std::make_shared<Pointwise>(true),
                   .inputs = {x},
                   .parameters = {shift}},
                  x.shape);
}

Value Net::add(const Value& a, const Value& b) const {
  if (a.shape != b.shape) {
    fail("{} cannot add {} to {}", full_name("add"), a.shape.to_string(), b.shape.to_string());
  }
  return add_node({.name = "add",
                   .layer = std::make_shared<Pointwise>(false),
                   .inputs = {a, b},
                   .epilogue = {.add = true}},
                  a.shape);
}

Value Net::relu(const Value& x) const {
  return add_node({.name = "relu",
                   .layer = std::make_shared<Pointwise>(false),
                   .inputs = {x},
                   .epilogue = {.relu = true}},
                  x.shape);
}

}  // namespace lockstep
