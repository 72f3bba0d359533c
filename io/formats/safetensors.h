#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "io/files/file.h"
#include "kernels/base/named_tensor.h"
#include "kernels/base/tensor.h"

namespace lockstep::io {

struct Safetensors {
  std::vector<NamedTensor> tensors;  // in the order of their data in the file
  std::map<std::string, std::string> metadata;

  bool operator==(const Safetensors&) const = default;
};

// Floats of any width, and integers, become float. A scalar has a shape of rank 0 and one value.
// The format takes up the file from byte `start` on.
Safetensors read_safetensors(const std::filesystem::path& path, Index start = 0);

// As F32, atomically. Scalars named `*num_batches_tracked` are written as I64, as PyTorch has them.
void write_safetensors(const std::filesystem::path& path, const Safetensors& contents);
// The same into a file from byte `start` on. `narrow_types` gives some tensors f16 or bf16.
void write_safetensors(const File& file, Index start, const Safetensors& contents,
                       const std::map<std::string, DType>& narrow_types);

// What comes before the values, in a file of one F32 tensor.
std::string safetensors_header(const std::string& name, const Shape& shape);

}  // namespace lockstep::io
