#include "layers/graph/layer.h"
#include "layers/graph/layer_kind.h"
#include "layers/graph/pass.h"

namespace lockstep {
namespace {

// Keeps no mask: backward draws the same one again.
class Drop : public LocalLayer {
 public:
  explicit Drop(float rate) : rate_(rate) {}
  std::string describe() const override { return fmt::format("dropout {}", rate_); }

 private:
  void forward(Pass& pass) const override {
    if (pass.training()) {
      emit(pass, pass.input(), pass.output());
    } else {
      pass.set_output(pass.input());
    }
  }

  void backward(Pass& pass) const override {
    emit(pass, pass.output_gradient(), pass.output_gradient());
    pass.give_gradient(0, pass.output_gradient());
  }

  void emit(Pass& pass, const Tensor& x, const Tensor& y) const {
    pass.emit(Dropout{.rate = rate_,
                      .layer_key = static_cast<std::uint64_t>(pass.node().output.id),
                      .x = x,
                      .sample_keys = pass.sample_keys(),
                      .y = y});
  }

  float rate_;
};

Value build_dropout(const LayerRequest& request) {
  const float own_rate = request.reals("rate", 1)[0];
  if (own_rate < 0 || own_rate >= 1) reject("its rate is {}", own_rate);
  const Net& net = request.net;
  const Value& x = request.x();
  const float rate = net.dropout_rate(own_rate);
  if (rate == 0) return x;
  net.graph().has_dropout = true;
  return net.add_node({.name = "dropout", .layer = std::make_shared<Drop>(rate), .inputs = {x}},
                      x.shape);
}

const LayerKind kDropout{"dropout", build_dropout};

}  // namespace
}  // namespace lockstep
