#pragma once

#include <filesystem>

#include "io/samples/data_set.h"

// From a path to splits, whatever kind of data lies there.
namespace lockstep::io {

// Opens anything that `pack` reads or writes. Ranks call it on their own, and it reads little.
DataSet open_data_set(const std::filesystem::path& path, const DataOptions& options = {});

// Trains on `split` (--split; if empty, `train` or the only one). Validates on `val` (--val; if
// empty, the data's own `val` split, or what is held out), whose labels follow the training set's
// class names. Classes that are those of a loaded network keep their outputs.
ChosenData open_for_training(const std::filesystem::path& data, const std::filesystem::path& val,
                             const std::string& split, const DataOptions& wishes = {});

// Evaluates `split` (--split; if empty, `val` or the only one).
ChosenData open_for_evaluation(const std::filesystem::path& data, const std::string& split,
                               const DataOptions& options = {});

}  // namespace lockstep::io
