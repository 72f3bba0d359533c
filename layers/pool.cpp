#include "kernels/base/error.h"
#include "layers/graph/layer.h"
#include "layers/graph/net.h"
#include "layers/graph/pass.h"

namespace lockstep {
namespace {

class Maximum : public LocalLayer {
 public:
  explicit Maximum(const Window& window) : window_(window) {}
  std::string describe() const override { return "max-pool " + lockstep::describe(window_); }

 private:
  void forward(Pass& pass) const override {
    if (pass.training()) pass.kept("winners") = pass.temporary(DType::u8, pass.output().shape());
    pass.emit(MaxPool{window_, pass.input(), pass.output(), pass.kept("winners")});
  }

  void backward(Pass& pass) const override {
    pass.emit(MaxPoolBackward{window_, pass.output_gradient(), pass.kept("winners"),
                              pass.input_gradient()});
  }

  Window window_;
};

class Average : public LocalLayer {
 public:
  explicit Average(const Window& window) : window_(window) {}
  std::string describe() const override { return "average-pool " + lockstep::describe(window_); }

 private:
  void forward(Pass& pass) const override {
    pass.emit(AveragePool{window_, pass.input(), pass.output()});
  }

  void backward(Pass& pass) const override {
    pass.emit(AveragePoolBackward{window_, pass.output_gradient(), pass.input_gradient()});
  }

  Window window_;
};

Window whole_of(const Value& x) {
  return make_window({static_cast<int>(x.shape[0]), static_cast<int>(x.shape[1])}, 1, 0);
}

template <class Pool>
Value add_pool(const Net& net, const Value& x, const Window& window) {
  return net.add_node({.name = "pool", .layer = std::make_shared<Pool>(window), .inputs = {x}},
                      net.slide(window, x, "pool"));
}

}  // namespace

Value Net::max_pool(const Value& x, const PoolOptions& options) const {
  return max_pool_over(x, make_window(options.window, options.stride, options.padding));
}

Value Net::average_pool(const Value& x, const PoolOptions& options) const {
  return average_pool_over(x, make_window(options.window, options.stride, options.padding));
}

// A winner's place must fit into a byte, so a large window is taken one axis at a time.
Value Net::max_pool_over(const Value& x, const Window& window) const {
  constexpr Index kMostPlaces = 256;
  if (Index{window.rows.size} * window.columns.size <= kMostPlaces)
    return add_pool<Maximum>(*this, x, window);
  if (std::max(window.rows.size, window.columns.size) > kMostPlaces)
    fail("{} has a window with a side of over {}", full_name("pool"), kMostPlaces);
  return max_pool_over(max_pool_over(x, {.rows = window.rows}), {.columns = window.columns});
}

Value Net::average_pool_over(const Value& x, const Window& window) const {
  return add_pool<Average>(*this, x, window);
}

Value Net::global_max_pool(const Value& x) const { return max_pool_over(x, whole_of(x)); }

Value Net::global_average_pool(const Value& x) const { return average_pool_over(x, whole_of(x)); }

}  // namespace lockstep
