#pragma once

#include <map>
#include <string>

#include "kernels/cuda/launcher.h"

namespace lockstep::cuda {

// Two streams, and buffers of 64 floats: zeros on the device, and in pinned memory.
struct Bench {
  static constexpr int kCount = 64;
  static constexpr Index kBytes = kCount * sizeof(float);

  Bench();
  static float* floats(const std::shared_ptr<std::byte>& memory) {
    return reinterpret_cast<float*>(memory.get());
  }

  OwnedStream first = make_stream(false), second = make_stream(false);
  OwnedEvent event = make_event();
  std::shared_ptr<std::byte> a = allocate(kBytes, Memory::device);
  std::shared_ptr<std::byte> b = allocate(kBytes, Memory::device);
  std::shared_ptr<std::byte> pinned = allocate(kBytes, Memory::pinned);
};

// A small program that has one mistake in it, or with `bug` false has none.
using Plant = void (*)(Bench& bench, bool bug);

std::map<std::string, Plant> planted_kernels();
void fill(cudaStream_t stream, float* target, float value);

}  // namespace lockstep::cuda
