#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "kernels/base/named_tensor.h"

namespace lockstep::io {

struct Safetensors {
  std::vector<NamedTensor> tensors;  // in the order of their data in the file
  std::map<std::string, std::string> metadata;

  bool operator==(const Safetensors&) const = default;
};

// Floats of any width, and integers, become float. A scalar has a shape of rank 0 and one value.
Safetensors read_safetensors(const std::filesystem::path& path);

// As F32, atomically. Scalars named `*num_batches_tracked` are written as I64, as PyTorch has them.
void write_safetensors(const std::filesystem::path& path, const Safetensors& contents);

}  // namespace lockstep::io
