#pragma once

#include "src/infer/evaluator.h"
#include "src/model/model_card.h"
#include "src/model/weights.h"

namespace lockstep {

// A trained network on a device, ready to run over a split.
struct Runner {
  struct Form {
    DType activations = DType::f32;
    bool is_optimised = false;  // as an engine, or else the plain graph
    Index batch = 0;            // over all ranks
    int workers = 1;
  };

  // Collective. Rejects a batch that does not fit. The graph must outlive it.
  Runner(Device& device, const mpi::Group& ranks, const Graph& graph, const ModelCard& card,
         const Weights& weights, const io::SplitPtr& split, const Form& form);

  Device& device;
  ModelTensors model;
  Evaluator evaluator;
};

}  // namespace lockstep
