#include "kernels/base/error.h"
#include "layers/graph/layer.h"
#include "layers/graph/net.h"
#include "layers/graph/pass.h"

namespace lockstep {
namespace {

class Conv : public LocalLayer {
 public:
  Conv(const Window& window, int groups, Pair dilation)
      : window_(window), groups_(groups), dilation_(dilation) {}

  std::string describe() const override {
    const std::string text =
        "conv " + lockstep::describe(window_) + (is_dilated() ? ", dilated" : "");
    return groups_ == 1 ? text : fmt::format("{}, {} groups", text, groups_);
  }
  bool takes_padded_input() const override { return groups_ == 1 && !is_dilated(); }

 private:
  void forward(Pass& pass) const override {
    Tensor filter = spread_filter(pass);
    if (is_padded(pass)) {
      const Tensor padded = widened(pass, filter);
      pass.emit(ShiftChannels{.zero_rest = true, .source = filter, .target = padded});
      filter = padded;
    }
    pass.emit(ConvForward{window_, groups_, pass.input(), filter, pass.output()});
  }

  void backward(Pass& pass) const override {
    const Tensor& dy = pass.output_gradient();
    const Tensor& gradient = pass.parameter(0).gradient;
    const Tensor dfilter = is_padded(pass) || is_dilated() ? widened(pass, gradient) : gradient;
    pass.emit(ConvBackwardFilter{window_, groups_, pass.saved_input(), dy, dfilter});
    if (is_padded(pass)) pass.emit(ShiftChannels{.source = dfilter, .target = gradient});
    if (is_dilated())
      pass.emit(
          PickPixels{{.step = dilation_.rows}, {.step = dilation_.columns}, dfilter, gradient});
    if (!pass.needs_gradient()) return;
    pass.emit(ConvBackwardData{window_, groups_, dy, spread_filter(pass), pass.input_gradient()});
  }

  bool is_dilated() const { return dilation_.rows > 1 || dilation_.columns > 1; }

  // Dilation is rare in classifiers, so it is a larger filter with zeros, and has no kernels.
  Tensor spread_filter(Pass& pass) const {
    const Tensor& filter = pass.parameter(0).compute;
    if (!is_dilated()) return filter;
    Tensor spread = widened(pass, filter);
    pass.emit(
        PickPixels{{.spread = dilation_.rows}, {.spread = dilation_.columns}, filter, spread});
    return spread;
  }

  // Tensor cores want more channels than an image has, so the first filter is padded to match.
  static bool is_padded(const Pass& pass) {
    return pass.input().shape().channels() != pass.node().inputs[0].channels();
  }

  // Room for the filter as the kernels see it.
  Tensor widened(Pass& pass, const Tensor& filter) const {
    return pass.temporary(filter.dtype(),
                          {filter.shape()[0], window_.rows.size, window_.columns.size,
                           pass.input().shape().channels() / groups_});
  }

  Window window_;
  int groups_;
  Pair dilation_;
};

}  // namespace

Value Net::conv(const std::string& name, const Value& x, const ConvOptions& options) const {
  return conv_over(name, x, make_window(options.window, options.stride, options.padding),
                   {.filters = options.filters, .groups = options.groups, .bias = options.bias});
}

Value Net::conv_over(const std::string& name, const Value& x, const Window& window,
                     const FilterOptions& options) const {
  if (x.channels() % options.groups != 0 || options.filters % options.groups != 0) {
    fail("the {} groups of {} do not divide its channels", options.groups, full_name(name));
  }
  const Index rows = ceil_div(window.rows.size, options.dilation.rows);
  const Index columns = ceil_div(window.columns.size, options.dilation.columns);
  const Index depth = x.channels() / options.groups;
  const Index fan_in = depth * rows * columns;
  const ParameterId filter = add_parameter({.name = name + ".weight",
                                            .role = Parameter::Role::filter,
                                            .shape = {options.filters, rows, columns, depth},
                                            .file_shape = {options.filters, depth, rows, columns},
                                            .fan_in = fan_in});
  const Value y =
      add_node({.name = name,
                .layer = std::make_shared<Conv>(window, options.groups, options.dilation),
                .inputs = {x},
                .parameters = {filter}},
               slide(window, x, name).with(2, options.filters));
  return options.bias ? bias(name, y, fan_in) : y;
}

}  // namespace lockstep
