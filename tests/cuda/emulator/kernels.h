#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>

// What a kernel's launch and its threads ask of the emulator.
namespace lockstep::emulator {

struct KernelCall {
  const char* signature;             // tells kernels apart in messages
  void (*run)(const void* closure);  // one thread
  const void* closure;               // the arguments, which are copied at once
  std::size_t closure_bytes;
};

cudaError_t launch(const cudaLaunchConfig_t& config, const KernelCall& call);

void block_barrier();
std::uint64_t shuffle(unsigned lanes, std::uint64_t bits, int lane_xor);
void fence();
// A read that bypasses the multiprocessor's cache, and so sees what other threads have fenced.
void read_coherently(void* target, const void* source, std::size_t bytes);
void write(void* target, const void* source, std::size_t bytes);
unsigned increment_atomically(unsigned* counter, unsigned limit);

}  // namespace lockstep::emulator
