#pragma once

#include <array>
#include <bitset>
#include <functional>

#include "kernels/cuda/launcher.h"

namespace lockstep::cuda {

// A stream for each lane.
class Lanes {
 public:
  Lanes();

  cudaStream_t stream(Lane lane);
  Queue queue(Lane lane, std::byte* workspace);

  // Device::capture. The first call of the result runs `enqueue` as it is, which lets the libraries
  // load their kernels and connect to their peers. The second records a graph, and from then on
  // each call is one launch of it.
  std::function<void()> capture(std::function<void()> enqueue);

 private:
  class Recording;
  using LaneSet = std::bitset<kLanes>;

  void fork_from_compute(LaneSet lanes);
  void join_to_compute(LaneSet lanes);
  void order(cudaStream_t earlier, cudaStream_t later);

  std::array<OwnedStream, kLanes> streams_;
  OwnedEvent link_ = make_event();
  std::shared_ptr<std::byte> tickets_;
  LaneSet used_;
};

}  // namespace lockstep::cuda
