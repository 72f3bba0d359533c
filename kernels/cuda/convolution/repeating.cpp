#include "kernels/cuda/convolution/repeating.h"

#include <array>
#include <cstring>
#include <string_view>

#include "kernels/base/half.h"
#include "kernels/base/random.h"
#include "kernels/cuda/convolution/scratch.h"

namespace lockstep::cuda {
namespace {

constexpr Index kPieceBytes = Index{16} << 20;
constexpr Index kPatternValues = 4099;  // a prime, so that no two nearby pixels are alike

// Values that differ, since equal terms add up alike in any order.
void fill_with_noise(cudaStream_t stream, DType dtype, std::byte* target, Index bytes) {
  const Index size = size_of(dtype);
  const std::shared_ptr<std::byte> pattern = allocate(kPatternValues * size, Memory::pinned);
  for (Index i = 0; i < kPatternValues; ++i) {
    const float value = (Random(1).at(i).uniform() - 0.5F) / 4;
    const std::uint16_t narrowed = dtype == DType::f32 ? 0 : narrow(dtype, value);
    std::memcpy(pattern.get() + i * size,
                dtype == DType::f32 ? static_cast<const void*>(&value) : &narrowed, size);
  }
  Index filled = std::min(bytes, kPatternValues * size);
  copy(stream, target, pattern.get(), filled);
  for (; filled < bytes; filled *= 2)
    copy(stream, target + filled, target, std::min(filled, bytes - filled));
  check(cudaStreamSynchronize(stream), "filling scratch memory");
}

std::size_t hash_on_device(cudaStream_t stream, const std::byte* source, Index bytes) {
  const std::shared_ptr<std::byte> piece = allocate(std::min(bytes, kPieceBytes), Memory::pinned);
  std::size_t hash = 0;
  for (Index done = 0; done < bytes; done += kPieceBytes) {
    const Index count = std::min(kPieceBytes, bytes - done);
    copy(stream, piece.get(), source + done, count);
    check(cudaStreamSynchronize(stream), "trying a convolution");
    const std::string_view text(reinterpret_cast<const char*>(piece.get()), count);
    hash = 31 * hash + std::hash<std::string_view>()(text);
  }
  return hash;
}

}  // namespace

std::optional<std::size_t> repeated_result(cudnnHandle_t handle, cudaStream_t stream,
                                           const ConvProblem& problem, const ConvPlan& plan) {
  const ScratchLayout layout(problem, plan.workspace_bytes);
  const Range result =
      std::array{layout.y, layout.x, layout.filter}[static_cast<int>(problem.pass)];
  const std::shared_ptr<std::byte> memory = allocate(layout.bytes(), Memory::device);
  const Descriptor operands = layout.bind(memory.get());
  check(cudnnSetStream(handle, stream), "setting its stream");
  std::array<std::size_t, 2> hashes{};
  for (std::size_t& hash : hashes) {
    fill_with_noise(stream, problem.dtype, memory.get(), layout.workspace.first);
    check(cudnnBackendExecute(handle, plan.descriptor.get(), operands.get()),
          "trying a convolution");
    hash = hash_on_device(stream, memory.get() + result.first, result.count);
  }
  if (hashes[0] != hashes[1]) return std::nullopt;
  return hashes[0];
}

}  // namespace lockstep::cuda
