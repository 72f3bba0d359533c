#pragma once

#include <cuda_runtime_api.h>

#include <exception>
#include <memory>
#include <type_traits>

#include "kernels/api/device.h"

namespace lockstep::cuda {

// Fails unless the call succeeded. `doing` completes "CUDA failed while ...".
void check(cudaError_t status, const char* doing);

// Most of CUDA's releases wait for the GPU, which after an error may be waiting for a rank that
// will never come. So nothing is released while an error unwinds: the process is about to end.
template <auto kRelease>
struct Release {
  template <class T>
  void operator()(T* handle) const {
    if (std::uncaught_exceptions() == 0) kRelease(handle);
  }
};

template <class Handle, auto kRelease>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Release<kRelease>>;

using OwnedStream = Owned<cudaStream_t, cudaStreamDestroy>;
using OwnedEvent = Owned<cudaEvent_t, cudaEventDestroy>;

OwnedStream make_stream(bool urgent);
OwnedEvent make_event(unsigned flags = cudaEventDisableTiming);
std::shared_ptr<std::byte> allocate(Index bytes, Memory where);
Index free_device_bytes();

void copy(cudaStream_t stream, void* target, const void* source, Index bytes);

}  // namespace lockstep::cuda
