#include "layers/graph/graph.h"

#include "layers/graph/layer.h"

namespace lockstep {

Index Graph::parameter_count() const {
  Index count = 0;
  for (const Parameter& parameter : parameters) count += parameter.shape.elements();
  return count;
}

std::vector<int> Graph::reader_counts() const {
  std::vector<int> counts(values);
  for (const Node& node : nodes) {
    for (const Value& value : node.inputs) ++counts[value.id];
  }
  return counts;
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
