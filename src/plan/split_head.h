#pragma once

#include "src/plan/model_tensors.h"

namespace lockstep {

// One round of a classifier that is split by class. Every rank brings at most one micro-batch of
// features, and takes those of all ranks through its own classes. All ranks must write the same
// rounds, in the same order among their other collectives.
class SplitHead {
 public:
  // `samples` has a count for each rank. Without samples of its own, a rank gives no pass and no
  // labels. Writes the logits.
  SplitHead(Program& program, const ModelTensors& model, int rank, std::vector<Index> samples,
            Pass* pass, const Tensor& labels);

  // Takes the settings and outputs of an ordinary loss; its logits and labels are not used. With a
  // state, the logits become their gradient.
  void emit_loss(const CrossEntropy& loss);
  // Writes the classifier's gradients, one for each of its parameters, and hands the pass its own.
  void emit_backward(const std::vector<Tensor>& gradients);
  // Every rank's classes of this rank's samples: f32 [samples, classes], if all have as many.
  void emit_whole_logits(const Tensor& whole);

 private:
  Tensor gather(const Tensor& own, DType dtype, Index width);
  Tensor parameter(Index index, const Tensor& arena) const;
  Tensor matrix(const Tensor& arena) const;

  Program& program_;
  const ModelTensors& model_;
  Classifier classifier_;
  int rank_;
  std::vector<Index> samples_;
  Index ranks_;
  Index rows_per_rank_;
  Pass* pass_;
  Tensor features_, labels_, logits_;  // of all ranks' samples
};

}  // namespace lockstep
