#pragma once

#include "src/app/model_choice.h"
#include "src/infer/comparison.h"

namespace lockstep {

// The engine of --load on its device, ready to run over --data. Making one is collective.
class Inference {
 public:
  // `verifies` also prepares the plain fp32 graph, for `compare`.
  Inference(Job& job, const std::string& command, bool verifies = false);

  const ModelCard& card() const { return card_; }
  const io::Split& split() const { return *split_; }

  // Both are collective, and show their progress.
  Score run(const std::function<void(const Evaluator::Batch&)>& on_round = {});
  Comparison compare();

 private:
  // The network in one form on a device.
  struct Runner {
    Device* device = nullptr;
    std::optional<ModelTensors> model;
    std::optional<Evaluator> evaluator;
  };

  void prepare(Runner& runner, Device& device, const Weights& weights, bool optimised);

  Job& job_;
  io::SplitPtr split_;
  ModelCard card_;
  Graph graph_;
  BackEnd back_end_;
  BackEnd without_tf32_;  // for the plain graph, where the first device would round
  Runner engine_, plain_;
};

}  // namespace lockstep
