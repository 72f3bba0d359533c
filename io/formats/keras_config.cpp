#include "io/formats/keras_config.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <set>

#include "io/limits.h"
#include "io/text.h"
#include "kernels/base/error.h"

namespace lockstep::io {
namespace {

using Json = nlohmann::json;

// A Sequential's input has no name in the file, and no layer's name is empty.
constexpr auto kChainStart = "";

Json parse_within_limits(std::string_view text) {
  if (std::ssize(text) > kMaxKerasConfigBytes)
    reject("its config has {} bytes, over the limit of {}", text.size(), kMaxKerasConfigBytes);
  return Json::parse(text, [](int depth, Json::parse_event_t, const Json&) {
    if (depth > kMaxKerasConfigDepth)
      reject("its config is nested deeper than the limit of {}", kMaxKerasConfigDepth);
    return true;
  });
}

const Json& member(const Json& object, const char* key) {
  static const Json kNull;
  return object.is_object() && object.contains(key) ? object[key] : kNull;
}

void collect_numbers(const Json& value, std::vector<double>& numbers) {
  if (value.is_array()) {
    for (const Json& item : value) collect_numbers(item, numbers);
  } else if (value.is_object()) {  // a wrapped tuple or array
    for (const Json* inner : {&member(value, "items"), &member(value, "value"),
                              &member(member(value, "config"), "value")}) {
      if (!inner->is_null()) collect_numbers(*inner, numbers);
    }
  } else if (value.is_boolean()) {
    numbers.push_back(value.get<bool>() ? 1 : 0);
  } else {
    numbers.push_back(value.is_number() ? value.get<double>() : NAN);
  }
}

void collect_settings(const Json& object, const std::string& prefix, KerasSettings& settings) {
  if (!object.is_object()) return;
  for (const auto& [key, value] : object.items()) {
    if (value.is_null()) continue;
    KerasSetting& setting = settings[prefix + key];
    if (value.is_string()) {
      setting.text = value;
      continue;
    }
    collect_numbers(value, setting.numbers);
    if (!value.is_object()) continue;
    const Json& config = member(value, "config");
    setting.text = value.value("class_name", "an object");
    if (config.is_string()) setting.text += " " + config.get<std::string>();
    if (prefix.empty()) collect_settings(config, key + ".", settings);
  }
}

// ["layer", call, tensor], and in Keras 2 perhaps keyword arguments.
bool is_source(const Json& value) {
  return value.is_array() && value.size() >= 3 && value[0].is_string() &&
         value[1].is_number_integer() && value[2].is_number_integer();
}

// Keras 2 has a number in a source's place, where an operator begins with one.
bool is_constant(const Json& value) {
  return value.is_array() && value.size() == 4 && value[0] == "_CONSTANT_VALUE";
}

void collect_sources(const Json& value, KerasCall& call) {
  if (is_constant(value)) {
    collect_numbers(value[2], call.arguments["x"].numbers);
    collect_sources(value[3], call);
  } else if (is_source(value)) {
    if (value[2] != 0) reject("layer '{}' has several outputs", value[0].get<std::string>());
    call.inputs.push_back({value[0], value[1]});
    if (value.size() < 4) return;
    collect_settings(value[3], "", call.arguments);
    collect_sources(value[3], call);
  } else if (member(value, "class_name") == "__keras_tensor__") {
    collect_sources(value.at("config").at("keras_history"), call);
  } else if (value.is_structured()) {
    for (const Json& item : value) collect_sources(item, call);
  }
}

KerasCall call_in(const Json& node) {
  KerasCall call;
  collect_sources(node, call);
  collect_settings(member(node, "kwargs"), "", call.arguments);
  const Json& arguments = member(node, "args");
  if (!arguments.is_array() || arguments.size() != 2) return call;
  if (arguments[0].is_number()) call.arguments["x"].numbers = {arguments[0].get<double>()};
  if (arguments[1].is_number()) call.arguments["y"].numbers = {arguments[1].get<double>()};
  return call;
}

std::vector<KerasSource> sources_in(const Json& value) { return call_in(value).inputs; }

void chain(KerasLayer& model) {
  KerasSource last{kChainStart};
  model.inputs = {last};
  for (KerasLayer& layer : model.layers) {
    layer.calls = {KerasCall{{last}}};
    last = {layer.name};
  }
  model.outputs = {last};
}

// Some versions count a nested model's own construction as its first call.
void count_calls_from_zero(KerasLayer& model) {
  std::vector<KerasSource*> sources;
  sources.reserve(model.layers.size() + model.outputs.size());
  for (KerasSource& source : model.outputs) sources.push_back(&source);
  std::set<std::string> shifted;
  for (KerasLayer& layer : model.layers) {
    if (layer.is_model) shifted.insert(layer.name);
    for (KerasCall& call : layer.calls) {
      for (KerasSource& source : call.inputs) sources.push_back(&source);
    }
  }
  for (const KerasSource* source : sources) {
    if (source->call <= 0) shifted.erase(source->layer);
  }
  for (KerasSource* source : sources) source->call -= shifted.contains(source->layer) ? 1 : 0;
}

KerasLayer layer_in(const Json& entry) {
  const Json& config = entry.at("config");
  KerasLayer layer{.kind = entry.at("class_name")};
  const Json& name = entry.contains("name") ? entry["name"] : member(config, "name");
  if (name.is_string()) layer.name = name;
  for (const Json& node : member(entry, "inbound_nodes")) layer.calls.push_back(call_in(node));

  // Before 2.2.3 a Sequential's config is the bare list of its layers.
  const Json& layers = config.is_array() ? config : member(config, "layers");
  const bool is_chain = layer.kind == "Sequential";
  layer.is_model =
      layers.is_array() && (is_chain || layer.kind == "Functional" || layer.kind == "Model");
  collect_settings(config, "", layer.settings);
  if (!layer.is_model) return layer;

  std::set<std::string> names;
  for (const Json& item : layers) {
    KerasLayer& inner = layer.layers.emplace_back(layer_in(item));
    if (inner.name.empty()) inner.name = fmt::format("unnamed_{}", layer.layers.size());
    if (!names.insert(inner.name).second) reject("it has two layers named '{}'", inner.name);
  }
  if (is_chain) {
    chain(layer);
  } else {
    layer.inputs = sources_in(config.at("input_layers"));
    layer.outputs = sources_in(config.at("output_layers"));
    count_calls_from_zero(layer);
  }
  return layer;
}

std::string loss_in(const Json& loss) {
  if (loss.is_string()) return loss;
  if (!loss.is_structured() || loss.empty()) return "";
  if (!loss.contains("class_name")) return loss_in(loss.front());
  return loss_in(member(loss, "config").is_string() ? loss["config"] : loss["class_name"]);
}

}  // namespace

std::string KerasSettings::text(const std::string& key, const std::string& otherwise) const {
  return contains(key) ? at(key).text : otherwise;
}

std::vector<double> KerasSettings::numbers(const std::string& key,
                                           std::vector<double> otherwise) const {
  if (contains(key)) otherwise = at(key).numbers;
  return otherwise;
}

double KerasSettings::number(const std::string& key, std::optional<double> otherwise) const {
  if (!contains(key) && otherwise) return *otherwise;
  const std::vector<double> all = numbers(key);
  if (all.size() != 1 || std::isnan(all[0])) reject("its '{}' is not one number", key);
  return all[0];
}

KerasLayer parse_keras_model(std::string_view json) {
  try {
    KerasLayer model = layer_in(parse_within_limits(json));
    if (!model.is_model) {
      reject(
          "its model is a '{}', which only its Python code can rebuild. Sequential and "
          "functional models are read",
          model.kind);
    }
    return model;
  } catch (const Json::exception& error) {
    reject("its config is unreadable ({}); save the model again", error.what());
  }
}

std::string parse_keras_loss(std::string_view json) {
  try {
    std::string name = lower_case(loss_in(member(parse_within_limits(json), "loss")));
    std::erase(name, '_');
    return name;
  } catch (const Json::exception&) {
    return "";  // Python writes Infinity and NaN, which are not JSON
  }
}

}  // namespace lockstep::io
