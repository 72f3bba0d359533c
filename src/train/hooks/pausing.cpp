#include "src/train/hooks/hooks.h"

namespace lockstep::hooks {
namespace {

class Preemption : public Hook {
 public:
  explicit Preemption(StopVote& vote) : vote_(vote) {}

  void on_step(const StepMetrics& metrics) override { vote_.note_step(metrics.seconds); }
  void on_validation(const Validation& /*validation*/) override { vote_.note_validation(); }
  void between_steps(Loop& loop) override {
    if (!loop.at_last_step()) loop.pause(vote_.poll());
  }

 private:
  StopVote& vote_;
};

class PauseAfter : public Hook {
 public:
  explicit PauseAfter(Index steps) : steps_(steps) {}

  void between_steps(Loop& loop) override {
    if (loop.steps_this_time() < steps_ || loop.at_last_step()) return;
    loop.pause(fmt::format("--stop-after-steps {}", steps_));
  }

 private:
  Index steps_;
};

}  // namespace

HookPtr preemption(StopVote& vote) { return std::make_unique<Preemption>(vote); }

HookPtr pause_after(Index steps) { return std::make_unique<PauseAfter>(steps); }

}  // namespace lockstep::hooks
