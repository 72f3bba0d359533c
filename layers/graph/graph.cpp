#include "layers/graph/graph.h"

#include <algorithm>
#include <cmath>

#include "layers/graph/layer.h"

namespace lockstep {

Initialiser Initialiser::by_fan_in(Index fan_in) {
  return {Kind::uniform, 1 / std::sqrt(static_cast<double>(fan_in))};
}

Range Parameter::own_elements() const {
  if (own_rows.count == 0) return {0, file_shape.elements()};
  const Index row = file_shape.elements() / file_shape[0];
  return {own_rows.first * row, own_rows.count * row};
}

Index Graph::parameter_count() const {
  Index count = 0;
  for (const Parameter& parameter : parameters) count += parameter.file_shape.elements();
  return count;
}

Index Graph::replicated_nodes() const {
  return split_classifier ? split_classifier->first_node : std::ssize(nodes);
}

Index Graph::replicated_parameters() const {
  return split_classifier ? split_classifier->first_parameter : std::ssize(parameters);
}

std::vector<int> Graph::reader_counts() const {
  std::vector<int> counts(values);
  for (const Node& node : nodes) {
    for (const Value& value : node.inputs) ++counts[value.id];
  }
  return counts;
}

std::vector<bool> Graph::gradient_needs() const {
  std::vector<bool> needs(values);
  for (const Node& node : nodes) {
    needs[node.output.id] =
        std::ranges::any_of(node.parameters,
                            [&](ParameterId id) { return !(*this)[id].is_frozen; }) ||
        std::ranges::any_of(node.inputs, [&](const Value& x) -> bool { return needs[x.id]; });
  }
  return needs;
}

std::string describe(const Node& node) {
  std::string text = node.layer->describe();
  const auto append = [&](const char* part) {
    text += (text.empty() ? "" : " + ") + std::string(part);
  };
  if (node.epilogue.add) append("add");
  if (node.epilogue.relu) append("relu");
  return text;
}

}  // namespace lockstep
