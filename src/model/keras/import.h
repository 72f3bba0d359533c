#pragma once

#include <filesystem>
#include <functional>

#include "io/formats/keras_file.h"
#include "src/model/loaded_model.h"

namespace lockstep::keras {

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
