#include <algorithm>
#include <array>

#include "layers/graph/layer.h"
#include "layers/graph/net.h"
#include "layers/graph/pass.h"

namespace lockstep {
namespace {

// In the order of Activation::Kind. Files hold these names.
constexpr std::array<std::string_view, 13> kNames{
    "linear", "rectifier", "elu",      "hard-sigmoid", "hard-swish", "sigmoid",    "swish",
    "tanh",   "gelu",      "softplus", "softsign",     "mish",       "exponential"};

class Function : public LocalLayer {
 public:
  explicit Function(const Activation& function) : function_(function) {}
  std::string describe() const override {
    return std::string(kNames[static_cast<int>(function_.kind)]);
  }

 private:
  void forward(Pass& pass) const override {
    pass.emit(Activate{function_, pass.input(), pass.output()});
  }

  void backward(Pass& pass) const override {
    if (!pass.needs_gradient()) return;
    const Tensor dy = pass.output_gradient();
    pass.emit(ActivateBackward{function_, dy, pass.saved_input(), dy});
    pass.give_gradient(0, dy);
  }

  Activation function_;
};

}  // namespace

std::optional<Activation::Kind> activation_named(std::string_view name) {
  const auto found = std::ranges::find(kNames, name);
  if (found == kNames.end()) return std::nullopt;
  return static_cast<Activation::Kind>(found - kNames.begin());
}

Value Net::activation(const Value& x, const Activation& function) const {
  return add_node(
      {.name = "activation", .layer = std::make_shared<Function>(function), .inputs = {x}},
      x.shape);
}

}  // namespace lockstep
