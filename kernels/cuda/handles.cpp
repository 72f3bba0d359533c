#include "kernels/cuda/handles.h"

#include <algorithm>

#include "kernels/base/error.h"

namespace lockstep::cuda {

void check(cudaError_t status, const char* doing) {
  if (status != cudaSuccess) fail("CUDA failed while {}: {}", doing, cudaGetErrorString(status));
}

OwnedStream make_stream(bool urgent) {
  int least = 0;
  int greatest = 0;
  check(cudaDeviceGetStreamPriorityRange(&least, &greatest), "asking for stream priorities");
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, urgent ? greatest : least),
        "making a stream");
  return OwnedStream(stream);
}

OwnedEvent make_event(unsigned flags) {
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, flags), "making an event");
  return OwnedEvent(event);
}

std::shared_ptr<std::byte> allocate(Index bytes, Memory where) {
  const bool pinned = where == Memory::pinned;
  const std::size_t size = std::max<Index>(bytes, 1);
  void* memory = nullptr;
  const cudaError_t status =
      pinned ? cudaHostAlloc(&memory, size, cudaHostAllocDefault) : cudaMalloc(&memory, size);
  if (status == cudaErrorMemoryAllocation) {
    fail("no room for {} MiB of {} memory; use a smaller --batch or --micro-batch",
         ceil_div(bytes, 1 << 20), pinned ? "pinned host" : "GPU");
  }
  check(status, "allocating memory");
  if (pinned) return {static_cast<std::byte*>(memory), Release<cudaFreeHost>()};
  return {static_cast<std::byte*>(memory), Release<cudaFree>()};
}

Index free_device_bytes() {
  std::size_t free = 0;
  std::size_t total = 0;
  check(cudaMemGetInfo(&free, &total), "asking for the free memory");
  return static_cast<Index>(free);
}

void copy(cudaStream_t stream, void* target, const void* source, Index bytes) {
  check(cudaMemcpyAsync(target, source, bytes, cudaMemcpyDefault, stream), "copying");
}

}  // namespace lockstep::cuda
