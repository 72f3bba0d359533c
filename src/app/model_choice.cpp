#include "src/app/model_choice.h"

#include <fmt/ranges.h>

#include "io/data/generated.h"
#include "io/loader/augmentation.h"
#include "io/text.h"
#include "src/app/pixel_scale.h"
#include "src/app/settings.h"
#include "src/runtime/number_text.h"

namespace lockstep {
namespace {

void take_size(Shape& input, const io::SplitInfo& data) {
  if (!data.varying()) input = {data.height, data.width, input[2]};
}

// A flat input takes images of any shape that has so many values.
void fit_flat_input(Shape& input, const io::SplitInfo& data, const LoadedModel& loaded) {
  const Shape stored{data.height, data.width, data.channels};
  if (!data.varying() && stored.elements() == input.elements()) {
    input = stored;
  } else if (input[0] != input[1]) {
    reject("{} takes {} values, but the data's images are {}", loaded.file, input.elements(),
           data.shape_text());
  }
}

// For weights that name no size. An array's is its own, but the size that image files share is one
// that another file could take away.
void choose_open_size(Shape& input, const io::Split& data, const LoadedModel& loaded) {
  const io::SplitInfo& info = data.info();
  if (!info.encoded) return take_size(input, info);
  const bool is_photograph = info.size == 1 && (info.height != info.width ||
                                                info.height * info.width > io::kSmallImagePixels);
  if (info.varying() || is_photograph || (info.height == input[0] && info.width == input[1]))
    return;
  reject(
      "{} does not say which size it takes. Give --size {}x{} to use images such as {} as they "
      "are, "
      "or --size {} for the usual size",
      loaded.file, info.height, info.width, data.place(0), input[0]);
}

void check_channels(const NetworkSpec& network, const io::SplitInfo& data,
                    const std::string& file) {
  if (data.channels == network.input[2]) return;
  reject("{} was trained on images of {}, but the data's are {}",
         file.empty() ? network.name : file, counted(network.input[2], "channel"),
         data.shape_text());
}

void apply_options(const Options& options, ModelCard& card) {
  NetworkSpec& network = card.network;
  if (const auto size = given_size(options))
    network.input = {size->first, size->second, network.input[2]};
  network.classes = options.integer("classes", network.classes);
  if (std::ssize(card.class_names) > network.classes) card.class_names.clear();
  if (options.has("conventions")) card.conventions = options.is_on("conventions");
}

// Training may follow its data's size, as the model that it makes keeps that.
void choose_training_size(Shape& input, const io::SplitInfo& data, const LoadedModel* loaded) {
  if (loaded == nullptr) return take_size(input, data);
  if (loaded->open_size == keras::OpenSize::shape) return fit_flat_input(input, data, *loaded);
  const bool are_photographs = data.encoded && data.height * data.width > io::kSmallImagePixels;
  const bool keeps_size = loaded->card.network.is_imported()
                              ? loaded->open_size == keras::OpenSize::none
                              : are_photographs && loaded->has_published_size;
  if (!keeps_size) take_size(input, data);
}

// Makes the options say what was settled.
void record_choices(Options& options, const ModelCard& card, const io::SplitInfo& data) {
  const Shape& input = card.network.input;
  const bool is_implied =
      card.network.is_imported() || (input[0] == data.height && input[1] == data.width);
  if (input[0] == input[1] || !is_implied)
    options.assume("size", fmt::format("{}x{}", input[0], input[1]));
  options.assume("classes", std::to_string(card.network.classes));
  options.assume("scale", fmt::to_string(card.normalization.scale));
  options.assume("mean", fmt::to_string(fmt::join(card.normalization.mean, ",")));
  options.assume("std", fmt::to_string(fmt::join(card.normalization.deviation, ",")));
}

}  // namespace

ModelCard card_for_training(Job& job, const io::Split* data, const LoadedModel* loaded) {
  Options& options = job.options;
  const bool is_imported = loaded != nullptr && loaded->card.network.is_imported();
  if (!is_imported)
    options.assume("model", loaded != nullptr ? loaded->card.network.name : "convnet");
  ModelCard card = loaded != nullptr ? loaded->card : ModelCard{usual_spec(options.text("model"))};
  card.data_options.clear();  // a checkpoint has them among its options
  NetworkSpec& network = card.network;
  if (options.has("dropout")) network.dropout = options.real("dropout");
  if (data == nullptr) {
    apply_options(options, card);
    settle_scale_for_training(options, card, nullptr, loaded);
    return card;
  }

  const io::SplitInfo& info = data->info();
  choose_training_size(network.input, info, loaded);
  if (is_imported) {
    check_channels(network, info, loaded->file);
    for (const std::string& note : io::pieces_of(loaded->training_notes, "\n"))
      job.log.warning("unlike in Keras, {}", note);
  }
  network.input[2] = info.channels;
  network.classes = info.classes;
  card.class_names = info.class_names;
  card.learnt_plain_labels = info.class_names.empty();
  card.conventions = info.conventions;
  apply_options(options, card);
  settle_scale_for_training(options, card, data, loaded);
  card.framing = training_framing(
      options, info, network.input[0], network.input[1],
      loaded != nullptr && card.takes_centre() ? card.framing.share : io::Framing::kUsualShare);
  record_choices(options, card, info);
  return card;
}

ModelCard card_for_inference(Job& job, const io::Split* data, const LoadedModel& loaded) {
  const Options& options = job.options;
  ModelCard card = loaded.card;
  const bool lacks_size = loaded.open_size == keras::OpenSize::size && !options.has("size");
  if (data != nullptr) {
    if (loaded.open_size == keras::OpenSize::shape)
      fit_flat_input(card.network.input, data->info(), loaded);
    check_channels(card.network, data->info(), loaded.file);
    if (lacks_size) choose_open_size(card.network.input, *data, loaded);
    if (card.class_names.empty()) card.class_names = data->info().class_names;
  } else if (lacks_size && card.network.is_imported()) {
    reject("{} takes images of any size, and an export has one; give --size", loaded.file);
  }
  apply_options(options, card);
  settle_scale_for_inference(options, card, data, loaded);
  card.framing = with_options(card.framing, options);
  return card;
}

io::ChosenData generated_data_for(const NetworkSpec& network, Index batch) {
  io::GeneratedOptions set{.channels = network.input[2],
                           .height = network.input[0],
                           .width = network.input[1],
                           .classes = network.classes};
  set.train_samples = std::max(set.train_samples, 4 * batch);
  // A smoke test of a large network should not spend its time validating.
  if (set.height * set.width > 64 * 64) set.val_samples = 32;
  return io::generated_data(set);
}

}  // namespace lockstep
