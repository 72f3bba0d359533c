#pragma once

#include "io/formats/onnx_file.h"
#include "src/model/model_card.h"
#include "src/model/weights.h"

namespace lockstep {

// From raw pixels, N x C x H x W, to logits. The nodes are derived from the ops of the graph's
// forward pass, so a layer that is made of known ops needs nothing here.
io::OnnxModel to_onnx(const Graph& graph, const Weights& weights, const ModelCard& card);

}  // namespace lockstep
