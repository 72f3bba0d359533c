#pragma once

#include "layers/graph/layer.h"
#include "layers/graph/pass.h"

namespace lockstep {

// The layer that ends a step. It scores each pass against its targets, and in training it gives its
// input's gradient in the same sweep.
class Loss : public Layer {
 public:
  // How many sums over the samples it writes. The first is the loss.
  virtual Index totals() const = 0;
  void backward(Wave& /*wave*/) const final {}
};

// A network with the loss that judges it. Training and evaluation both walk this.
class ScoredNetwork {
 public:
  // The graph must outlive it.
  ScoredNetwork(const Graph& graph, float label_smoothing);

  Index totals() const { return totals_; }
  void forward(Wave& wave) const;

 private:
  const Graph& graph_;
  Node loss_;  // it stands for a split classifier too
  Index totals_;
};

// The sum of losses, and the hits among the first one and the first five classes.
constexpr Index kClassTotals = 3;

std::shared_ptr<const Loss> cross_entropy(float smoothing);
std::shared_ptr<const Loss> split_cross_entropy(const Graph& graph, const Classifier& classifier,
                                                float smoothing);

// The pass's own, or a temporary.
Tensor results_of(Pass& pass);

}  // namespace lockstep
