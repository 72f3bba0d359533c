#include "src/app/inference.h"

#include "src/app/settings.h"
#include "src/runtime/agreement.h"

namespace lockstep {
namespace {

io::ChosenData open_data(const Options& options, const LoadedModel& loaded, bool needs_labels) {
  if (!options.has("data"))
    return generated_data_for(card_for_inference(options, nullptr, loaded).network, 1);
  io::DataOptions wishes = data_options(options);
  wishes.classes = loaded.card.network.classes;
  wishes.class_names = loaded.card.class_names;
  wishes.channels = loaded.card.network.input[2];
  wishes.labels_optional = !needs_labels;
  return io::open_for_evaluation(options.text("data"), options.text("split"), wishes);
}

}  // namespace

Inference::Inference(Job& job, const std::string& command, bool needs_labels) : job_(job) {
  const Options& options = job.options;
  LoadedModel loaded = load_model(job, options.required("load", command));
  io::ChosenData data;
  on_every_rank(job.world(), [&] { data = open_data(options, loaded, needs_labels); });
  split_ = data.val;
  card_ = card_for_inference(options, &split_->info(), loaded);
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
