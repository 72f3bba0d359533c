#include <algorithm>

#include "kernels/base/error.h"
#include "layers/graph/layer.h"
#include "layers/graph/net.h"
#include "layers/graph/pass.h"

namespace lockstep {
namespace {

// Moves nothing: its output is another view of its input.
class Reshape : public LocalLayer {
 public:
  std::string describe() const override { return "reshape"; }

 private:
  void forward(Pass& pass) const override {
    pass.set_output(pass.input().reshaped(pass.node().output.shape.batched(pass.samples())));
  }

  void backward(Pass& pass) const override {
    pass.give_gradient(0, pass.output_gradient().reshaped(pass.input().shape()));
  }
};

class Transpose : public LocalLayer {
 public:
  explicit Transpose(const std::array<int, 3>& order) : order_(order) {}
  std::string describe() const override { return "permute"; }

 private:
  void forward(Pass& pass) const override {
    pass.emit(Permute{order_, pass.input(), pass.output()});
  }

  void backward(Pass& pass) const override {
    if (!pass.needs_gradient()) return;
    std::array<int, 3> back{};
    for (int axis = 0; axis < 3; ++axis) back[order_[axis]] = axis;
    const Tensor dx = pass.temporary_like(pass.input());
    pass.emit(Permute{back, pass.output_gradient(), dx});
    pass.give_gradient(0, dx);
  }

  std::array<int, 3> order_;
};

class Pad : public LocalLayer {
 public:
  explicit Pad(Pair before) : before_(before) {}
  std::string describe() const override { return "pad"; }

 private:
  void forward(Pass& pass) const override {
    pass.emit(PickPixels{{-before_.rows}, {-before_.columns}, pass.input(), pass.output()});
  }

  void backward(Pass& pass) const override {
    if (!pass.needs_gradient()) return;
    const Tensor dx = pass.temporary_like(pass.input());
    pass.emit(PickPixels{{before_.rows}, {before_.columns}, pass.output_gradient(), dx});
    pass.give_gradient(0, dx);
  }

  Pair before_;
};

}  // namespace

Value Net::reshape(const Value& x, const Shape& shape) const {
  if (shape.elements() != x.shape.elements())
    fail("{} cannot make {} of {}", full_name("reshape"), shape.to_string(), x.shape.to_string());
  return add_node({.name = "reshape", .layer = std::make_shared<Reshape>(), .inputs = {x}}, shape);
}

Value Net::permute(const Value& x, const std::array<int, 3>& order) const {
  if (!std::ranges::is_permutation(order, std::array{0, 1, 2}))
    fail("{} must name each axis once", full_name("permute"));
  return add_node({.name = "permute", .layer = std::make_shared<Transpose>(order), .inputs = {x}},
                  {x.shape[order[0]], x.shape[order[1]], x.shape[order[2]]});
}

Value Net::pad(const Value& x, Pair before, Pair after) const {
  const auto extent = [&](Index size, Index first, Index last) {
    if (size + std::min<Index>(first, 0) + std::min<Index>(last, 0) < 1)
      fail("{} leaves nothing of {}", full_name("pad"), x.shape.to_string());
    return first + size + last;
  };
  return add_node({.name = "pad", .layer = std::make_shared<Pad>(before), .inputs = {x}},
                  {extent(x.shape[0], before.rows, after.rows),
                   extent(x.shape[1], before.columns, after.columns), x.channels()});
}

}  // namespace lockstep
