#include "src/train/trainer.h"

#include <utility>

#include "kernels/mpi/agreement.h"
#include "layers/passes/merge_kernels.h"
#include "src/plan/memory_fit.h"
#include "src/plan/memory_plan.h"
#include "src/runtime/heap.h"
#include "src/support/once_for_all.h"

namespace lockstep {
namespace {

// Recomputing costs a step 1 or 2%, so it waits until the memory matters.
Index large_pool_bytes(const DeviceFacts& facts) {
  return std::min(Index{900} << 20, facts.free_bytes / 8);
}

// Gives the slot its memory and this rank's part of `saved`, or if that is empty, `initial`.
void upload_slot(Device& device, const TrainingStep& step, const Tensor& slot, const Weights& saved,
                 float initial) {
  if (!slot) return;
  device.give_memory(slot);
  for (int bucket = 0; bucket < std::ssize(step.optimizer.pieces); ++bucket) {
    const Range elements = step.model.layout.buckets[bucket].elements;
    const HostArena values =
        saved.empty() ? HostArena(elements.count, initial) : pack_bucket(step.model, saved, bucket);
    const auto [own, in_slot] = step.optimizer.pieces[bucket];
    write_in_pieces(device, slice(slot, in_slot), &values[own.first - elements.first]);
  }
}

}  // namespace

void TrainerOptions::fit_to(const BackEnd& back_end, const CoreChoices& cores,
                            const mpi::Cluster& cluster) {
  step.format.activations = back_end.activations;
  workers = cores.loader_threads(cluster, back_end.device->facts());
}

Trainer::Trainer(Device& device, const mpi::Cluster& cluster, const Graph& graph,
                 const io::SplitPtr& train, const io::SplitPtr& val, TrainerOptions options,
                 const std::function<TrainingState()>& first_state)
    : device_(device), cluster_(cluster), options_(std::move(options)) {
  const DeviceFacts facts = device.facts();
  device_runs_behind_ = facts.asynchronous;
  auto loader = std::make_unique<io::Loader>(
      train, io::LoaderOptions{.training = true,
                               .augmentation = options_.augmentation,
                               .seed = options_.seed,
                               .height = graph.input.shape.height(),
                               .width = graph.input.shape.width(),
                               .workers = options_.workers,
                               .framing = options_.framing,
                               .fill = options_.fill,
                               .depth = extent_of(graph.input.shape).depth,
                               .target_scale = options_.task.scale,
                               .counted_classes = options_.task.counted_classes(),
                               .repeats = options_.repeats});
  options_.step.format.pixel_alignment = facts.pixel_alignment;
  options_.step.chains_kernels = facts.chains_kernels;
  options_.step.pixel_type = train->info().pixel_type;
  options_.step.pixel_bytes_per_sample = loader->pixel_capacity(1);
  on_every_rank(cluster.world(), [&] {
    plan_.emplace(graph, cluster.topology(), options_.step);
    // Beside a CPU's convolutions one more pass over memory costs little; beside a GPU's it does
    // not.
    if (options_.may_recompute && !facts.asynchronous &&
        MemoryPlan(plan_->program).pool_bytes > large_pool_bytes(facts)) {
      options_.step.recompute = Recompute::cheap;
      plan_.emplace(graph, cluster.topology(), options_.step);
    }
    check_memory(*plan_, cluster.topology(), options_.step, facts.free_bytes);
  });

  std::vector<const Program*> programs{&plan_->program};
  if (val) {
    validated_ = plan_->average && options_.validates_average ? *plan_->average : plan_->model;
    if (options_.val_graph != nullptr) validated_->graph = options_.val_graph;
    once_for_all(cluster.world(), [&] {
      evaluator_.emplace(*validated_, val,
                         Evaluator::Options{.batch = plan_->split.largest_micro_batch(),
                                            .framing = options_.framing,
                                            .fill = options_.fill,
                                            .workers = options_.workers,
                                            .keeps_logits = false,
                                            .task = options_.task});
    });
    programs.push_back(&evaluator_->program());
  }
  for (const Program* program : programs) tune(device, *program);
  if (facts.merges_kernels) merge_kernels(plan_->program, std::bind_front(&Device::judge, &device));
  restore(first_state());  // before the pool, so that the host's copies are gone by then
  share_pool(device, programs);

  feed_.emplace(device, std::move(loader), plan_->input);
  executor_.emplace(device, plan_->program, options_.timing);
  std::vector outputs{plan_->totals, plan_->optimizer.state, executor_->stamps()};
  if (options_.timing == Timing::layers) outputs.push_back(feed_->time_uploads());
  readback_.emplace(device, outputs);
  if (evaluator_) evaluator_->prepare(device);
}

void Trainer::restore(TrainingState state) {
  const OptimizerTensors& optimizer = plan_->optimizer;
  const auto release = [](Weights& uploaded) {
    uploaded.clear();
    trim_heap();
  };
  step_ = state.step;
  upload_model(device_, plan_->model, state.weights, options_.normalization);
  if (plan_->average)
    upload_model(device_, *plan_->average, state.average.empty() ? state.weights : state.average,
                 options_.normalization);
  release(state.weights);
  release(state.average);
  upload_slot(device_, *plan_, optimizer.first_slot, state.first_slot, 0);
  release(state.first_slot);
  upload_slot(device_, *plan_, optimizer.second_slot, state.second_slot,
              options_.step.update.rule.kind == OptimizerKind::rmsprop_tf ? 1 : 0);
  release(state.second_slot);
  // On the fixed tree some ranks send from the arena while others send from the pool.
  allocate_zeros(device_, optimizer.sums,
                 plan_->route == Route::fixed_tree ? Memory::device : Memory::exchanged);
  device_.give_memory(optimizer.state);
  device_.write(optimizer.state, &state.update);
}

// The counts are integers, so the divisor is exact and the same on any number of ranks. A batch in
// which nothing counts has no loss and no gradient.
float Trainer::balance_of(std::span<Index> target_counts) const {
  cluster_.world().sum(target_counts);
  const double weight = options_.task.weight_of(target_counts);
  return weight > 0 ? static_cast<float>(static_cast<double>(options_.step.batch.batch) / weight)
                    : 0;
}

void Trainer::start_feed() {
  feed_->start({step_, options_.schedule.total_steps - step_}, [this](Index step) {
    const Index steps_per_epoch = options_.schedule.steps_per_epoch;
    const Index first = step % steps_per_epoch * options_.step.batch.batch + plan_->samples.first;
    return Feed::Wanted{step / steps_per_epoch, {first, plan_->samples.count}};
  });
}

void Trainer::enqueue_step() {
  if (!std::exchange(is_fed_, true)) start_feed();
  Feed::Balance balance;
  if (options_.task.counts_targets()) balance = std::bind_front(&Trainer::balance_of, this);
  const auto now = std::chrono::steady_clock::now();
  data_waits_.push_back(
      {now, feed_->deliver(static_cast<float>(options_.schedule.at(step_++)), balance)});
  executor_->run();
  readback_->take();
}

std::optional<StepMetrics> Trainer::read_metrics(bool drain) {
  if (readback_->pending() == 0 || (device_runs_behind_ && !drain && !readback_->full()))
    return std::nullopt;
  const Index index = step_ - readback_->pending();
  const std::vector<Tensor>& outputs = readback_->read();
  const float* totals = outputs[0].data<float>();
  const UpdateState& update = *outputs[1].data<UpdateState>();
  const auto batch = static_cast<double>(options_.step.batch.batch);
  const auto stamps = [&](std::size_t output) -> std::span<const Index> {
    if (output >= outputs.size()) return {};
    return {outputs[output].data<Index>(), static_cast<std::size_t>(outputs[output].elements())};
  };
  std::vector<Metric> scores;
  for (std::size_t i = 1; i < plan_->total_names.size(); ++i)
    scores.push_back({plan_->total_names[i], totals[i] / batch});
  StepMetrics metrics{.step = index + 1,
                      .epoch = index / options_.schedule.steps_per_epoch + 1,
                      .loss = totals[0] / batch,
                      .scores = std::move(scores),
                      .learning_rate = options_.schedule.at(index),
                      .loss_scale = update.loss_scale,
                      .gradient_norm = update.gradient_norm,
                      .skipped_in_a_row = update.skipped_in_a_row,
                      .data_wait = data_waits_.front(),
                      .lanes = lane_times(spans(), stamps(2)),
                      .stamps = stamps(2),
                      .upload_stamps = stamps(3)};
  data_waits_.pop_front();
  return metrics;
}

std::optional<Score> Trainer::validate(const std::function<bool()>& should_stop) {
  if (plan_->average && plan_->average->narrow_weights)
    device_.run(Convert{plan_->average->weights, plan_->average->narrow_weights});
  return evaluator_->run(cluster_.world(), {.on_round = watcher_, .should_stop = should_stop});
}

TrainingState Trainer::outline() const {
  const OptimizerTensors& optimizer = plan_->optimizer;
  const Graph& graph = *plan_->model.graph;
  const Weights parameters = outline_parameters(graph);
  const auto with_statistics = [&](const ModelTensors& model) {
    Weights weights = parameters;
    std::ranges::move(download_statistics(device_, model), std::back_inserter(weights));
    return weights;
  };
  TrainingState state{step_, with_statistics(plan_->model)};
  if (plan_->average) state.average = with_statistics(*plan_->average);
  for (std::size_t id = 0; id < parameters.size(); ++id) {
    if (!graph.parameters[id].is_frozen) state.first_slot.push_back(parameters[id]);
  }
  if (optimizer.second_slot) state.second_slot = state.first_slot;
  device_.read(&state.update, optimizer.state);
  return state;
}

}  // namespace lockstep
