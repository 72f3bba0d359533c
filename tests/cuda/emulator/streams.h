#pragma once

#include <cuda_runtime_api.h>

#include <chrono>
#include <functional>

#include "tests/cuda/emulator/clock.h"

namespace lockstep::emulator {

struct Work {
  const char* name = "";  // lasts as long as the process
  std::function<void()> run;
  std::function<void(Epoch)> on_issue;  // optional; on the host, and again at each graph launch
};

// Puts work on a stream, or into the graph that the stream is capturing.
void submit(cudaStream_t stream, Work work);
// The same for a kernel or a library's call, which is counted.
void submit_launch(cudaStream_t stream, Work work);
bool is_capturing(cudaStream_t stream);
const char* last_work_on(cudaStream_t stream);

// For calls that allocate or wait.
void forbid_during_capture(const char* call);
void synchronise_device();
int live_graphs();
// For running work: timed events see this much more time pass.
void pretend_to_take(std::chrono::seconds time);

}  // namespace lockstep::emulator
