#include "kernels/cuda/lanes.h"

#include <utility>

namespace lockstep::cuda {
namespace {

constexpr int kCompute = static_cast<int>(Lane::compute);
constexpr Index kTicketBytes = sizeof(unsigned) * Queue::kTickets * kLanes;

}  // namespace

class Lanes::Recording {
 public:
  Recording(Lanes& lanes, std::function<void()> enqueue)
      : lanes_(lanes), enqueue_(std::move(enqueue)) {}

  void run() {
    if (!rehearsed_) return rehearse();
    if (!graph_) record();
    // A graph is ordered only on the stream that launches it, but it stands for work on others too.
    lanes_.join_to_compute(side_lanes_);
    check(cudaGraphLaunch(graph_.get(), lanes_.stream(Lane::compute)), "launching a graph");
    lanes_.fork_from_compute(side_lanes_);
  }

 private:
  void rehearse() {
    lanes_.used_.reset();
    enqueue_();
    side_lanes_ = lanes_.used_.reset(kCompute);
    rehearsed_ = true;
  }

  void record() {
    cudaStream_t origin = lanes_.stream(Lane::compute);
    check(cudaStreamBeginCapture(origin, cudaStreamCaptureModeThreadLocal), "starting a graph");
    lanes_.fork_from_compute(side_lanes_);
    enqueue_();
    lanes_.join_to_compute(side_lanes_);
    cudaGraph_t nodes = nullptr;
    check(cudaStreamEndCapture(origin, &nodes), "ending a graph");
    const Owned<cudaGraph_t, cudaGraphDestroy> owned_nodes(nodes);
    // Without the flag, collectives would lose the priority of their stream.
    cudaGraphExec_t graph = nullptr;
    check(cudaGraphInstantiateWithFlags(&graph, nodes, cudaGraphInstantiateFlagUseNodePriority),
          "instantiating a graph");
    graph_.reset(graph);
  }

  Lanes& lanes_;
  std::function<void()> enqueue_;
  bool rehearsed_ = false;
  LaneSet side_lanes_;
  Owned<cudaGraphExec_t, cudaGraphExecDestroy> graph_;
};

Lanes::Lanes() : tickets_(allocate(kTicketBytes, Memory::device)) {
  // Other ranks wait for a collective, so its blocks go ahead of those of a convolution.
  for (int lane = 0; lane < kLanes; ++lane) {
    streams_[lane] = make_stream(static_cast<Lane>(lane) == Lane::network);
  }
  check(cudaMemsetAsync(tickets_.get(), 0, kTicketBytes, stream(Lane::compute)), "zeroing memory");
  check(cudaStreamSynchronize(stream(Lane::compute)), "zeroing memory");
}

cudaStream_t Lanes::stream(Lane lane) {
  used_.set(static_cast<int>(lane));
  return streams_[static_cast<int>(lane)].get();
}

Queue Lanes::queue(Lane lane, std::byte* workspace) {
  auto* tickets = reinterpret_cast<unsigned*>(tickets_.get());
  return {stream(lane), workspace, tickets + Queue::kTickets * static_cast<Index>(lane)};
}

std::function<void()> Lanes::capture(std::function<void()> enqueue) {
  return [recording = std::make_shared<Recording>(*this, std::move(enqueue))] { recording->run(); };
}

void Lanes::fork_from_compute(LaneSet lanes) {
  for (int lane = 0; lane < kLanes; ++lane) {
    if (lanes[lane]) order(streams_[kCompute].get(), streams_[lane].get());
  }
}

void Lanes::join_to_compute(LaneSet lanes) {
  for (int lane = 0; lane < kLanes; ++lane) {
    if (lanes[lane]) order(streams_[lane].get(), streams_[kCompute].get());
  }
}

void Lanes::order(cudaStream_t earlier, cudaStream_t later) {
  check(cudaEventRecord(link_.get(), earlier), "recording an event");
  check(cudaStreamWaitEvent(later, link_.get(), cudaEventWaitDefault), "ordering streams");
}

}  // namespace lockstep::cuda
