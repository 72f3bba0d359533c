#include "layers/bias.h"
#include "layers/filters.h"
#include "layers/graph/layer.h"
#include "layers/graph/pass.h"

namespace lockstep {
namespace {

// The convolution from this layer's output to its input, with its two directions exchanged.
class TransposedConv : public LocalLayer {
 public:
  explicit TransposedConv(const Filters& filters) : filters_(filters) {}
  std::string describe() const override { return "transposed-conv " + filters_.describe(); }

 private:
  void forward(Pass& pass) const override {
    pass.emit(ConvBackwardData{filters_.window, filters_.groups, pass.input(),
                               pass.parameter(0).compute, pass.output(), true});
  }

  void backward(Pass& pass) const override {
    const Tensor& dy = pass.output_gradient();
    const ParameterTensors& filter = pass.parameter(0);
    if (pass.learns(0)) {
      pass.emit(
          ConvBackwardFilter{filters_.window, filters_.groups, dy, pass.input(), filter.gradient});
    }
    if (!pass.needs_gradient()) return;
    const Tensor dx = pass.temporary_like(pass.input());
    pass.emit(ConvForward{filters_.window, filters_.groups, dy, filter.compute, dx});
    pass.give_gradient(0, dx);
  }

  Filters filters_;
};

// Several extents shrink to the input's under a stride. The output padding picks one of them.
Shape widened_shape(const LayerRequest& request, const Window& window) {
  const Value& x = request.x();
  const auto axes = static_cast<std::size_t>(x.spatial_axes());
  const std::vector<int> extra =
      request.has("output-padding")
          ? request.integers("output-padding", axes, 0, LayerRequest::kMostWindow)
          : std::vector<int>(axes);
  Shape shape = x.shape.with(x.spatial_axes(), request.outputs());
  for (int axis = 0; const Slide& slide : window.slides_for(x.shape.batched(1))) {
    if (extra[axis] >= slide.stride) reject("its output padding is as large as its stride");
    shape[axis] = (x.shape[axis] - 1) * slide.stride + slide.extent() - slide.pad_before -
                  slide.pad_after + extra[axis];
    if (shape[axis] < 1) reject("its padding leaves nothing of {}", x.shape.to_string());
    ++axis;
  }
  return shape;
}

Value build_transposed_conv(const LayerRequest& request) {
  if (request.has("same")) reject("a transposed convolution needs its padding in numbers");
  const Value& x = request.image_or_volume();
  const Filters filters(request, request.outputs(), x.channels());
  const Value y = request.outer.add_node({.name = request.layer.name,
                                          .layer = std::make_shared<TransposedConv>(filters),
                                          .inputs = {x},
                                          .parameters = {filters.weights}},
                                         widened_shape(request, filters.window));
  return with_bias(request, y, filters.fan_in);
}

const LayerKind kTransposedConv{"transposed-conv", build_transposed_conv};

}  // namespace
}  // namespace lockstep
