#pragma once

#include <optional>

#include "layers/graph/graph.h"

namespace lockstep {

// Nothing if the graph does not end in a dense layer, with or without a bias.
std::optional<Classifier> find_classifier(const Graph& graph);

// Leaves this rank only its share of the classifier's rows. Rejects a graph that cannot be split.
void split_classifier(Graph& graph, int rank, int ranks);

}  // namespace lockstep
