#pragma once

#include <memory>
#include <vector>

#include "kernels/api/device.h"

namespace lockstep {

// A queue of snapshots of a few device tensors. The host takes those of earlier steps while later
// steps run, and so never drains the device.
class Readback {
 public:
  static constexpr int kDepth = 3;

  Readback(Device& device, std::vector<Tensor> sources);

  Index pending() const { return taken_ - read_; }
  bool full() const { return pending() == kDepth; }
  // Snapshots the sources at this point of the compute lane. The queue must not be full.
  void take();
  // Waits for the oldest snapshot: host tensors like the sources, valid until the next `take`.
  const std::vector<Tensor>& read();

 private:
  struct Snapshot {
    std::vector<Tensor> tensors;
    std::unique_ptr<Event> arrived;
  };

  Device& device_;
  std::vector<Tensor> sources_;
  std::vector<Snapshot> ring_;
  Index taken_ = 0;
  Index read_ = 0;
};

}  // namespace lockstep
