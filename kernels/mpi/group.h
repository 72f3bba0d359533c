#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "kernels/api/ops/collective.h"

namespace lockstep::mpi {

// An MPI communicator. Every call but rank() and size() is collective and returns when this rank's
// part is done; a waiting rank leaves its core to others. One thread uses a group at a time.
class Group {
 public:
  struct Handle;

  explicit Group(std::shared_ptr<Handle> handle) : handle_(std::move(handle)) {}

  int rank() const;
  int size() const;
  // The same ranks, for the traffic of another thread.
  Group duplicate() const;

  void barrier() const;
  Index max(Index value) const;
  void sum(std::span<Index> values) const;
  std::string broadcast(const std::string& bytes, int root = 0) const;
  std::vector<std::string> all_gather(const std::string& bytes) const;

  // Carries out `op` on host memory that stands for its source and its target. It needs
  // `scratch_bytes(op)` of scratch, and allocates no buffers itself.
  Index scratch_bytes(const Collective& op) const;
  void run(const Collective& op, float* source, float* target, std::byte* scratch) const;

  const Handle& handle() const { return *handle_; }

 private:
  std::shared_ptr<Handle> handle_;
};

}  // namespace lockstep::mpi
