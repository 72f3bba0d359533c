#pragma once

#include "src/app/model_choice.h"
#include "src/infer/evaluator.h"

namespace lockstep {

// The network of --load on its device, ready to run over --data. Making one is collective.
class Inference {
 public:
  Inference(Job& job, const std::string& command);

  const ModelCard& card() const { return card_; }
  const io::Split& split() const { return *split_; }
  Score run(const Evaluator::Listener& listener = {}) {
    return *evaluator_->run(job_.world(), listener);
  }

 private:
  Job& job_;
  io::SplitPtr split_;
  ModelCard card_;
  Graph graph_;
  BackEnd back_end_;
  std::optional<ModelTensors> model_;
  std::optional<Evaluator> evaluator_;
};

}  // namespace lockstep
