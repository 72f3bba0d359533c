#pragma once

#include <map>
#include <string>
#include <vector>

#include "layers/networks/catalog.h"

namespace lockstep {

// input = (pixel * scale - mean) / deviation. One value serves all channels.
struct Normalization {
  double scale = 1.0 / 255;
  std::vector<double> mean{0};
  std::vector<double> deviation{1};
};

constexpr auto kCardKeyInSafetensors = "lockstep";

// What it takes, beside the weights, to use a trained network. Files carry it as JSON.
struct ModelCard {
  NetworkSpec network;
  Normalization normalization;
  std::vector<std::string> class_names;              // may be empty
  bool centre_crop = false;                          // it was trained on resized crops
  bool float_pixels = false;                         // and on floats, to which the scale belongs
  std::map<std::string, std::string> label_options;  // the run's --labels and --label-base

  std::string to_json() const;
  static ModelCard from_json(const std::string& text, const std::string& file);
};

}  // namespace lockstep
