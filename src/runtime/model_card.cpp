#include "src/runtime/model_card.h"

#include <nlohmann/json.hpp>

#include "kernels/base/error.h"

namespace lockstep {
namespace {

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

}  // namespace

std::string ModelCard::to_json() const {
  nlohmann::json card{{"name", network.name},           {"height", network.input[0]},
                      {"width", network.input[1]},      {"channels", network.input[2]},
                      {"classes", network.classes},     {"class_names", class_names},
                      {"scale", normalization.scale},   {"mean", normalization.mean},
                      {"std", normalization.deviation}, {"centre_crop", centre_crop},
                      {"float_pixels", float_pixels}};
  if (network.is_imported()) card["description"] = json_of(network.layers);
  if (!label_options.empty()) card["label_options"] = label_options;
  return card.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

ModelCard ModelCard::from_json(const std::string& text, const std::string& file) {
  try {
    const auto card = nlohmann::json::parse(text);
    // For a later release whose .safetensors exports have a key that must not be ignored.
    if (card.contains("version")) refuse_if_newer(card.at("version"), 1, file);
    const auto extent = [&](const char* key) {
      const auto value = whole_number(card.at(key), file);
      if (value < 1 || value > 1 << 24)
        reject("{} describes a network with {} = {}", file, key, value);
      return value;
    };
    return {.network = {card.at("name"),
                        {extent("height"), extent("width"), extent("channels")},
                        extent("classes"),
                        std::nullopt,
                        description_in(card, file)},
            .normalization = {card.at("scale"), card.at("mean"), card.at("std")},
            .class_names = card.at("class_names"),
            .centre_crop = card.at("centre_crop"),
            .float_pixels = card.at("float_pixels"),
            .label_options = card.value("label_options", std::map<std::string, std::string>())};
  } catch (const nlohmann::json::exception& error) {
    reject("{} has an unreadable description of its network: {}", file, error.what());
  }
}

}  // namespace lockstep
