#include "io/data/survey.h"
#include "src/app/doctor/checks.h"
#include "src/app/model_choice.h"
#include "src/app/pixel_scale.h"
#include "src/app/settings.h"
#include "src/app/training_data.h"
#include "src/runtime/number_text.h"
#include "src/train/checkpoint.h"

namespace lockstep::doctor {
namespace {

constexpr Index kSamplesToRead = 256;

std::optional<LoadedModel> check_loaded_file(Examination& exam) {
  const Options& options = exam.job.options;
  const std::string path = options.text(options.has("resume") ? "resume" : "load");
  std::optional<LoadedModel> loaded;
  if (path.empty()) return loaded;
  const std::string errors =
      exam.errors_of_collective([&] { loaded = load_model(exam.job, path); });
  if (errors.empty()) {
    exam.report({Status::ok, "load", path + " can be read"});
    return loaded;
  }
  exam.report({Status::failed, "load", errors});
  return std::nullopt;
}

// A resumed run takes its data from the checkpoint, unless told otherwise.
void inherit_data_options(Options& options, const LoadedModel& resumed) {
  for (const auto& [name, value] : resumed.run_options) {
    const OptionSpec* spec = find_option(name);
    if (spec != nullptr && spec->role == Role::source) options.assume(name, value);
  }
}

// Without splits on a rank that could not read it.
TrainingData check_data(Examination& exam, const LoadedModel* loaded) {
  Job& job = exam.job;
  TrainingData data;
  const std::string errors = exam.errors_of([&] {
    TrainingData opened = open_training_data(job, loaded);
    // A large set's index says nothing of whether its shards are there; their labels do.
    for (const io::SplitPtr& split : {opened.splits.train, opened.splits.val}) {
      if (split && job.cluster.machine().rank() == 0) io::survey(*split, kSamplesToRead);
    }
    data = std::move(opened);
  });
  const auto& [description, notes, train, val] = data.splits;
  const auto summary = [](const io::SplitPtr& split, const std::string& fingerprint) {
    return split ? fmt::format("{} (fingerprint {})", count_text(split->info().size), fingerprint)
                 : "none";
  };
  const std::string own =
      train ? fmt::format("{} to train on, {} to validate", summary(train, data.train_fingerprint),
                          summary(val, data.val_fingerprint))
            : "";
  const ByRank seen = exam.collect(own);

  if (!errors.empty()) {
    const bool all_failed = std::ranges::count(seen, "") == std::ssize(seen);
    exam.report(
        {Status::failed, "data",
         errors +
             (all_failed
                  ? ". Check --data and --val"
                  : ". Every node needs all data: use a shared file system, or copy it to each")});
  }
  if (!are_alike(seen)) {
    exam.report({Status::failed, "data",
                 fmt::format("the ranks see different data ({}). Copy one set to all nodes",
                             who_says_what(seen, exam.hosts))});
  } else if (errors.empty()) {
    exam.report(
        {Status::ok, "data", fmt::format("{}: {}; the same on every rank", description, own)});
  }
  for (const std::string& note : notes) job.log.warning("{}", note);
  return data;
}

}  // namespace

Index check_inputs(Examination& exam) {
  Job& job = exam.job;
  std::optional<LoadedModel> file = check_loaded_file(exam);
  if (file) file->is_resumed = job.options.has("resume");
  const LoadedModel* loaded = file ? &*file : nullptr;
  if (file && job.options.has("resume")) inherit_data_options(job.options, *file);
  const io::ChosenData splits = check_data(exam, loaded).splits;
  Graph graph;
  const std::string errors = exam.errors_of([&] {
    if (!job.cluster.is_root()) return;
    if (loaded != nullptr) require_input_scale(job.options, *loaded);
    const ModelCard card = card_for_training(job, splits.train.get(), loaded);
    if (splits.train && !job.options.has("resume"))
      check_training_values(job.options, card, splits);
    graph = build_network(card.network);
  });
  if (!errors.empty()) exam.report({Status::failed, "network", errors});
  if (!errors.empty() || !job.cluster.is_root()) return 0;
  exam.report({Status::ok, "network",
               fmt::format("{}: {} parameters", graph.name, count_text(graph.parameter_count()))});
  return most_checkpoint_bytes(graph);
}

}  // namespace lockstep::doctor
