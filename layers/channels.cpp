#include "kernels/base/error.h"
#include "layers/graph/layer.h"
#include "layers/graph/net.h"
#include "layers/graph/pass.h"

namespace lockstep {
namespace {

// Lays its inputs side by side along the channels, between two margins of zeros.
class Concatenate : public LocalLayer {
 public:
  explicit Concatenate(Index margin) : margin_(margin) {}
  std::string describe() const override { return margin_ == 0 ? "concatenate" : "pad-channels"; }

 private:
  void forward(Pass& pass) const override {
    Index first = margin_;
    for (int i = 0; i < std::ssize(pass.node().inputs); ++i) {
      pass.emit(ShiftChannels{.shift = first,
                              .zero_rest = margin_ > 0 && i == 0,
                              .source = pass.input(i),
                              .target = pass.output()});
      first += pass.input(i).shape().channels();
    }
  }

  void backward(Pass& pass) const override {
    Index first = margin_;
    for (int i = 0; i < std::ssize(pass.node().inputs); ++i) {
      pass.emit(ShiftChannels{
          .shift = -first, .source = pass.output_gradient(), .target = pass.input_gradient(i)});
      first += pass.input(i).shape().channels();
    }
  }

  Index margin_;
};

Value add_concatenate(const Net& net, const std::vector<Value>& parts, Index margin) {
  const Shape& first = parts.front().shape;
  const int axis = first.rank() - 1;
  Index channels = 2 * margin;
  for (const Value& part : parts) {
    if (part.shape != first.with(axis, part.channels())) {
      fail("{} cannot join {} to {}", net.full_name("join"), part.shape.to_string(),
           first.to_string());
    }
    channels += part.channels();
  }
  return net.add_node(
      {.name = "join", .layer = std::make_shared<Concatenate>(margin), .inputs = parts},
      first.with(axis, channels));
}

}  // namespace

Value Net::concatenate(const std::vector<Value>& parts) const {
  return add_concatenate(*this, parts, 0);
}

Value Net::pad_channels(const Value& x, Index each_side) const {
  return add_concatenate(*this, {x}, each_side);
}

}  // namespace lockstep
