#include <cmath>
#include <future>
#include <utility>

#include "kernels/mpi/agreement.h"
#include "src/runtime/heap.h"
#include "src/train/arena_values.h"
#include "src/train/hooks/hooks.h"
#include "src/train/replicas.h"

namespace lockstep::hooks {
namespace {

class Checkpoints : public Hook {
 public:
  Checkpoints(const mpi::Cluster& cluster, RunFolder folder, RunIdentity identity,
              const CheckpointPolicy& policy, StopVote& vote, Log& log)
      : cluster_(cluster),
        folder_(std::move(folder)),
        identity_(std::move(identity)),
        policy_(policy),
        vote_(vote),
        log_(log),
        is_saved_(policy.holds_first_state) {}

  void on_step(const StepMetrics& metrics) override {
    loss_is_finite_ = std::isfinite(metrics.loss);
    is_healthy_ = metrics.skipped_in_a_row == 0;
    if (is_healthy_) last_good_step_ = metrics.step;
  }

  void on_validation(const Validation& validation) override {
    is_healthy_ &= std::isfinite(validation.score.loss);
    is_saved_ = false;
    just_validated_ = true;
  }

  void between_steps(Loop& loop) override {
    // A full disk should end the run now, not at the next checkpoint.
    if (!writing_.valid() ||
        writing_.wait_for(std::chrono::seconds(0)) == std::future_status::ready)
      finish_writing();

    if (loop.steps_this_time() > 0) is_saved_ = false;
    const auto& best = loop.validations().best;
    const bool is_best = std::exchange(just_validated_, false) && best && best->step == loop.step();
    is_due_ |= !is_saved_ && policy_.every_steps > 0 && loop.step() > 0 &&
               loop.step() % policy_.every_steps == 0;
    if (is_saved_ || !(is_due_ || is_best || loop.is_ending())) return;
    loop.drain();
    // After a step whose loss is not finite, the save waits for a better one.
    const bool as_step = loop.is_ending() || (is_due_ && loss_is_finite_);
    if (as_step) is_due_ = false;
    if (as_step || is_best) save(loop, as_step, is_best);
  }

  void on_end(Loop& /*loop*/) override {
    on_root(cluster_.world(), [&] {
      finish_writing();
      if (is_healthy_) folder_.keep_newest(policy_.keep);
    });
  }

 private:
  void save(const Loop& loop, bool as_step, bool as_best) {
    const Trainer& trainer = loop.trainer();
    on_root(cluster_.world(), [&] { finish_writing(); });
    check_replicas(cluster_, trainer);

    const Index step = loop.step();
    if (as_step && cluster_.is_root()) unproven_step_ = step;
    log_.debug("saving step {}", step);
    const Graph& graph = *trainer.plan().model.graph;
    const auto write = [=, this, start = std::chrono::steady_clock::now(),
                        outline = encode({identity_, trainer.outline(), loop.validations()},
                                         graph)](const io::OtherRows& values) {
      // The best first: the other one claims that it exists.
      if (as_best) io::write_checkpoint(folder_.best_checkpoint(), outline, values);
      if (as_step) io::write_checkpoint(folder_.checkpoint(step), outline, values);
      return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    };
    // A copy gains nothing if no step follows, and a split classifier may not fit on one rank.
    if (loop.is_ending() || graph.split_classifier) {
      with_arena_values(cluster_.world(), trainer,
                        [&](const io::OtherRows& values) { vote_.note_save(write(values)); });
      return;
    }
    io::OtherRows copy = copy_arena_values(cluster_.world(), trainer);
    if (!cluster_.is_root()) return;
    writing_ = std::async(std::launch::async, [write, copy = std::move(copy)]() mutable {
      const double seconds = write(std::exchange(copy, nullptr));
      trim_heap();
      return seconds;
    });
  }

  void finish_writing() {
    if (writing_.valid()) vote_.note_save(writing_.get());
    // Older checkpoints go only once a later step has shown the newest one's weights to be good.
    if (!unproven_step_ || last_good_step_ <= *unproven_step_) return;
    unproven_step_.reset();
    folder_.keep_newest(policy_.keep);
  }

  const mpi::Cluster& cluster_;
  RunFolder folder_;
  RunIdentity identity_;
  CheckpointPolicy policy_;
  StopVote& vote_;
  Log& log_;
  bool is_saved_;
  bool is_due_ = false;
  bool just_validated_ = false;
  bool loss_is_finite_ = true;
  bool is_healthy_ = true;
  Index last_good_step_ = 0;
  std::optional<Index> unproven_step_;  // on rank 0
  std::future<double> writing_;         // last, so that it ends before what it reads goes away
};

}  // namespace

HookPtr checkpoints(const mpi::Cluster& cluster, RunFolder folder, RunIdentity identity,
                    const CheckpointPolicy& policy, StopVote& vote, Log& log) {
  return std::make_unique<Checkpoints>(cluster, std::move(folder), std::move(identity), policy,
                                       vote, log);
}

}  // namespace lockstep::hooks
