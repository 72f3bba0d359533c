#include "kernels/api/device.h"

#include <algorithm>
#include <cstring>

namespace lockstep {
namespace {

// Pinning is slow, so large tensors pass through a small buffer piece by piece.
constexpr Index kStagingBytes = Index{16} << 20;

}  // namespace

void Device::finish() {
  const auto done = make_event();
  done->record(Lane::compute);
  done->wait();
}

void Device::give_memory(const Tensor& tensor, Memory where) {
  tensor.block()->memory = allocate(tensor.block()->bytes, where);
}

void Device::write(const Tensor& target, const void* source) {
  const auto staging = allocate(std::min(target.bytes(), kStagingBytes), Memory::pinned);
  for (Index done = 0; done < target.bytes(); done += kStagingBytes) {
    const Index bytes = std::min(target.bytes() - done, kStagingBytes);
    std::memcpy(staging.get(), static_cast<const std::byte*>(source) + done, bytes);
    copy(Lane::compute, target.data<std::byte>() + done, staging.get(), bytes);
    finish();
  }
}

void Device::read(void* target, const Tensor& source) {
  const auto staging = allocate(std::min(source.bytes(), kStagingBytes), Memory::pinned);
  for (Index done = 0; done < source.bytes(); done += kStagingBytes) {
    const Index bytes = std::min(source.bytes() - done, kStagingBytes);
    copy(Lane::compute, staging.get(), source.data<std::byte>() + done, bytes);
    finish();
    std::memcpy(static_cast<std::byte*>(target) + done, staging.get(), bytes);
  }
}

void Device::run(const Op& op) {
  const auto kernel = prepare(op);
  const auto workspace = allocate(std::max<Index>(kernel->workspace_bytes(), 1), Memory::device);
  const Lane lane = std::holds_alternative<Collective>(op) ? Lane::network : Lane::compute;
  const auto done = make_event();
  finish();
  kernel->launch(lane, workspace.get());
  done->record(lane);
  done->wait();
}

}  // namespace lockstep
