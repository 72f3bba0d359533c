#include "kernels/cuda/convolution/timing.h"

#include <algorithm>
#include <chrono>
#include <limits>

#include "kernels/base/error.h"
#include "kernels/cuda/convolution/scratch.h"

namespace lockstep::cuda {
namespace {

constexpr int kEnginesToTime = 10;
constexpr int kTimedRuns = 3;  // the first keeps the GPU busy while the others are queued
constexpr float kNever = std::numeric_limits<float>::infinity();
// Makes a small, ordinary number in all three types. Tensor cores run faster on zeros.
constexpr int kFillByte = 0x2c;

// An engine whose first run takes this many times the best so far gets no second.
constexpr float kHopeless = 2;

// The least time of `runs` runs, in milliseconds; kNever if the engine does not run.
float least_time(cudnnHandle_t handle, cudaStream_t stream, const ConvPlan& plan,
                 const Descriptor& operands, int runs) {
  std::vector<OwnedEvent> marks(runs + 1);
  std::ranges::generate(marks, [] { return make_event(cudaEventDefault); });
  check(cudaEventRecord(marks[0].get(), stream), "timing a convolution");
  const auto start = std::chrono::steady_clock::now();
  for (int run = 1; run <= runs; ++run) {
    if (cudnnBackendExecute(handle, plan.descriptor.get(), operands.get()) != CUDNN_STATUS_SUCCESS)
      return kNever;
    check(cudaEventRecord(marks[run].get(), stream), "timing a convolution");
  }
  const std::chrono::duration<float, std::milli> queueing =
      std::chrono::steady_clock::now() - start;
  check(cudaStreamSynchronize(stream), "timing a convolution");
  float least = kNever;
  for (int run = 0; run < runs; ++run) {
    float time = 0;
    check(cudaEventElapsedTime(&time, marks[run].get(), marks[run + 1].get()),
          "timing a convolution");
    least = std::min(least, time);
  }
  // A first run also loads its kernels, for which the host and the idle GPU wait alike.
  return runs == 1 ? least - queueing.count() : least;
}

}  // namespace

std::string fastest_engine(cudnnHandle_t handle, cudaStream_t stream, const ConvProblem& problem,
                           const Engines& engines) {
  const std::vector<ConvPlan> plans = engines.first_plans(kEnginesToTime);
  const ScratchLayout layout(
      problem, std::ranges::max(plans, {}, &ConvPlan::workspace_bytes).workspace_bytes);
  if (layout.bytes() > free_device_bytes() / 10 * 9) return {};

  const std::shared_ptr<std::byte> memory = allocate(layout.bytes(), Memory::device);
  check(cudaMemsetAsync(memory.get(), kFillByte, layout.workspace.first, stream),
        "filling scratch memory");
  check(cudnnSetStream(handle, stream), "setting its stream");
  const Descriptor operands = layout.bind(memory.get());
  std::string fastest;
  float least = kNever;
  for (const ConvPlan& plan : plans) {
    if (least_time(handle, stream, plan, operands, 1) >= kHopeless * least) continue;
    if (const float time = least_time(handle, stream, plan, operands, kTimedRuns); time < least) {
      least = time;
      fastest = plan.engine;
    }
  }
  if (fastest.empty()) fail("no engine of cuDNN ran the convolution {}", problem.to_string());
  return fastest;
}

}  // namespace lockstep::cuda
