#include "io/files/folder_claim.h"
#include "io/text.h"
#include "kernels/mpi/agreement.h"
#include "src/app/commands/commands.h"
#include "src/app/options/defaults.h"
#include "src/app/setup/announcements.h"
#include "src/app/setup/devices.h"
#include "src/app/setup/resuming.h"
#include "src/model/freezing.h"
#include "src/model/initial_weights.h"
#include "src/model/model_choice.h"
#include "src/model/onnx/import/import.h"
#include "src/model/pixel_scale.h"
#include "src/model/positions.h"
#include "src/model/rates.h"
#include "src/model/task_choice.h"
#include "src/model/value_range.h"
#include "src/support/number_text.h"
#include "src/support/once_for_all.h"
#include "src/train/hooks/hooks.h"
#include "src/train/load_model.h"
#include "src/train/training_data.h"
#include "src/tune/choose_sums.h"

namespace lockstep::commands {
namespace {

// Until a save has been timed, the time limit reckons with a slow, shared file system.
constexpr double kSlowDiskBytesPerSecond = 50e6;

TrainingData open_data(Job& job, const RunDescription& run, const LoadedModel* loaded,
                       SampleCache& cache) {
  TrainingData data;
  once_for_all(job.world(), [&] {
    cache.open(run.data.reading, [&](const io::DataOptions& reading) {
      DataChoices choices = run.data;
      choices.reading = reading;
      data = open_training_data(choices, run.model, run.trainer.step.batch.batch, loaded);
    });
  });
  job.require_same("data", data.identity());
  if (run.pace.eval_every == 0) data.splits.val = nullptr;
  return data;
}

TrainingState fresh_state(Job& job, const RunDescription& run, const Graph& graph,
                          std::optional<LoadedModel>& loaded) {
  TrainingState state{
      .weights = initial_weights(graph, run.init.value_or(Init::kaiming), run.trainer.seed),
      .update = run.first_update};
  if (!loaded) return state;
  if (!loaded->draws_weights) {
    adopt_weights(state.weights, graph, std::move(loaded->weights), loaded->file, job.log);
    return state;
  }
  for (const NamedTensor& fixed : loaded->weights) {
    const auto own = std::ranges::find(state.weights, fixed.name, &NamedTensor::name);
    if (own != state.weights.end() && own->shape == fixed.shape && own->is_whole()) *own = fixed;
  }
  return state;
}

LoadedModel load_for_training(Job& job, const RunDescription& run) {
  LoadedModel loaded = load_model(job, run.model);
  loaded.draws_weights = run.init && onnx::is_onnx_name(loaded.file);
  if (loaded.draws_weights) {
    job.log.info("load     the network of {}; --init draws new weights", loaded.file);
    std::erase_if(loaded.weights, [&](const NamedTensor& tensor) {
      return std::ranges::count(loaded.card.frozen, tensor.name) == 0;
    });
  } else {
    require_input_scale(run.model.input, loaded);
  }
  for (const std::string& note : io::pieces_of(loaded.training_notes, "\n"))
    job.log.warning("{}", note);
  return loaded;
}

TrainingState saved_state(const Graph& graph, Resumed& resumed) {
  TrainingState state = std::move(resumed.checkpoint.state);
  state.weights = exact_weights(graph, std::move(state.weights), resumed.file);
  if (!state.average.empty())
    state.average = exact_weights(graph, std::move(state.average), resumed.file);
  return state;
}

// A change of --model is found among the options, unless the checkpoint holds the network itself.
void name_resumed_network(const std::string& name, LoadedModel& resumed) {
  NetworkSpec& network = resumed.card.network;
  if (name.empty()) return;
  if (network.is_imported() && name != network.name)
    reject("cannot continue from {}: its network is {}, and now there is --model {}", resumed.file,
           network.name, name);
  network.name = name;
}

void check_monitor(const Monitor& monitor, TaskKind task, bool validates) {
  if (!validates && (monitor.patience > 0 || !monitor.key.empty())) {
    reject(
        "--{} needs validation, and this run has none; give --val or --val-fraction, and no "
        "--eval-every 0",
        monitor.patience > 0 ? "early-stop" : "monitor");
  }
  const std::vector<std::string> keys = score_keys(task);
  if (!monitor.key.empty() && std::ranges::count(keys, monitor.key) == 0)
    reject("--monitor {} is no metric of the task {}, which has {}", monitor.key, name_of(task),
           io::listed(keys));
}

ValidationRecord earlier_validations(Job& job, const std::optional<Resumed>& resumed,
                                     const RunIdentity& identity, const RunFolder& folder) {
  if (!resumed) return {};
  if (validates_on_other_data(*resumed, identity)) {
    job.log.warning("the validation data has changed, so the best checkpoint is chosen anew");
    on_root(job.world(), [&] { folder.keep_a_copy_of_the_best(job.log); });
    return {};
  }
  ValidationRecord validations = resumed->checkpoint.validations;
  if (!resumed->is_newest_in_folder) validations.best.reset();  // its file is in another folder
  return validations;
}

// The run's folder, and rank 0's claim on it.
class Output {
 public:
  // An existing folder is claimed at once. A new one waits until the run is known to be sound, so
  // that a mistake in the options leaves nothing behind.
  Output(Job& job, const std::string& out) : job_(job) {
    if (!out.empty()) folder_.emplace(out);
    on_root(job.world(), [&] {
      if (folder_ && std::filesystem::exists(folder_->path())) claim_.emplace(folder_->path());
    });
  }

  const RunFolder* named_folder() const { return folder_ ? &*folder_ : nullptr; }

  const RunFolder& open(const std::optional<Resumed>& resumed, Options recorded) {
    on_root(job_.world(), [&] {
      if (!folder_) folder_ = RunFolder::make_new("runs");
      if (!claim_) claim_late();
      recorded.assume("out", folder_->path());
      folder_->prepare();
      if (resumed && resumed->is_newest_in_folder) {
        RunFolder::set_aside(resumed->damaged);
      } else {
        folder_->set_results_aside(job_.log);
      }
      folder_->write_config(ini_text(recorded, kTrain), job_.log);
    });
    return folder_.emplace(job_.world().broadcast(recorded.text("out")));
  }

 private:
  void claim_late() {
    claim_.emplace(folder_->path());
    if (!folder_->has_checkpoints()) return;
    reject(
        "another job has begun a run in {} while this one was starting. Start this one again to "
        "continue that run, or give another --out",
        folder_->path().string());
  }

  Job& job_;
  std::optional<RunFolder> folder_;
  std::optional<io::FolderClaim> claim_;
};

void add_hooks(Loop& loop, Job& job, const RunDescription& run, const RunFolder& folder,
               const RunIdentity& identity, bool holds_first_state, StopVote& vote,
               const BackEnd& back_end) {
  const TrainerOptions& settings = loop.trainer().options();
  const Accountant& accountant = loop.emplace<Accountant>(job.cluster);
  const Previews* previews = nullptr;
  if (loop.trainer().can_validate())
    previews = &loop.emplace<Previews>(loop, job.world(), folder, identity.card.class_names,
                                       std::ref(job.log));
  on_root(job.world(), [&] {
    loop.add(hooks::console(folder, settings, accountant, job.log));
    loop.add(hooks::metrics_log(folder, loop, run.pace.log_every));
    loop.add(hooks::tensorboard(folder, loop.step(), run.pace.log_every, previews));
  });
  add_timeline(loop, job, run);
  loop.add(hooks::preemption(vote));
  loop.add(hooks::divergence(settings.step.update.dynamic_loss_scale,
                             job.cluster.is_root() ? std::optional(folder) : std::nullopt,
                             job.log));
  if (loop.trainer().can_validate()) loop.add(hooks::validation(run.pace.eval_every, vote));
  if (run.pace.stop_after_steps > 0) loop.add(hooks::pause_after(run.pace.stop_after_steps));
  const Index every_steps = run.pace.checkpoint_steps > 0
                                ? run.pace.checkpoint_steps
                                : run.pace.checkpoint_epochs * settings.schedule.steps_per_epoch;
  loop.add(hooks::checkpoints(job.cluster, folder, identity,
                              {every_steps, run.pace.keep, holds_first_state}, vote, job.log));
  const DeviceFacts device = back_end.device->facts();
  loop.add(hooks::summary(folder, job.cluster, device, back_end.libraries,
                          is_oversubscribed(job.cluster, device), accountant));
}

}  // namespace

ExitCode train(Job& job, const Invocation& call) {
  Output output(job, call.run.out);
  Options options = call.options;
  std::optional<Resumed> resumed = find_checkpoint(job, call.run, output.named_folder(), options);
  const RunDescription run = resolve(options);

  std::optional<LoadedModel> loaded;
  if (resumed) {
    loaded = {.file = resumed->file, .card = resumed->checkpoint.identity.card, .is_resumed = true};
    name_resumed_network(run.model.name, *loaded);
  } else if (!run.model.load.empty()) {
    loaded = load_for_training(job, run);
  }

  SampleCache cache(job, run.cache);
  const TrainingData data = open_data(job, run, loaded ? &*loaded : nullptr, cache);
  const io::SplitInfo& train_set = data.splits.train->info();
  ModelCard card;
  once_for_all(job.world(), [&] {
    card = card_for_training(run.model, data.splits.train.get(), loaded ? &*loaded : nullptr);
    if (!resumed) check_training_values(run.model.input, card, data.splits);
  });
  if (card.network.classes == 1 && takes_classes(card.task.loss.kind)) {
    reject(
        "the data has only the class '{}', so there is nothing to learn. Check its folders or "
        "labels, or give --classes",
        train_set.class_name(0));
  }
  Graph graph =
      network_for(card, run.model, run.is_reproducible(), job.world().rank(), job.world().size());
  if (loaded && !loaded->is_resumed) fit_positions(*loaded, graph, job.log);
  const std::vector<std::string> frozen =
      freeze_tensors(run.model.freeze, graph, loaded ? &*loaded : nullptr);
  scale_rates(run.model.rates, graph);
  check_monitor(run.monitor, card.task.kind, data.splits.val != nullptr);
  const std::optional<Graph> val_graph = network_for_validation(card, graph);
  const Options recorded =
      with_dependent_defaults(with_settled_model(options, card, train_set, frozen));
  TrainerOptions settings = fit_recipe(resolve(recorded).trainer, run.length, train_set, card);
  settings.val_graph = val_graph ? &*val_graph : nullptr;

  const BackEnd back_end = open_device(job, run, run.precision.value);
  const DeviceFacts device = back_end.device->facts();
  settings.fit_to(back_end, run.cores, job.cluster);
  announce_cores(job, run, device);
  RunIdentity identity{card,
                       recorded.effective(kTrain),
                       data.train_fingerprint,
                       data.val_fingerprint,
                       settings.schedule.total_steps,
                       fmt::format("{} with {}, {}", device.model,
                                   counted(device.threads, "thread"), back_end.libraries)};
  if (is_added(run.model.name)) identity.options.erase("model");  // only its plugin knows the name
  if (resumed) check_same_run(*resumed, identity, job.log);
  identity.sums = choose_sums(job, run.tuning, *back_end.device, graph, data.splits.train, settings,
                              resumed ? resumed->checkpoint.identity.sums : SumChoice());

  Trainer trainer(
      *back_end.device, job.cluster, graph, data.splits.train, data.splits.val, settings, [&] {
        return resumed ? saved_state(graph, *resumed) : fresh_state(job, run, graph, loaded);
      });
  const Index checkpoint_bytes = most_checkpoint_bytes(graph, settings.step.update);
  cache.start(2 * checkpoint_bytes);
  identity.train_digest = digest_of(job, data.splits.train, cache);
  identity.val_digest = digest_of(job, data.splits.val, cache);
  if (resumed) check_same_data(*resumed, identity);
  const RunFolder& folder = output.open(resumed, recorded);
  announce_run(job, run, data.splits, card, graph, trainer);
  job.log.info(
      "out      {}{}", folder.path().string(),
      resumed ? fmt::format("; resuming at step {} from {}", trainer.step(), resumed->file) : "");

  const bool continues_here = resumed && resumed->is_newest_in_folder;
  StopVote vote(job.world(), run.pace.time_limit,
                static_cast<double>(checkpoint_bytes) / kSlowDiskBytesPerSecond);
  Loop loop(trainer, earlier_validations(job, resumed, identity, folder), run.monitor);
  loop.add(hooks::cache_report(cache));
  add_hooks(loop, job, run, folder, identity,
            continues_here && resumed->file != folder.best_checkpoint(), vote, back_end);
  loop.run();
  return loop.is_pausing() ? ExitCode::paused : ExitCode::finished;
}

}  // namespace lockstep::commands
