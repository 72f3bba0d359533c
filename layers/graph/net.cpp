#include "layers/graph/net.h"

#include "layers/graph/layer_kind.h"

namespace lockstep {

Net Net::operator/(const std::string& scope) const {
  Net inner = *this;
  inner.scope_ = full_name(scope);
  return inner;
}

std::string Net::full_name(const std::string& name) const {
  return scope_.empty() ? name : scope_ + "." + name;
}

// A node that was added by hand has no kind, so a description with it cannot be built again.
int Net::number_of(const Value& value) const {
  for (auto number = static_cast<int>(graph_->described.size()); number >= 0; --number) {
    if (graph_->output_of(number).id == value.id) return number;
  }
  graph_->description.push_back({.kind = "unregistered", .inputs = {0}});
  graph_->described.push_back(value);
  return static_cast<int>(graph_->described.size());
}

Value Net::layer(const std::string& kind, const std::string& name, const std::vector<Value>& inputs,
                 LayerSettings settings) const {
  DescribedLayer layer{kind, name.empty() ? scope_ : full_name(name), {}, std::move(settings)};
  for (const Value& input : inputs) layer.inputs.push_back(number_of(input));
  return add_layer(layer);
}

Value Net::add_layer(const DescribedLayer& layer, Index classes) const {
  const Net outer(*graph_, dropout_);
  LayerRequest request{outer, outer / layer.name, layer, {}, classes};
  if (layer.inputs.empty()) reject("it has no input");
  for (const int input : layer.inputs) {
    if (input < 0 || input > std::ssize(graph_->described))
      reject("it reads a layer that comes later");
    request.inputs.push_back(graph_->output_of(input));
  }
  const Value y = LayerKind::find(layer.kind)(request);
  graph_->description.push_back(layer);
  graph_->described.push_back(y);
  return y;
}

ParameterId Net::add_parameter(Parameter parameter) const {
  parameter.name = full_name(parameter.name);
  if (parameter.file_shape.rank() == 0) parameter.file_shape = parameter.shape;
  graph_->parameters.push_back(std::move(parameter));
  return static_cast<ParameterId>(graph_->parameters.size() - 1);
}

Value Net::add_node(Node node, const Shape& shape) const {
  node.name = full_name(node.name);
  node.output = {graph_->values++, shape};
  return graph_->nodes.emplace_back(std::move(node)).output;
}

Shape Net::slide(const Window& window, const Value& x, const std::string& name) const {
  const Shape result{window.rows.outputs(x.shape[0]), window.columns.outputs(x.shape[1]),
                     x.channels()};
  if (result.elements() == 0) {
    reject(
        "images of {}x{} are too small for {}: {}x{} is left for the {} window of {}. "
        "Give a larger --size, or another --model",
        graph_->input.shape[0], graph_->input.shape[1], graph_->name, x.shape[0], x.shape[1],
        describe(window), full_name(name));
  }
  return result;
}

Window make_window(Pair size, int stride, Pair padding) {
  return {{size.rows, stride, padding.rows, padding.rows},
          {size.columns, stride, padding.columns, padding.columns}};
}

std::string describe(const Window& window) {
  const std::string size = fmt::format("{}x{}", window.rows.size, window.columns.size);
  if (window.rows.stride != window.columns.stride)
    return fmt::format("{} /{}x{}", size, window.rows.stride, window.columns.stride);
  return window.rows.stride == 1 ? size : fmt::format("{} /{}", size, window.rows.stride);
}

}  // namespace lockstep
