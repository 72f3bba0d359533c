#include "src/app/inference.h"

#include "src/app/settings.h"
#include "src/runtime/agreement.h"

namespace lockstep {
namespace {

io::ChosenData open_data(Job& job, const std::string& command, const LoadedModel& loaded) {
  const Options& options = job.options;
  const bool learnt_generated_set =
      !loaded.run_options.empty() && !loaded.run_options.contains("data");
  if (learnt_generated_set && !options.has("data"))
    return generated_data_for(card_for_inference(job, nullptr, loaded).network, 1);
  io::DataOptions wishes = data_options(options);
  wishes.classes = loaded.card.network.classes;
  wishes.class_names = loaded.card.class_names;
  wishes.channels = loaded.card.network.input[2];
  wishes.labels_optional = command == "predict";
  return io::open_for_evaluation(options.required("data", command), options.text("split"), wishes);
}

}  // namespace

Inference::Inference(Job& job, const std::string& command) : job_(job) {
  const Options& options = job.options;
  LoadedModel loaded = load_model(job, options.required("load", command));
  io::ChosenData data;
  on_every_rank(job.world(), [&] { data = open_data(job, command, loaded); });
  split_ = data.val;
  if (job.world().size() > 1)
    job.require_same("data", fmt::format("set {:016x}", split_->fingerprint()));
  if (const auto trained = loaded.run_options.find("precision");
      trained != loaded.run_options.end() && trained->second != "fp32" &&
      !options.is_set("precision")) {
    job.log.warning("this runs in fp32; --precision {} repeats the training run's own validation",
                    trained->second);
  }
  card_ = card_for_inference(job, &split_->info(), loaded);
  graph_ = build_network(card_.network);
  const Weights weights = exact_weights(graph_, std::move(loaded.weights), loaded.file);

  back_end_ = job.open_back_end();
  job.log.info("data     {}: split '{}', {}", data.description, split_->info().name,
               counted(split_->info().size, "sample"));
  for (const std::string& note : data.notes) job.log.warning("{}", note);

  Device& device = *back_end_.device;
  const DeviceFacts facts = device.facts();
  model_.emplace(graph_, BucketOptions(),
                 ComputeFormat{compute_format(options).activations, facts.pixel_alignment});
  evaluator_.emplace(
      *model_, split_,
      Evaluator::Options{.batch = ceil_div(options.integer("batch"), job.world().size()),
                         .centre_crop = card_.centre_crop,
                         .workers = loader_workers(options, split_->info(), facts)});
  tune(device, evaluator_->program());
  share_pool(device, {&evaluator_->program()});
  upload_model(device, *model_, weights, card_.normalization);
  evaluator_->prepare(device);
}

}  // namespace lockstep
