#include "kernels/base/error.h"
#include "layers/graph/layer.h"
#include "layers/graph/net.h"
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

}  // namespace

Value Net::dropout(const Value& x, float rate) const {
  rate = dropout_.value_or(rate);
  if (rate == 0) return x;
  graph_->has_dropout = true;
  return add_node({.name = "dropout", .layer = std::make_shared<Drop>(rate), .inputs = {x}},
                  x.shape);
}

}  // namespace lockstep
