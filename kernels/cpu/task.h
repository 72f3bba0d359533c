#pragma once

#include <cstddef>
#include <functional>

#include "kernels/base/tensor.h"

namespace lockstep::cpu {

// A planned op. It asks its tensors for their addresses when it runs, never before, because those
// of widened operands lie in the workspace.
struct Task {
  Index workspace_bytes = 0;
  std::function<void(std::byte* workspace)> run;
};

// For an object with `workspace_bytes()` and `run(workspace)`.
template <class Plan>
Task task_of(Plan plan) {
  const Index bytes = plan.workspace_bytes();
  return {bytes, [plan = std::move(plan)](std::byte* workspace) { plan.run(workspace); }};
}

// A place in a workspace.
template <class T>
struct Slot {
  Index offset = 0;
  T* in(std::byte* workspace) const { return reinterpret_cast<T*>(workspace + offset); }
};

// Puts a tensor that has a block of its own into memory that it does not own.
inline void lend_memory(const Tensor& tensor, std::byte* memory) {
  tensor.block()->memory = {std::shared_ptr<std::byte>(), memory};
}

class WorkspaceLayout {
 public:
  template <class T = float>
  Slot<T> add(Index count) {
    const Slot<T> slot{bytes_};
    bytes_ += round_up(count * static_cast<Index>(sizeof(T)), kAlignment);
    return slot;
  }
  Index bytes() const { return bytes_; }

 private:
  static constexpr Index kAlignment = 256;
  Index bytes_ = 0;
};

}  // namespace lockstep::cpu
