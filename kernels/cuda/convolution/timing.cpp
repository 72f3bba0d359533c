#include "kernels/cuda/convolution/timing.h"

#include <algorithm>
#include <limits>

#include "kernels/base/error.h"

namespace lockstep::cuda {
namespace {

constexpr int kEnginesToTime = 10;
constexpr int kTimedRuns = 3;
constexpr float kNever = std::numeric_limits<float>::infinity();
// Makes a small, ordinary number in all three types. Tensor cores run faster on zeros.
constexpr int kFillByte = 0x2c;

// The least time of a few runs, in milliseconds.
float time_plan(cudnnHandle_t handle, cudaStream_t stream, const ConvPlan& plan,
                const Descriptor& operands) {
  const auto run = [&] {
    return cudnnBackendExecute(handle, plan.descriptor.get(), operands.get());
  };
  // This run loads the kernels, and keeps the GPU busy while the timed ones are queued behind it.
  if (run() != CUDNN_STATUS_SUCCESS) return kNever;
  std::vector<OwnedEvent> marks;
  for (int i = 0; i <= kTimedRuns; ++i) {
    if (i > 0) check(run(), "timing a convolution");
    marks.push_back(make_event(cudaEventDefault));
    check(cudaEventRecord(marks.back().get(), stream), "timing a convolution");
  }
  check(cudaStreamSynchronize(stream), "timing a convolution");
  float least = kNever;
  for (int i = 0; i < kTimedRuns; ++i) {
    float time = 0;
    check(cudaEventElapsedTime(&time, marks[i].get(), marks[i + 1].get()), "timing a convolution");
    least = std::min(least, time);
  }
  return least;
}

}  // namespace

std::string fastest_engine(cudnnHandle_t handle, cudaStream_t stream, const ConvProblem& problem,
                           const Engines& engines) {
  const std::vector<ConvPlan> plans = engines.first_plans(kEnginesToTime);
  const auto room_for = [&](const Shape& shape) {
    return round_up(shape.elements() * size_of(problem.dtype), Device::kAlignment);
  };
  const Index filter_at = room_for(problem.x);
  const Index y_at = filter_at + room_for(problem.filter);
  const Index workspace_at = y_at + room_for(problem.y);
  const Index bytes =
      workspace_at + std::ranges::max(plans, {}, &ConvPlan::workspace_bytes).workspace_bytes;
  if (bytes > free_device_bytes() / 10 * 9) return {};

  const std::shared_ptr<std::byte> memory = allocate(bytes, Memory::device);
  std::byte* scratch = memory.get();
  check(cudaMemsetAsync(scratch, kFillByte, workspace_at, stream), "filling scratch memory");
  check(cudnnSetStream(handle, stream), "setting its stream");
  const Descriptor operands =
      bind_operands(scratch, scratch + filter_at, scratch + y_at, scratch + workspace_at);
  std::string fastest;
  float least = kNever;
  for (const ConvPlan& plan : plans) {
    if (const float time = time_plan(handle, stream, plan, operands); time < least) {
      least = time;
      fastest = plan.engine;
    }
  }
  if (fastest.empty()) fail("no engine of cuDNN ran the convolution {}", problem.to_string());
  return fastest;
}

}  // namespace lockstep::cuda
