#include "src/runtime/readback.h"

namespace lockstep {

Readback::Readback(Device& device, std::vector<Tensor> sources)
    : device_(device), sources_(std::move(sources)), ring_(kDepth) {
  for (Snapshot& snapshot : ring_) {
    snapshot.arrived = device.make_event();
    for (const Tensor& source : sources_) {
      device.give_memory(snapshot.tensors.emplace_back(source.dtype(), source.shape()),
                         Memory::pinned);
    }
  }
}

void Readback::take() {
  const Snapshot& snapshot = ring_[taken_++ % kDepth];
  for (std::size_t i = 0; i < sources_.size(); ++i) {
    device_.copy(Lane::compute, snapshot.tensors[i].data(), sources_[i].data(),
                 sources_[i].bytes());
  }
  snapshot.arrived->record(Lane::compute);
}

const std::vector<Tensor>& Readback::read() {
  const Snapshot& snapshot = ring_[read_++ % kDepth];
  snapshot.arrived->wait();
  return snapshot.tensors;
}

}  // namespace lockstep
