#include "io/files/folder_claim.h"
#include "kernels/mpi/agreement.h"
#include "src/app/announcements.h"
#include "src/app/commands/commands.h"
#include "src/app/freezing.h"
#include "src/app/model_choice.h"
#include "src/app/pixel_scale.h"
#include "src/app/resuming.h"
#include "src/app/settings.h"
#include "src/app/training_data.h"
#include "src/app/tuning.h"
#include "src/runtime/initial_weights.h"
#include "src/runtime/number_text.h"
#include "src/train/hooks/hooks.h"

namespace lockstep::commands {
namespace {

// Until a save has been timed, the time limit reckons with a slow, shared file system.
constexpr double kSlowDiskBytesPerSecond = 50e6;

TrainingData open_data(Job& job, const LoadedModel* loaded) {
  TrainingData data;
  on_every_rank(job.world(), [&] { data = open_training_data(job, loaded); });
  job.require_same("data", data.identity());
  if (job.options.integer("eval-every") == 0) data.splits.val = nullptr;
  return data;
}

TrainingState fresh_state(Job& job, const Graph& graph, std::optional<LoadedModel>& loaded) {
  const Options& options = job.options;
  TrainingState state{
      .weights = initial_weights(graph, options.choice<Init>("init"), options.integer("seed")),
      .update = first_update_state(options)};
  if (loaded)
    adopt_weights(state.weights, graph, std::move(loaded->weights), loaded->file, job.log);
  return state;
}

TrainingState saved_state(const Graph& graph, Resumed& resumed) {
  TrainingState state = std::move(resumed.checkpoint.state);
  state.weights = exact_weights(graph, std::move(state.weights), resumed.file);
  return state;
}

// The run's folder, and rank 0's claim on it.
class Output {
 public:
  // An existing folder is claimed at once. A new one waits until the run is known to be sound, so
  // that a mistake in the options leaves nothing behind.
  explicit Output(Job& job) : job_(job) {
    if (job.options.has("out")) folder_.emplace(job.options.text("out"));
    on_root(job.world(), [&] {
      if (folder_ && std::filesystem::exists(folder_->path())) claim_.emplace(folder_->path());
    });
  }

  const RunFolder* named_folder() const { return folder_ ? &*folder_ : nullptr; }

  const RunFolder& open(const std::optional<Resumed>& resumed) {
    on_root(job_.world(), [&] {
      if (!folder_) folder_ = RunFolder::make_new("runs");
      if (!claim_) claim_late();
      job_.options.assume("out", folder_->path());
      folder_->prepare();
      if (resumed && resumed->is_newest_in_folder) {
        RunFolder::set_aside(resumed->damaged);
      } else {
        folder_->set_results_aside(job_.log);
      }
      folder_->write_config(ini_text(job_.options, kTrain), job_.log);
    });
    return folder_.emplace(job_.world().broadcast(job_.options.text("out")));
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

void add_hooks(Loop& loop, Job& job, const RunFolder& folder, const RunIdentity& identity,
               bool holds_first_state, StopVote& vote, const DeviceFacts& device) {
  const Options& options = job.options;
  const TrainerOptions& settings = loop.trainer().options();
  const Accountant& accountant = loop.emplace<Accountant>(job.cluster);
  on_root(job.world(), [&] {
    loop.add(hooks::console(folder, settings, accountant, job.log));
    loop.add(hooks::metrics_log(folder, loop, options.integer("log-every")));
    loop.add(hooks::tensorboard(folder, loop.step(), options.integer("log-every")));
  });
  add_timeline(loop, job);
  loop.add(hooks::preemption(vote));
  loop.add(hooks::divergence(settings.step.update.dynamic_loss_scale,
                             job.cluster.is_root() ? std::optional(folder) : std::nullopt,
                             job.log));
  if (loop.trainer().can_validate())
    loop.add(hooks::validation(options.integer("eval-every"), vote));
  if (options.has("stop-after-steps"))
    loop.add(hooks::pause_after(options.integer("stop-after-steps")));
  const Index every_steps = options.integer(
      "checkpoint-every", options.integer("checkpoint-epochs") * settings.schedule.steps_per_epoch);
  loop.add(hooks::checkpoints(job.cluster, folder, identity,
                              {every_steps, options.integer("keep"), holds_first_state}, vote,
                              job.log));
  loop.add(hooks::summary(folder, job.cluster, device, job.is_oversubscribed(device), accountant));
}

}  // namespace

ExitCode train(Job& job) {
  Options& options = job.options;
  Output output(job);
  std::optional<Resumed> resumed = find_checkpoint(job, output.named_folder());
  std::optional<LoadedModel> loaded;
  if (resumed) {
    loaded = {.file = resumed->file, .card = resumed->checkpoint.identity.card, .is_resumed = true};
    if (options.has("model")) loaded->card.network.name = options.text("model");
  } else if (options.has("load")) {
    loaded = load_model(job, options.text("load"));
    require_input_scale(options, *loaded);
  }
  assume_dependent_defaults(options);

  const TrainingData data = open_data(job, loaded ? &*loaded : nullptr);
  const io::SplitInfo& train_set = data.splits.train->info();
  ModelCard card;
  on_every_rank(job.world(), [&] {
    card = card_for_training(job, data.splits.train.get(), loaded ? &*loaded : nullptr);
    if (!resumed) check_training_values(options, card, data.splits);
  });
  if (card.network.classes == 1) {
    reject(
        "the data has only the class '{}', so there is nothing to learn. Check its folders or "
        "labels, or give --classes",
        train_set.class_name(0));
  }
  Graph graph = network_for(job, card.network);
  freeze_tensors(options, graph, loaded ? &*loaded : nullptr);
  TrainerOptions settings = trainer_options(options, train_set, card);

  const BackEnd back_end = job.open_back_end();
  const DeviceFacts device = back_end.device->facts();
  settings.workers = job.loader_threads(device);
  announce_cores(job, device);
  RunIdentity identity{card,
                       options.effective(kTrain),
                       data.train_fingerprint,
                       data.val_fingerprint,
                       settings.schedule.total_steps,
                       fmt::format("{} with {}, {}", device.model,
                                   counted(device.threads, "thread"), back_end.libraries)};
  identity.train_digest = digest_of(job, data.splits.train);
  identity.val_digest = digest_of(job, data.splits.val);
  if (resumed) check_same_run(*resumed, identity, job.log);
  identity.sums = choose_sums(job, *back_end.device, graph, data.splits.train, settings,
                              resumed ? resumed->checkpoint.identity.sums : SumChoice());

  Trainer trainer(
      *back_end.device, job.cluster, graph, data.splits.train, data.splits.val, settings,
      [&] { return resumed ? saved_state(graph, *resumed) : fresh_state(job, graph, loaded); });
  const RunFolder& folder = output.open(resumed);
  announce_run(job, data.splits, card, graph, trainer);
  job.log.info(
      "out      {}{}", folder.path().string(),
      resumed ? fmt::format("; resuming at step {} from {}", trainer.step(), resumed->file) : "");

  const bool continues_here = resumed && resumed->is_newest_in_folder;
  ValidationRecord validations = resumed ? resumed->checkpoint.validations : ValidationRecord();
  if (!continues_here) validations.best.reset();  // that one's file is in another folder
  if (resumed && validates_on_other_data(*resumed, identity)) {
    validations = {};
    job.log.warning("the validation data has changed, so the best checkpoint is chosen anew");
    on_root(job.world(), [&] { folder.keep_a_copy_of_the_best(job.log); });
  }
  StopVote vote(job.world(), options.has("time-limit") ? seconds_of(options.text("time-limit")) : 0,
                static_cast<double>(most_checkpoint_bytes(graph)) / kSlowDiskBytesPerSecond);
  Loop loop(trainer, validations);
  add_hooks(loop, job, folder, identity,
            continues_here && resumed->file != folder.best_checkpoint(), vote, device);
  loop.run();
  return loop.is_pausing() ? ExitCode::paused : ExitCode::finished;
}

}  // namespace lockstep::commands
