#include "src/model/model_choice.h"

#include "io/loader/loader.h"
#include "io/samples/generated.h"
#include "layers/graph/classifier.h"
#include "src/model/pixel_scale.h"
#include "src/support/number_text.h"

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

io::Framing with_choices(io::Framing framing, const InputChoices& given) {
  const io::Filter filter = given.filter.value_or(framing.filter);
  framing = given.crop.value_or(framing);
  framing.filter = filter;
  return framing;
}

void apply_choices(const ModelChoices& choices, ModelCard& card) {
  NetworkSpec& network = card.network;
  if (const auto size = choices.input.size)
    network.input = {size->first, size->second, network.input[2]};
  if (choices.classes > 0) network.classes = choices.classes;
  if (std::ssize(card.class_names) > network.classes) card.class_names.clear();
  card.conventions = choices.input.conventions.value_or(card.conventions);
}

// Training may follow its data's size, as the model that it makes keeps that.
void choose_training_size(Shape& input, const io::SplitInfo& data, const LoadedModel* loaded) {
  if (loaded == nullptr) return take_size(input, data);
  if (loaded->open_size == OpenSize::shape) return fit_flat_input(input, data, *loaded);
  const bool keeps_size = loaded->card.network.is_imported()
                              ? loaded->open_size == OpenSize::none
                              : io::are_photographs(data) && loaded->has_published_size;
  if (!keeps_size) take_size(input, data);
}

}  // namespace

io::Framing training_framing(const InputChoices& given, const io::SplitInfo& train, Index height,
                             Index width, double share) {
  return with_choices(
      io::framing_for_training(train, height, width, given.augmentation.resized_crop, share),
      given);
}

ModelCard card_for_training(const ModelChoices& choices, const io::Split* data,
                            const LoadedModel* loaded) {
  const bool is_imported = loaded != nullptr && loaded->card.network.is_imported();

  ModelCard card = loaded != nullptr
                       ? loaded->card
                       : ModelCard{usual_spec(choices.name.empty() ? "convnet" : choices.name)};
  card.data_options.clear();  // a checkpoint has them among its options
  NetworkSpec& network = card.network;
  if (choices.dropout) network.dropout = choices.dropout;
  if (data == nullptr) {
    apply_choices(choices, card);
    settle_scale_for_training(choices.input, card, nullptr, loaded);
    return card;
  }

  const io::SplitInfo& info = data->info();
  choose_training_size(network.input, info, loaded);
  if (is_imported) check_channels(network, info, loaded->file);
  network.input[2] = info.channels;
  network.classes = info.classes;
  card.class_names = info.class_names;
  card.learnt_plain_labels = info.class_names.empty();
  card.conventions = info.conventions;
  apply_choices(choices, card);
  settle_scale_for_training(choices.input, card, data, loaded);
  card.framing = training_framing(
      choices.input, info, network.input[0], network.input[1],
      loaded != nullptr && card.takes_centre() ? card.framing.share : io::Framing::kUsualShare);

  return card;
}

ModelCard card_for_inference(const ModelChoices& choices, const io::Split* data,
                             const LoadedModel& loaded) {
  ModelCard card = loaded.card;
  const bool lacks_size = loaded.open_size == OpenSize::size && !choices.input.size;
  if (data != nullptr) {
    if (loaded.open_size == OpenSize::shape)
      fit_flat_input(card.network.input, data->info(), loaded);
    check_channels(card.network, data->info(), loaded.file);
    if (lacks_size) choose_open_size(card.network.input, *data, loaded);
    if (card.class_names.empty()) card.class_names = data->info().class_names;
  } else if (lacks_size && card.network.is_imported()) {
    reject("{} takes images of any size, and an export has one; give --size", loaded.file);
  }
  apply_choices(choices, card);
  settle_scale_for_inference(choices.input, card, data, loaded);
  card.framing = with_choices(card.framing, choices.input);
  return card;
}

Graph network_for(const NetworkSpec& network, const ModelChoices& choices, bool reproducible,
                  int rank, int ranks) {
  Graph graph = build_network(network);
  if (!choices.splits_classifier) return graph;
  if (reproducible) {
    reject(
        "--shard-classifier adds up the softmax rank by rank, so the bits would depend on their "
        "number. Leave out --shard-classifier or --reproducible");
  }
  split_classifier(graph, rank, ranks);
  return graph;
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
