#pragma once

#include <optional>

#include "io/data/data_set.h"
#include "io/hdf5/reader.h"

// Which of the datasets in somebody's HDF5 file are the images, the labels and the class names.
namespace lockstep::io {

struct Hdf5Choice {
  std::string split;  // empty if the datasets' names tell none
  h5::Dataset images;
  std::optional<h5::Dataset> labels;
  std::vector<std::string> class_names;
};

// One choice for each split. Refuses, listing what there is, where there is doubt.
std::vector<Hdf5Choice> choose_datasets(const h5::Reader& file, const DataOptions& options,
                                        DataSet& notes);

}  // namespace lockstep::io
