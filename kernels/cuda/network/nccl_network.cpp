#include <nccl.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <future>
#include <optional>
#include <thread>
#include <vector>

#include "kernels/api/op.h"
#include "kernels/base/error.h"
#include "kernels/cuda/network/network.h"
#include "kernels/cuda/ops/launchers.h"
#include "kernels/mpi/waiting.h"

namespace lockstep::cuda {
namespace {

using Communicator = Owned<ncclComm_t, ncclCommDestroy>;

std::string describe(ncclResult_t status, const std::string& doing) {
  return fmt::format(
      "NCCL failed in {}: {} ({}); NCCL_DEBUG=WARN tells more, and --transport mpi avoids NCCL",
      doing, ncclGetErrorString(status), ncclGetLastError(nullptr));
}

void check(ncclResult_t status, const std::string& doing) {
  if (status != ncclSuccess) fail("{}", describe(status, doing));
}

Communicator connect_world(const mpi::Group& world) {
  ncclUniqueId id{};
  if (world.rank() == 0) check(ncclGetUniqueId(&id), "its start-up");
  const std::string bytes = world.broadcast(std::string(id.internal, sizeof id.internal));
  std::memcpy(id.internal, bytes.data(), sizeof id.internal);
  const mpi::Waiting waiting("NCCL's start-up");
  ncclComm_t communicator = nullptr;
  check(ncclCommInitRank(&communicator, world.size(), id, world.rank()), "its start-up");
  return Communicator(communicator);
}

Communicator split(ncclComm_t world, int colour, int place) {
  const mpi::Waiting waiting("NCCL's start-up");
  ncclComm_t communicator = nullptr;
  check(ncclCommSplit(world, colour, place, &communicator, nullptr), "its start-up");
  return Communicator(communicator);
}

ncclDataType_t type_of(const Collective& op) {
  if (op.target.dtype() == DType::f32) return ncclFloat;
  return op.target.dtype() == DType::f16 ? ncclHalf : ncclBfloat16;
}

ncclResult_t all_to_all(const Collective& op, int ranks, ncclComm_t communicator,
                        cudaStream_t stream) {
  const auto senders = static_cast<Index>(op.senders.size());
  const Index part = op.target.elements() / senders;
  const Index part_bytes = op.target.bytes() / senders;
  const ncclDataType_t type = type_of(op);
  ncclResult_t status = ncclGroupStart();
  for (int rank = 0; op.source && rank < ranks && status == ncclSuccess; ++rank) {
    status = ncclSend(op.source.data<std::byte>() + rank * part_bytes, part, type, rank,
                      communicator, stream);
  }
  for (Index row = 0; row < senders && status == ncclSuccess; ++row) {
    status = ncclRecv(op.target.data<std::byte>() + row * part_bytes, part, type, op.senders[row],
                      communicator, stream);
  }
  return status == ncclSuccess ? ncclGroupEnd() : status;
}

ncclResult_t exchange(const Collective& op, int ranks, ncclComm_t communicator,
                      cudaStream_t stream) {
  const void* source = op.source.data();
  void* target = op.target.data();
  const std::size_t count = op.target.elements();
  const ncclDataType_t type = type_of(op);
  switch (op.exchange) {
    case Exchange::all_reduce:
      return ncclAllReduce(source, target, count, type, ncclSum, communicator, stream);
    case Exchange::reduce_scatter:
      return ncclReduceScatter(source, target, count, type, ncclSum, communicator, stream);
    case Exchange::all_gather:
      return ncclAllGather(source, target, count / ranks, type, communicator, stream);
    case Exchange::all_to_all:
      return all_to_all(op, ranks, communicator, stream);
    case Exchange::reduce:
      return ncclReduce(source, target, count, type, ncclSum, 0, communicator, stream);
    case Exchange::broadcast:
      return ncclBroadcast(source, target, count, type, 0, communicator, stream);
  }
  return ncclInvalidArgument;
}

class NcclNetwork : public Network {
 public:
  explicit NcclNetwork(const mpi::Cluster& cluster) : cluster_(cluster) {
    const Topology& topology = cluster.topology();
    *progress() = 0;
    communicators_[0] = connect_world(cluster.world());
    ncclComm_t world = communicator(Scope::world);
    communicators_[1] = split(world, topology.node(), topology.local_rank());
    communicators_[2] = split(world, topology.local_rank(), topology.node());
  }

  Launcher launcher_for(const Collective& op) override {
    names_.push_back(name_of(op.exchange, op.scope));
    const auto number = static_cast<int>(names_.size() - 1);
    const Launcher announce = store_number(progress(), number);
    const int ranks = cluster_.group(op.scope).size();
    return {[=, this](const Queue& queue) {
      announce.enqueue(queue);
      const mpi::Waiting waiting(names_[number]);  // a first call connects to its peers
      check(exchange(op, ranks, communicator(op.scope), queue.stream), names_[number]);
    }};
  }

  std::unique_ptr<Watch> watch() override { return std::make_unique<NcclWatch>(*this); }

 private:
  class NcclWatch : public Watch {
   public:
    explicit NcclWatch(NcclNetwork& network) : network_(network) {}

    void poll() override {
      const int latest = *static_cast<volatile int*>(network_.progress());
      if (latest != announced_ && network_.cluster_.topology().ranks() > 1) {
        waiting_.emplace(network_.names_[latest]);
        announced_ = latest;
      }
      for (const Communicator& communicator : network_.communicators_) {
        ncclResult_t state = ncclSuccess;
        check(ncclCommGetAsyncError(communicator.get(), &state), network_.names_[latest]);
        if (state == ncclSuccess || state == ncclInProgress) continue;
        const std::string message = describe(state, network_.names_[latest]);
        network_.abort();
        fail("{}", message);
      }
    }

   private:
    NcclNetwork& network_;
    int announced_ = 0;
    std::optional<mpi::Waiting> waiting_;
  };

  // A failed collective spins on the GPU until it is aborted. Aborting can hang too, so it gets a
  // thread and a deadline.
  void abort() {
    std::array<ncclComm_t, 3> handles{};
    std::ranges::transform(communicators_, handles.begin(),
                           [](auto& own) { return own.release(); });
    std::packaged_task<void()> task([handles] { std::ranges::for_each(handles, ncclCommAbort); });
    const std::future<void> done = task.get_future();
    std::thread(std::move(task)).detach();
    done.wait_for(std::chrono::seconds(5));
  }

  ncclComm_t communicator(Scope scope) const {
    return communicators_[static_cast<int>(scope)].get();
  }

  // The GPU writes here the number of each collective that it reaches. The host, which is a whole
  // graph ahead, has no other way to know which one hangs.
  int* progress() const { return reinterpret_cast<int*>(progress_.get()); }

  const mpi::Cluster& cluster_;
  std::shared_ptr<std::byte> progress_ = allocate(sizeof(int), Memory::pinned);
  std::vector<std::string> names_{"its start-up"};
  std::array<Communicator, 3> communicators_;  // by scope
};

}  // namespace

std::unique_ptr<Network> make_nccl_network(const mpi::Cluster& cluster) {
  return std::make_unique<NcclNetwork>(cluster);
}

std::string nccl_version() {
  int version = 0;
  check(ncclGetVersion(&version), "telling its version");
  return fmt::format("NCCL {}.{}.{}", version / 10000, version / 100 % 100, version % 100);
}

}  // namespace lockstep::cuda
