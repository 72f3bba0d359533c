#pragma once

#include <chrono>
#include <deque>
#include <optional>

#include "kernels/mpi/cluster.h"
#include "src/infer/evaluator.h"
#include "src/plan/training_step.h"
#include "src/runtime/arenas.h"
#include "src/runtime/back_end.h"
#include "src/train/schedule.h"

namespace lockstep {

struct TrainerOptions {
  StepOptions step;  // the trainer fills in what the device and the data decide
  Schedule schedule;
  io::Augmentation augmentation;
  Normalization normalization;
  io::Framing framing;
  std::vector<double> fill;  // see io::LoaderOptions
  std::uint64_t seed = 0;
  int workers = 1;
  bool may_recompute = false;  // if it suits the device and the step
  Timing timing = Timing::lanes;
  Task task;
  Index repeats = 1;                 // see io::LoaderOptions
  bool validates_average = true;     // if there is one
  const Graph* val_graph = nullptr;  // the network at another size; it must outlive the trainer

  // Takes the type of the activations, and the loader's threads.
  void fit_to(const BackEnd& back_end, const CoreChoices& cores, const mpi::Cluster& cluster);
};

// All that decides the course of training from here on, apart from the options.
struct TrainingState {
  Index step = 0;  // steps done
  Weights weights;
  Weights first_slot, second_slot;  // of what learns; empty: as the optimizer starts
  UpdateState update;
  Weights average;  // empty: as the weights
};

struct DataWait {
  std::chrono::steady_clock::time_point since;
  double seconds = 0;
};

struct StepMetrics {
  Index step = 0;  // from 1
  Index epoch = 0;
  double loss = 0;             // over the global batch, before the update
  std::vector<Metric> scores;  // likewise, if the loss gives any
  double learning_rate = 0;
  double loss_scale = 1;  // for the next step
  double gradient_norm = 0;
  Index skipped_in_a_row = 0;
  double seconds = 0;
  double images_per_s = 0;
  bool is_first_warm_step = false;  // timings should start afresh here

  // This rank's own.
  DataWait data_wait;
  LaneTimes lanes;
  std::span<const Index> stamps;         // see Trainer::spans; valid until the next step
  std::span<const Index> upload_stamps;  // with Timing::layers
};

// One rank's device, set up to take training steps and to validate.
class Trainer {
 public:
  // Collective. `val` may be null. It asks for the state once it knows that the step fits.
  Trainer(Device& device, const mpi::Cluster& cluster, const Graph& graph,
          const io::SplitPtr& train, const io::SplitPtr& val, TrainerOptions options,
          const std::function<TrainingState()>& first_state);

  Device& device() const { return device_; }
  const std::vector<Span>& spans() const { return executor_->spans(); }
  const TrainingStep& plan() const { return *plan_; }
  const TrainerOptions& options() const { return options_; }
  Index step() const { return step_; }  // enqueued so far

  void enqueue_step();
  // The oldest unread step's metrics: always with `drain`, else only once reading them would not
  // leave the device without work.
  std::optional<StepMetrics> read_metrics(bool drain);

  bool can_validate() const { return evaluator_.has_value(); }
  std::optional<Score> validate(const std::function<bool()>& should_stop);
  const io::Split& validation_split() const { return evaluator_->split(); }
  void watch_validation(std::function<void(const Outcome&)> watcher) {
    watcher_ = std::move(watcher);
  }

  // The state, except for the values of parameters and slots: see arena_values.h.
  TrainingState outline() const;

 private:
  void restore(TrainingState state);
  void start_feed();
  float balance_of(std::span<Index> target_counts) const;  // collective

  Device& device_;
  const mpi::Cluster& cluster_;
  TrainerOptions options_;
  bool device_runs_behind_;
  bool is_fed_ = false;  // not before the first step, so that a cache can start in between
  std::optional<TrainingStep> plan_;
  std::optional<ModelTensors> validated_;
  std::optional<Evaluator> evaluator_;
  std::function<void(const Outcome&)> watcher_;
  std::optional<Feed> feed_;
  std::optional<Executor> executor_;
  std::optional<Readback> readback_;
  std::deque<DataWait> data_waits_;  // of the unread steps
  Index step_ = 0;
};

}  // namespace lockstep
