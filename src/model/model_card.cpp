#include "src/model/model_card.h"

#include <fmt/ranges.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "io/files/hash.h"
#include "io/text.h"
#include "kernels/base/error.h"

namespace lockstep {
namespace {

constexpr Index kCardVersion = 2;

nlohmann::json json_of(const Description& description) {
  nlohmann::json layers;
  for (const auto& [kind, name, inputs, settings] : description)
    layers.push_back({{"kind", kind}, {"name", name}, {"inputs", inputs}, {"settings", settings}});
  return {{"version", kDescriptionVersion}, {"layers", layers}};
}

// The library would cast a fraction, or a number beyond the integer's range, without a word.
Index whole_number(const nlohmann::json& value, const std::string& file) {
  if (value.is_number_float())
    reject("{} describes its network with {}, which is no whole number", file, value.dump());
  return value.get<Index>();
}

void refuse_if_newer(const nlohmann::json& version, Index newest, const std::string& file) {
  if (whole_number(version, file) <= newest) return;
  reject("{} describes its network in version {}, and this release reads up to {}; use a newer one",
         file, version.dump(), newest);
}

Description description_in(const nlohmann::json& card, const std::string& file) {
  if (!card.contains("description")) return {};
  const nlohmann::json& stored = card.at("description");
  refuse_if_newer(stored.at("version"), kDescriptionVersion, file);
  Description description;
  for (const nlohmann::json& layer : stored.at("layers")) {
    for (const nlohmann::json& input : layer.at("inputs")) whole_number(input, file);
    description.push_back(
        {layer.at("kind"), layer.at("name"), layer.at("inputs"), layer.at("settings")});
  }
  if (description.empty()) reject("{} describes a network without layers", file);
  return description;
}

// Version 1 read files without their conventions, and chose the framing by the data at hand.
nlohmann::json upgraded_card(nlohmann::json card) {
  const io::Framing::Fit fit =
      card.at("centre_crop") ? io::Framing::Fit::centre : io::Framing::Fit::by_proportions;
  card.update({{"fit", name_of(fit)},
               {"crop", io::Framing::kUsualShare},
               {"interpolation", name_of(io::Filter::bilinear)},
               {"conventions", false},
               {"white", card.at("float_pixels") ? 0 : 255},
               {"data_mean", nlohmann::json::array()},
               {"data_std", nlohmann::json::array()},
               {"plain_labels", false},
               {"data_options", nlohmann::json::object()},
               {"frozen", nlohmann::json::array()}});
  return card;
}

template <class Enum>
Enum named_in(const nlohmann::json& name, std::initializer_list<Enum> choices,
              const std::string& file) {
  for (const Enum choice : choices) {
    if (name_of(choice) == name.get<std::string>()) return choice;
  }
  reject("{} describes its input with '{}', which is not known", file, name.get<std::string>());
}

void check_input(const ModelCard& card, const std::string& file) {
  const auto fits = [&](const std::vector<double>& values, std::size_t otherwise) {
    return values.size() == otherwise || std::ssize(values) == card.network.input[2];
  };
  const Normalization& pixels = card.normalization;
  if (card.framing.share >= 0.01 && card.framing.share <= 1 && card.white >= 0 &&
      pixels.scale > 0 && fits(pixels.mean, 1) && fits(pixels.deviation, 1) &&
      fits(card.typical.mean, 0) && card.typical.deviation.size() == card.typical.mean.size())
    return;
  reject("{} describes its input with a crop, scale, mean or std that is out of range", file);
}

std::string short_list(const std::vector<double>& values) {
  std::vector<std::string> texts;
  texts.reserve(values.size());
  for (const double value : values) texts.push_back(fmt::format("{:g}", value));
  return values.size() <= 4 ? fmt::to_string(fmt::join(texts, ",")) : io::listed(texts, 3);
}

}  // namespace

double likely_white(const io::Statistics& pixels) {
  // Values between 0 and 1 with the mean m have a variance of at most m (1 - m).
  constexpr double kSlack = 0.01;  // for noise and overshoot
  const auto lies_within = [&](double white) {
    for (std::size_t c = 0; c < pixels.mean.size(); ++c) {
      const double mean = pixels.mean[c] / white, deviation = pixels.deviation[c] / white;
      const bool is_centred = mean < deviation / 100;
      if (deviation * deviation > mean * (1 - mean) + (is_centred ? 0 : kSlack)) return false;
    }
    return true;
  };
  return lies_within(1) ? 1 : lies_within(255) ? 255 : io::kWhiteOfSixteenBits;
}

std::string hash_of_place(const std::filesystem::path& data) {
  std::error_code unreadable;
  const std::filesystem::path place =
      std::filesystem::weakly_canonical(std::filesystem::absolute(data, unreadable), unreadable);
  return fmt::format("{:016x}", io::hash_of(place.native()));
}

std::vector<double> ModelCard::fill() const {
  std::vector<double> values = typical.mean;
  for (double& value : values) value /= normalization.scale;
  return values;
}

std::string ModelCard::input_text() const {
  const double divisor = 1 / normalization.scale;
  const bool is_fraction = divisor > 1 && std::abs(divisor - std::round(divisor)) < 1e-6;
  return fmt::format(
      "{}, at {}x{} ({}); (pixel * scale {} - mean {}) / std {}{}", framing.to_string(),
      network.input[0], network.input[1], name_of(framing.filter),
      is_fraction ? fmt::format("1/{:.0f}", divisor) : fmt::format("{:g}", normalization.scale),
      short_list(normalization.mean), short_list(normalization.deviation),
      conventions ? "" : "; --conventions off");
}

std::string ModelCard::to_json() const {
  nlohmann::json card{{"version", kCardVersion},
                      {"name", network.name},
                      {"height", network.input[0]},
                      {"width", network.input[1]},
                      {"channels", network.input[2]},
                      {"classes", network.classes},
                      {"class_names", class_names},
                      {"scale", normalization.scale},
                      {"mean", normalization.mean},
                      {"std", normalization.deviation},
                      {"fit", name_of(framing.fit)},
                      {"crop", framing.share},
                      {"centre_crop", takes_centre()},
                      {"interpolation", name_of(framing.filter)},
                      {"conventions", conventions},
                      {"float_pixels", float_pixels},
                      {"white", white},
                      {"data_mean", typical.mean},
                      {"data_std", typical.deviation},
                      {"plain_labels", learnt_plain_labels},
                      {"data_options", data_options},
                      {"frozen", frozen}};
  if (network.is_imported()) card["description"] = json_of(network.layers);
  return card.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

ModelCard ModelCard::from_json(const std::string& text, const std::string& file) {
  using enum io::Framing::Fit;
  try {
    auto card = nlohmann::json::parse(text);
    if (card.contains("version")) refuse_if_newer(card.at("version"), kCardVersion, file);
    if (card.value("version", 1) == 1) card = upgraded_card(card);
    const auto extent = [&](const char* key) {
      const auto value = whole_number(card.at(key), file);
      if (value < 1 || value > 1 << 24)
        reject("{} describes a network with {} = {}", file, key, value);
      return value;
    };
    ModelCard result{
        .network = {card.at("name"),
                    {extent("height"), extent("width"), extent("channels")},
                    extent("classes"),
                    std::nullopt,
                    description_in(card, file)},
        .normalization = {card.at("scale"), card.at("mean"), card.at("std")},
        .class_names = card.at("class_names"),
        .framing = {named_in(card.at("fit"), {stretch, centre, by_proportions}, file),
                    card.at("crop"),
                    named_in(card.at("interpolation"),
                             {io::Filter::bilinear, io::Filter::bicubic, io::Filter::aliased},
                             file)},
        .conventions = card.at("conventions"),
        .float_pixels = card.at("float_pixels"),
        .white = card.at("white"),
        .typical = {card.at("data_mean"), card.at("data_std")},
        .learnt_plain_labels = card.at("plain_labels"),
        .data_options = card.at("data_options"),
        .frozen = card.at("frozen")};
    check_input(result, file);
    return result;
  } catch (const nlohmann::json::exception& error) {
    reject("{} has an unreadable description of its network: {}", file, error.what());
  }
}

}  // namespace lockstep
