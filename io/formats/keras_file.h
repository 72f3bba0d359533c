#pragma once

#include <filesystem>

#include "io/formats/keras_config.h"
#include "io/hdf5/reader.h"

namespace lockstep::io {

// A model or its weights, as Keras saves them in HDF5.
bool is_keras_file(const std::filesystem::path& path);

// What a model's file says beside its weights.
struct KerasModel {
  KerasLayer root;
  int major_version = 0;
  std::string backend;
  std::string loss;  // see parse_keras_loss
};

// Its refusals continue the sentence "cannot import FILE: ".
class KerasFile {
 public:
  explicit KerasFile(const std::filesystem::path& path);

  const KerasModel& model() const { return model_; }

  // The weight that Keras calls `role` ("kernel") of a layer of model(), which must have `extents`.
  std::vector<float> weight(const KerasLayer& layer, const std::string& role,
                            const std::vector<Index>& extents);

 private:
  std::vector<std::string> names_in(const std::string& group, const std::string& attribute) const;
  void find_weights(const KerasLayer& top_layer);

  h5::Reader reader_;
  KerasModel model_;
  std::map<const KerasLayer*, const KerasLayer*> top_layers_;  // whose group holds the weights
  std::map<std::pair<const KerasLayer*, std::string>, std::string> datasets_;
};

}  // namespace lockstep::io
