#pragma once

#include <filesystem>
#include <functional>

#include "io/formats/keras_file.h"
#include "src/runtime/model_card.h"
#include "src/runtime/weights.h"

namespace lockstep::keras {

// What a model leaves open about its images.
enum class OpenSize {
  none,
  shape,  // it takes a flat vector, so only the number of values is given
  size    // it takes any height and width
};

struct Imported {
  ModelCard card;
  Weights weights;
  OpenSize open_size = OpenSize::none;
  bool takes_raw_pixels = false;            // it rescales them itself
  std::vector<std::string> notes;           // where results may surprise
  std::vector<std::string> training_notes;  // where training differs from Keras's
};

// Rejects, by name, whatever it cannot carry over.
Imported import_file(const std::filesystem::path& path);

// As KerasFile::weight.
using WeightSource = std::function<std::vector<float>(
    const io::KerasLayer& layer, const std::string& role, const std::vector<Index>& extents)>;

Imported import_model(const io::KerasModel& model, const WeightSource& weights);

}  // namespace lockstep::keras
