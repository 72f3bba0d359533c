#pragma once

#include "layers/graph/graph.h"

namespace lockstep {

// Folds each add and ReLU into the batch norm, bias or add before it, where nothing else reads the
// value in between. That saves two or three passes over memory each time, in both directions.
void fuse_epilogues(Graph& graph);

}  // namespace lockstep
