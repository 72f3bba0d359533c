// Collectives through MPI: a copy to pinned memory, a host function, and a copy back. All three are
// work of the stream, so they overlap with computation and can be recorded in a graph.

#include <algorithm>
#include <atomic>
#include <deque>
#include <mutex>
#include <vector>

#include "kernels/cuda/network/network.h"
#include "kernels/mpi/waiting.h"

namespace lockstep::cuda {
namespace {

// What CUDA's callback thread touches.
struct Exchanges {
  struct Job {
    Exchanges* owner;
    Collective op;  // its tensors give sizes only
    std::shared_ptr<std::byte> staging;
    std::byte *source, *target, *scratch;
  };

  std::vector<mpi::Group> groups;  // by scope
  std::deque<Job> jobs;
  std::exception_ptr failure;
  std::atomic<bool> failed = false;
  std::mutex running;
  bool closed = false;  // under `running`
};

void CUDART_CB run_job(void* job_address) {
  const auto& job = *static_cast<Exchanges::Job*>(job_address);
  Exchanges& exchanges = *job.owner;
  const std::scoped_lock lock(exchanges.running);
  if (exchanges.failed || exchanges.closed) return;
  try {
    const mpi::Group& group = exchanges.groups[static_cast<int>(job.op.scope)];
    group.run(job.op, job.source, job.target, job.scratch);
  } catch (...) {
    exchanges.failure = std::current_exception();
    exchanges.failed = true;
  }
}

void discard(Exchanges* exchanges) { delete exchanges; }

// The same op on tensors that hold no memory, so that a job does not keep the GPU's alive.
Collective without_memory(Collective op) {
  if (op.source) op.source = Tensor(op.source.dtype(), op.source.shape());
  op.target = Tensor(op.target.dtype(), op.target.shape());
  return op;
}

class StagedNetwork : public Network {
 public:
  explicit StagedNetwork(const mpi::Cluster& cluster) : exchanges_(new Exchanges) {
    for (const Scope scope : {Scope::world, Scope::node, Scope::cross}) {
      exchanges_->groups.push_back(cluster.group(scope).duplicate());
    }
  }

  // After an error, jobs may still be queued, and must not call MPI once that has ended.
  ~StagedNetwork() override {
    std::unique_lock lock(exchanges_->running, std::try_to_lock);
    if (!lock) {
      mpi::abandon_waits();
      lock.lock();
    }
    exchanges_->closed = true;
  }

  Launcher launcher_for(const Collective& op) override {
    const mpi::Group& group = exchanges_->groups[static_cast<int>(op.scope)];
    const bool in_place =
        op.source.data() == op.target.data() && op.source.elements() == op.target.elements();
    const Index source_bytes = op.source ? op.source.bytes() : 0;
    const Index target_at = in_place ? 0 : round_up(source_bytes, Device::kAlignment);
    const Index scratch_at = round_up(target_at + op.target.bytes(), Device::kAlignment);
    std::byte* staging = reserve(scratch_at + group.scratch_bytes(op));
    exchanges_->jobs.push_back({.owner = exchanges_.get(),
                                .op = without_memory(op),
                                .staging = staging_,
                                .source = op.source ? staging : nullptr,
                                .target = staging + target_at,
                                .scratch = staging + scratch_at});

    const bool root = group.rank() == 0;
    const bool sends = op.source && (op.exchange != Exchange::broadcast || root);
    const bool receives = op.exchange != Exchange::reduce || root;
    return {[=, job = &exchanges_->jobs.back()](const Queue& queue) {
      if (sends) copy(queue.stream, job->source, op.source.data(), source_bytes);
      check(cudaLaunchHostFunc(queue.stream, run_job, job), "queueing a collective");
      if (receives) copy(queue.stream, op.target.data(), job->target, op.target.bytes());
    }};
  }

  std::unique_ptr<Watch> watch() override { return std::make_unique<StagedWatch>(*exchanges_); }

 private:
  // The groups tell the watchdog of their waits themselves.
  class StagedWatch : public Watch {
   public:
    explicit StagedWatch(const Exchanges& exchanges) : exchanges_(exchanges) {}
    void poll() override {
      if (exchanges_.failed) std::rethrow_exception(exchanges_.failure);
    }

   private:
    const Exchanges& exchanges_;
  };

  // Collectives run one at a time, and so share a buffer. One that is outgrown stays with its jobs.
  std::byte* reserve(Index bytes) {
    if (bytes > staging_bytes_) {
      staging_bytes_ = std::max(bytes, 2 * staging_bytes_);
      staging_ = allocate(staging_bytes_, Memory::pinned);
    }
    return staging_.get();
  }

  Owned<Exchanges*, discard> exchanges_;
  std::shared_ptr<std::byte> staging_;
  Index staging_bytes_ = 0;
};

}  // namespace

std::unique_ptr<Network> make_staged_network(const mpi::Cluster& cluster) {
  return std::make_unique<StagedNetwork>(cluster);
}

}  // namespace lockstep::cuda
