#pragma once

#include <functional>
#include <optional>
#include <span>

#include "io/data/data_set.h"
#include "kernels/mpi/group.h"
#include "src/infer/score.h"
#include "src/plan/evaluation_step.h"
#include "src/runtime/executor.h"
#include "src/runtime/feed.h"
#include "src/runtime/readback.h"

namespace lockstep {

// Runs a model over a split, every sample exactly once. Batches are cut from the split's start and
// ranks take runs of them, so the result does not depend on the number of ranks.
class Evaluator {
 public:
  struct Options {
    Index batch = 0;  // on one rank
    bool centre_crop = false;
    int workers = 1;
  };
  struct Listener {
    // This rank's batches, in order.
    std::function<void(std::span<const SampleResult> results, std::span<const float> logits)>
        on_batch;
    // Collective: all ranks ask equally often, and must get the same answer.
    std::function<bool()> should_stop;
  };

  // Only plans: the step's temporaries need their memory before `prepare`.
  Evaluator(const ModelTensors& model, const io::SplitPtr& split, const Options& options);
  const Program& program() const { return step_.program; }
  void prepare(Device& device);

  // Collective. Empty if it was stopped.
  std::optional<Score> run(const mpi::Group& ranks, const Listener& listener = {});

 private:
  Range samples_of(Index batch) const;

  Index samples_;
  Index batch_;
  std::unique_ptr<io::Loader> loader_;  // until the feed takes it
  EvaluationStep step_;
  std::optional<Feed> feed_;
  std::optional<Executor> executor_;
  std::optional<Readback> readback_;
};

}  // namespace lockstep
