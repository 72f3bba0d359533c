#include "layers/losses/loss.h"

namespace lockstep {
namespace {

class WholeCrossEntropy : public Loss {
 public:
  explicit WholeCrossEntropy(float smoothing) : smoothing_(smoothing) {}

  std::string describe() const override { return "cross-entropy"; }
  Index totals() const override { return kClassTotals; }

  void forward(Wave& wave) const override {
    for (Pass& pass : wave.passes) {
      const Scoring& scoring = pass.scoring();
      pass.emit(
          CrossEntropy{.smoothing = smoothing_,
                       .gradient_weight = wave.sample_weight,
                       .logits = pass.training() ? pass.input() : wide_logits(pass),
                       .labels = scoring.labels,
                       .state = wave.update_state,
                       .results = results_of(pass),
                       .totals = scoring.totals,
                       .dlogits = pass.training() ? Tensor(pass.input_gradient()) : Tensor()});
    }
  }

 private:
  static Tensor wide_logits(Pass& pass) {
    const Tensor& kept = pass.scoring().prediction;
    Tensor wide = kept ? kept : pass.temporary(DType::f32, pass.input().shape());
    pass.emit(Convert{pass.input(), wide});
    return wide;
  }

  float smoothing_;
};

}  // namespace

std::shared_ptr<const Loss> cross_entropy(float smoothing) {
  return std::make_shared<WholeCrossEntropy>(smoothing);
}

}  // namespace lockstep
