#include "kernels/base/error.h"
#include "layers/graph/layer.h"
#include "layers/graph/net.h"
#include "layers/graph/pass.h"

namespace lockstep {
namespace {

// Lays its inputs side by side along the channels, between two margins of zeros.
class Concatenate : public LocalLayer {
 public:
  Concatenate(Index margin, bool pads) : margin_(margin), pads_(pads) {}
  std::string describe() const override { return pads_ ? "pad-channels" : "concatenate"; }

 private:
  void forward(Pass& pass) const override {
    Index first = margin_;
    for (int i = 0; i < std::ssize(pass.node().inputs); ++i) {
      pass.emit(ShiftChannels{.shift = first,
                              .zero_rest = pads_ && i == 0,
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

  Index margin_;  // the first
  bool pads_;
};

Value add_concatenate(const Net& net, const std::vector<Value>& parts, Index before, Index after) {
  const Shape& first = parts.front().shape;
  const int axis = first.rank() - 1;
  Index channels = before + after;
  for (const Value& part : parts) {
    if (part.shape != first.with(axis, part.channels())) {
      fail("{} cannot join {} to {}", net.full_name("join"), part.shape.to_string(),
           first.to_string());
    }
    channels += part.channels();
  }
  return net.add_node({.name = "join",
                       .layer = std::make_shared<Concatenate>(before, before + after > 0),
                       .inputs = parts},
                      first.with(axis, channels));
}

}  // namespace

Value Net::concatenate(const std::vector<Value>& parts) const {
  return add_concatenate(*this, parts, 0, 0);
}

Value Net::pad_channels(const Value& x, Index each_side) const {
  return pad_channels(x, each_side, each_side);
}

Value Net::pad_channels(const Value& x, Index before, Index after) const {
  return add_concatenate(*this, {x}, before, after);
}

}  // namespace lockstep
