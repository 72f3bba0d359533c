#include "layers/graph/classifier.h"

#include "kernels/base/error.h"

namespace lockstep {
namespace {

constexpr Index kRowMultiple = 8;  // as tensor cores want it

}  // namespace

std::optional<Classifier> find_classifier(const Graph& graph) {
  Classifier found{.first_node = std::ssize(graph.nodes),
                   .first_parameter = std::ssize(graph.parameters)};
  const auto take = [&](std::string_view kind) {
    if (found.first_node == 0) return false;
    const Node& node = graph.nodes[found.first_node - 1];
    const bool feeds_next = found.first_node == std::ssize(graph.nodes) ||
                            graph.nodes[found.first_node].inputs[0].id == node.output.id;
    const std::vector own{static_cast<ParameterId>(found.first_parameter - 1)};
    const auto reads_it = [&](const Node& reader) { return reader.parameters == own; };
    if (!feeds_next || describe(node) != kind || !reads_it(node) ||
        std::ranges::count_if(graph.nodes, reads_it) > 1) {
      return false;
    }
    --found.first_node;
    --found.first_parameter;
    return true;
  };
  take("bias");
  return take("dense") ? std::optional(found) : std::nullopt;
}

void split_classifier(Graph& graph, int rank, int ranks) {
  const std::optional<Classifier> classifier = find_classifier(graph);
  if (!classifier)
    reject("--shard-classifier needs a network that ends in a dense layer, and {} does not",
           graph.name);
  const Index classes = graph.logits().channels();
  if (classes < ranks)
    reject("--shard-classifier cannot split {} classes over {} ranks; leave it out", classes,
           ranks);
  if (ranks == 1) return;
  graph.split_classifier = {classifier->first_node, classifier->first_parameter, rank, ranks};
  for (Index id = classifier->first_parameter; id < std::ssize(graph.parameters); ++id) {
    Parameter& parameter = graph.parameters[id];
    parameter.own_rows = even_share(classes, ranks, rank);
    parameter.shape = parameter.shape.with(0, round_up(ceil_div(classes, ranks), kRowMultiple));
  }
}

}  // namespace lockstep
