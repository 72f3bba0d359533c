#pragma once

#include <filesystem>
#include <set>
#include <string>
#include <vector>

#include "kernels/base/named_tensor.h"

namespace lockstep::io {

// The network as it was trained, and not as today's passes rewrite it: they take a moment at
// loading, and what they make depends on the device.
struct EngineFile {
  std::string model;      // a ModelCard's JSON
  std::string precision;  // fp32, tf32, bf16 or fp16
  std::vector<NamedTensor> tensors;
};

// Atomically. With a 16-bit precision, the `rounded` tensors are stored in it.
void write_engine(const std::filesystem::path& path, EngineFile engine,
                  const std::set<std::string>& rounded);
EngineFile read_engine(const std::filesystem::path& path);

// By its first bytes, or by its name, so that a damaged one is reported as an engine.
bool is_engine(const std::filesystem::path& path);

}  // namespace lockstep::io
