#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "kernels/base/shape.h"

namespace lockstep::testing {

struct Array {
  Shape shape;
  std::vector<double> values;
};

// Runs an ONNX file by the operators' specification, in plain loops. Throws on what it lacks.
Array run_onnx(const std::filesystem::path& path, const Array& input);

std::map<std::string, std::string> onnx_metadata(const std::filesystem::path& path);

}  // namespace lockstep::testing
