#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/base/portable.h"

// A Keras model's JSON, with the differences between versions 2.0 to 3 taken out. It is only data.
namespace lockstep::io {

// One entry of a layer's `config`, or of a call's keyword arguments.
struct KerasSetting {
  std::string text;             // a string, or the class of an object
  std::vector<double> numbers;  // of all nested lists; booleans are 0 and 1, and null is NaN
};

// Null entries are left out. The config of an object in `key` is under "key.NAME".
struct KerasSettings : std::map<std::string, KerasSetting> {
  std::string text(const std::string& key, const std::string& otherwise = "") const;
  std::vector<double> numbers(const std::string& key, std::vector<double> otherwise = {}) const;
  // Rejects anything but one number.
  double number(const std::string& key, std::optional<double> otherwise = {}) const;
  bool is_on(const std::string& key, bool otherwise) const { return number(key, otherwise) != 0; }
};

// The output of one call of a layer.
struct KerasSource {
  std::string layer;
  Index call = 0;

  auto operator<=>(const KerasSource&) const = default;
};

struct KerasCall {
  std::vector<KerasSource> inputs;
  KerasSettings arguments;  // a number before the tensor is "x", and one after it "y"
};

// A layer, or a model, which is a layer that has layers.
struct KerasLayer {
  std::string kind, name;
  KerasSettings settings;
  std::vector<KerasCall> calls;  // within the model around it

  bool is_model = false;
  std::vector<KerasLayer> layers;  // of a Sequential too, with calls that chain them
  std::vector<KerasSource> inputs, outputs;
};

// Rejects what is no model, or is beyond the limits of io/limits.h.
KerasLayer parse_keras_model(std::string_view json);

// The first loss of a training config, in lower case and without underscores. Empty for none.
std::string parse_keras_loss(std::string_view json);

}  // namespace lockstep::io
