#include "layers/graph/net.h"

#include "kernels/base/error.h"

namespace lockstep {

Net Net::operator/(const std::string& scope) const {
  Net inner = *this;
  inner.scope_ = full_name(scope);
  return inner;
}

std::string Net::full_name(const std::string& name) const {
  return scope_.empty() ? name : scope_ + "." + name;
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
