#include "src/app/inference.h"

#include <chrono>

#include <fmt/format.h>

#include "io/data/hold_out.h"

#include "kernels/mpi/agreement.h"
#include "src/app/announcements.h"
#include "src/app/engines.h"
#include "src/app/pixel_scale.h"
#include "src/app/settings.h"
#include "src/plan/memory_fit.h"
#include "src/runtime/number_text.h"

namespace lockstep {
namespace {

// Of the run's own data, what it has not trained on. False if this is other data.
bool take_held_out_part(io::ChosenData& data, const ModelCard& card) try {
  const auto number = [&](const char* key) { return card.data_options.at(key); };
  const io::SplitPtr part =
      io::hold_out(data.val, {std::stod(number("val-fraction")), std::stoull(number("seed"))})
          .second;
  if (fmt::format("{:016x}", part->fingerprint()) != card.data_options.at("held-out")) return false;
  data.val = part;
  data.description += ", as far as the run held it out";
  return true;
} catch (const std::exception&) {  // too small to be the run's
  return false;
}

// A checkpoint of version 1 does not record its framing, but the run's own images show it.
void recover_framing(LoadedModel& loaded, const io::Split& data, Log& log) {
  io::Framing& framing = loaded.card.framing;
  if (framing.fit != io::Framing::Fit::by_proportions || loaded.train_fingerprint.empty() ||
      !data.info().encoded)
    return;
  const std::string fingerprint = fmt::format("{:016x}", data.fingerprint());
  if (fingerprint != loaded.train_fingerprint && fingerprint != loaded.val_fingerprint) return;
  const Shape& input = loaded.card.network.input;
  framing = io::framing_for_training(data.info(), input[0], input[1], false);
  log.info("load     this is the run's own data; --centre-crop {} treats other images alike",
           framing.fit == io::Framing::Fit::stretch ? "none" : fmt::to_string(framing.share));
}

io::ChosenData open_data(Job& job, const std::string& command, const LoadedModel& loaded) {
  const Options& options = job.options;
  const bool learnt_generated_set =
      !loaded.run_options.empty() && !loaded.run_options.contains("data");
  if (learnt_generated_set && !options.has("data"))
    return generated_data_for(card_for_inference(job, nullptr, loaded).network, 1);
  Options inherited = options;
  const std::map<std::string, std::string>& read_with = loaded.card.data_options;
  const std::filesystem::path path = options.required("data", command);
  const bool is_own = read_with.contains("place") && read_with.at("place") == hash_of_place(path);
  for (const char* name : {"images", "labels", "shape", "label-base"}) {
    if (read_with.contains(name)) inherited.assume(name, read_with.at(name));
  }
  // A file of labels belongs to the images that it came with.
  if (is_own && read_with.contains("labels-file"))
    inherited.assume(
        "labels",
        (std::filesystem::canonical(path) / read_with.at("labels-file")).lexically_normal());
  io::DataOptions wishes = data_options(inherited);
  wishes.inherits_labels = !options.has("labels") && !options.has("label-base");
  wishes.inherits_images = !options.has("images");
  wishes.inherits_shape = !options.has("shape");
  wishes.outputs = wishes.classes = loaded.card.network.classes;
  wishes.class_names = loaded.card.class_names;
  wishes.learnt_plain_labels = loaded.card.learnt_plain_labels;
  wishes.channels = loaded.channels();
  wishes.labels_optional = command == "predict";
  read_like(options, loaded, wishes);
  const std::string asked = options.text("split");
  const bool wants_held_out = loaded.card.data_options.contains("held-out") &&
                              (asked == "val" || (asked.empty() && command == "eval"));
  io::ChosenData data = io::open_for_evaluation(options.required("data", command),
                                                wants_held_out ? "" : asked, wishes);
  if (wants_held_out && data.val->info().name == "train" &&
      !take_held_out_part(data, loaded.card) && (is_own || !asked.empty())) {
    reject(
        "{} is not as it was when the run held out a part, so that part is not known. Give other "
        "data, or --split train for all of it, which includes training samples",
        options.text("data"));
  }
  io::reject_if_blank(*data.val);
  return data;
}

}  // namespace

Inference::Inference(Job& job, const std::string& command, bool verifies) : job_(job) {
  const Options& options = job.options;
  LoadedModel loaded = load_model(job, options.required("load", command));
  require_input_scale(options, loaded);
  take_precision(job, loaded);
  io::ChosenData data;
  on_every_rank(job.world(), [&] { data = open_data(job, command, loaded); });
  split_ = data.val;
  if (!options.has("centre-crop") && !options.has("size"))
    recover_framing(loaded, *split_, job.log);
  if (job.world().size() > 1)
    job.require_same("data", fmt::format("set {:016x}", split_->fingerprint()));
  if (const auto trained = loaded.run_options.find("precision");
      trained != loaded.run_options.end() && trained->second != "fp32" &&
      !options.is_set("precision")) {
    job.log.warning("this runs in fp32; --precision {} repeats the training run's own validation",
                    trained->second);
  }
  on_every_rank(job.world(), [&] { card_ = card_for_inference(job, split_.get(), loaded); });
  graph_ = network_for(job, card_.network);
  const Weights weights = exact_weights(graph_, std::move(loaded.weights), loaded.file);

  back_end_ = job.open_back_end();
  announce_cores(job, back_end_.device->facts());
  job.log.info("data     {}: split '{}', {}", data.description, split_->info().name,
               counted(split_->info().size, "sample"));
  for (const std::string& note : data.notes) job.log.warning("{}", note);
  job.log.info("input    {}", card_.input_text());

  prepare(engine_, *back_end_.device, weights, true);
  if (!verifies) return;
  if (options.text("precision") == "tf32") without_tf32_ = job.open_back_end("fp32");
  prepare(plain_, without_tf32_.device ? *without_tf32_.device : *back_end_.device, weights, false);
}

void Inference::prepare(Runner& runner, Device& device, const Weights& weights, bool optimised) {
  const Options& options = job_.options;
  const DeviceFacts facts = device.facts();
  const DType activations = optimised ? compute_format(options).activations : DType::f32;
  Evaluator::Options wishes{.batch = ceil_div(options.integer("batch"), job_.world().size()),
                            .framing = card_.framing,
                            .fill = card_.fill(),
                            .workers = job_.loader_threads(facts)};
  if (optimised) wishes.engine = Caches{facts.threads, facts.cache_bytes};

  runner.device = &device;
  const ModelTensors& model = runner.model.emplace(
      graph_, BucketOptions(), ComputeFormat{activations, facts.pixel_alignment});
  on_every_rank(job_.world(), [&] {
    Evaluator::Options trial = wishes;
    const auto bytes_for = [&](Index batch) {
      trial.batch = batch;
      return Evaluator(model, split_, trial).bytes_needed();
    };
    trial.workers = 0;
    check_evaluation_memory(graph_, std::min(wishes.batch, split_->info().size),
                            job_.world().size(), facts.free_bytes, bytes_for);
  });
  Evaluator& evaluator = runner.evaluator.emplace(model, split_, wishes);
  tune(device, evaluator.program());
  share_pool(device, {&evaluator.program()});
  upload_model(device, model, weights, card_.normalization);
  evaluator.prepare(device);
}

Score Inference::run(const std::function<void(const Evaluator::Batch&)>& on_round) {
  const Index samples = split_->info().size;
  const auto report = [&](const Evaluator::Batch& batch) {
    if (on_round) on_round(batch);
    const Index done = batch.samples.first + batch.samples.count * job_.world().size();
    job_.log.progress(std::min(done, samples), samples, "running");
  };
  const auto start = std::chrono::steady_clock::now();
  const Score score = engine_.evaluator->run(job_.world(), {.on_round = report}).value();
  const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
  job_.log.end_progress();
  job_.log.info("time     {:.3f} s, {:.1f} images/s", seconds.count(),
                static_cast<double>(samples) / seconds.count());
  return score;
}

Comparison Inference::compare() {
  const Comparison found = lockstep::compare(
      {*engine_.evaluator, *engine_.device}, {*plain_.evaluator, *plain_.device}, job_.world(),
      [&](Index done, Index rounds) { job_.log.progress(done, rounds, "verifying"); });
  job_.log.end_progress();
  return found;
}

}  // namespace lockstep
