#include "kernels/base/error.h"
#include "layers/graph/layer.h"
#include "layers/graph/net.h"
#include "layers/graph/pass.h"

namespace lockstep {
namespace {

class Conv : public LocalLayer {
 public:
  Conv(const Window& window, int groups) : window_(window), groups_(groups) {}

  std::string describe() const override {
    const std::string text = "conv " + lockstep::describe(window_);
    return groups_ == 1 ? text : fmt::format("{}, {} groups", text, groups_);
  }
  bool takes_padded_input() const override { return groups_ == 1; }

 private:
  void forward(Pass& pass) const override {
    Tensor filter = pass.parameter(0).compute;
    if (is_padded(pass)) {
      const Tensor padded = padded_like(pass, filter);
      pass.emit(ShiftChannels{.zero_rest = true, .source = filter, .target = padded});
      filter = padded;
    }
    pass.emit(ConvForward{window_, groups_, pass.input(), filter, pass.output()});
  }

  void backward(Pass& pass) const override {
    const Tensor& dy = pass.output_gradient();
    const Tensor& gradient = pass.parameter(0).gradient;
    const Tensor dfilter = is_padded(pass) ? padded_like(pass, gradient) : gradient;
    pass.emit(ConvBackwardFilter{window_, groups_, pass.saved_input(), dy, dfilter});
    if (is_padded(pass)) pass.emit(ShiftChannels{.source = dfilter, .target = gradient});
    if (!pass.needs_gradient()) return;
    pass.emit(
        ConvBackwardData{window_, groups_, dy, pass.parameter(0).compute, pass.input_gradient()});
  }

  // Tensor cores want more channels than an image has, so the first filter is padded to match.
  static bool is_padded(const Pass& pass) {
    return pass.input().shape().channels() != pass.node().inputs[0].channels();
  }

  static Tensor padded_like(Pass& pass, const Tensor& filter) {
    return pass.temporary(filter.dtype(), filter.shape().with(3, pass.input().shape().channels()));
  }

  Window window_;
  int groups_;
};

}  // namespace

Value Net::conv(const std::string& name, const Value& x, const ConvOptions& options) const {
  if (x.channels() % options.groups != 0 || options.filters % options.groups != 0) {
    fail("the {} groups of {} do not divide its channels", options.groups, full_name(name));
  }
  const Window window = make_window(options.window, options.stride, options.padding);
  const auto [rows, columns] = options.window;
  const Index depth = x.channels() / options.groups;
  const Index fan_in = depth * rows * columns;
  const ParameterId filter = add_parameter({.name = name + ".weight",
                                            .role = Parameter::Role::filter,
                                            .shape = {options.filters, rows, columns, depth},
                                            .file_shape = {options.filters, depth, rows, columns},
                                            .fan_in = fan_in});
  const Value y = add_node({.name = name,
                            .layer = std::make_shared<Conv>(window, options.groups),
                            .inputs = {x},
                            .parameters = {filter}},
                           slide(window, x, name).with(2, options.filters));
  return options.bias ? bias(name, y, fan_in) : y;
}

}  // namespace lockstep
