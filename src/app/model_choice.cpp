#include "src/app/model_choice.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <utility>

#include "io/data/generated.h"
#include "io/loader/augmentation.h"
#include "io/text.h"
#include "src/runtime/number_text.h"

namespace lockstep {
namespace {

void take_size(Shape& input, const io::SplitInfo& data) {
  if (!data.varying()) input = {data.height, data.width, input[2]};
}

// An imported network keeps its input, and images are resized to it, unless it left that open.
void fit_imported(Shape& input, const io::SplitInfo& data, const LoadedModel& loaded) {
  if (loaded.open_size == keras::OpenSize::size) take_size(input, data);
  if (loaded.open_size != keras::OpenSize::shape) return;
  const Shape stored{data.height, data.width, data.channels};
  if (!data.varying() && stored.elements() == input.elements()) {
    input = stored;
  } else if (input[0] != input[1]) {
    reject("{} takes {} values, but the data's images are {}", loaded.file, input.elements(),
           data.shape_text());
  }
}

void check_channels(const NetworkSpec& network, const io::SplitInfo& data,
                    const std::string& file) {
  if (data.channels == network.input[2]) return;
  reject("{} was trained on images of {}, but the data's are {}",
         file.empty() ? network.name : file, counted(network.input[2], "channel"),
         data.shape_text());
}

double usual_scale(bool float_pixels) { return float_pixels ? 1 : 1.0 / 255; }

// A scale belongs to a pixel type, and weights from elsewhere bring neither.
void take_pixel_type(Job& job, ModelCard& card, const io::SplitInfo& data, bool has_own_scale) {
  const bool floats = data.pixel_type != DType::u8;
  if (floats == std::exchange(card.float_pixels, floats) || job.options.has("scale")) return;
  card.normalization.scale *= usual_scale(floats) / usual_scale(!floats);
  if (!has_own_scale) return;
  job.log.warning(
      "the network was trained on {}, and this data has {}; taking floats to run from 0 to 1, the "
      "scale is {}. --scale overrides that",
      floats ? "bytes" : "floats", floats ? "floats" : "bytes", card.normalization.scale);
}

// Six digits read well in config.ini.
std::vector<double> scaled(std::vector<double> values, double scale) {
  for (double& value : values)
    value = std::strtod(fmt::format("{:.6g}", value * scale).c_str(), nullptr);
  return values;
}

void apply_options(const Options& options, ModelCard& card) {
  NetworkSpec& network = card.network;
  if (options.has("size"))
    network.input = {options.integer("size"), options.integer("size"), network.input[2]};
  network.classes = options.integer("classes", network.classes);
  if (std::ssize(card.class_names) > network.classes) card.class_names.clear();

  Normalization& normalization = card.normalization;
  normalization.scale = options.real("scale", normalization.scale);
  for (const auto& [name, values] :
       {std::pair{"mean", &normalization.mean}, {"std", &normalization.deviation}}) {
    if (options.has(name)) *values = options.reals(name);
    if (values->size() == 1 || std::ssize(*values) == network.input[2]) continue;
    reject(
        "--{} {} has {} values, but the images have {}. Give one value, or one for each channel, "
        "with a point for decimals",
        name, fmt::join(*values, ","), values->size(), counted(network.input[2], "channel"));
  }
}

}  // namespace

ModelCard card_for_training(Job& job, const io::SplitInfo* data, const LoadedModel* loaded) {
  Options& options = job.options;
  const bool is_imported = loaded != nullptr && loaded->card.network.is_imported();
  if (!is_imported)
    options.assume("model", loaded != nullptr ? loaded->card.network.name : "convnet");
  ModelCard card = loaded != nullptr ? loaded->card : ModelCard{usual_spec(options.text("model"))};
  card.label_options.clear();  // a checkpoint has them among its options
  NetworkSpec& network = card.network;
  if (is_imported && data != nullptr) {
    fit_imported(network.input, *data, *loaded);
    check_channels(network, *data, loaded->file);
    for (const std::string& note : io::pieces_of(loaded->training_notes, "\n"))
      job.log.warning("unlike in Keras, {}", note);
  }
  const bool is_foreign = loaded != nullptr && loaded->is_foreign;
  const bool turns_grey = data != nullptr && data->channels == 1 && network.input[2] == 3;
  const bool keeps_normalization =
      loaded != nullptr && !is_foreign &&
      (data == nullptr || data->channels == network.input[2] || turns_grey);
  if (keeps_normalization && turns_grey) {
    for (auto* values : {&card.normalization.mean, &card.normalization.deviation})
      *values = scaled({std::reduce(values->begin(), values->end())}, 1.0 / std::ssize(*values));
  }
  if (!keeps_normalization)
    card.normalization = {options.real("scale", usual_scale(card.float_pixels))};
  if (data != nullptr) {
    take_pixel_type(job, card, *data, keeps_normalization && loaded->has_own_scale);
    network.input[2] = data->channels;
    if (!is_imported) take_size(network.input, *data);
    network.classes = data->classes;
    card.class_names = data->class_names;
    if (!keeps_normalization && !is_foreign && !data->mean.empty()) {
      card.normalization.mean = scaled(data->mean, card.normalization.scale);
      card.normalization.deviation = scaled(data->deviation, card.normalization.scale);
      std::ranges::replace(card.normalization.deviation, 0.0, 1.0);  // a constant channel
    }
  }
  apply_options(options, card);
  if (options.has("dropout")) network.dropout = options.real("dropout");
  card.centre_crop = io::Augmentation::parse(options.text("augment")).resized_crop;
  if (data == nullptr) return card;

  if (network.input[0] == network.input[1])
    options.assume("size", std::to_string(network.input[0]));
  options.assume("classes", std::to_string(network.classes));
  options.assume("scale", fmt::to_string(card.normalization.scale));
  options.assume("mean", fmt::to_string(fmt::join(card.normalization.mean, ",")));
  options.assume("std", fmt::to_string(fmt::join(card.normalization.deviation, ",")));
  return card;
}

ModelCard card_for_inference(Job& job, const io::SplitInfo* data, const LoadedModel& loaded) {
  ModelCard card = loaded.card;
  if (data != nullptr) {
    fit_imported(card.network.input, *data, loaded);
    check_channels(card.network, *data, loaded.file);
    take_pixel_type(job, card, *data, loaded.has_own_scale);
    if (loaded.is_foreign) take_size(card.network.input, *data);
    if (card.class_names.empty()) card.class_names = data->class_names;
  } else if (loaded.open_size == keras::OpenSize::size && !job.options.has("size")) {
    reject("{} takes images of any size, and an export has one; give --size", loaded.file);
  }
  apply_options(job.options, card);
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
