#include "kernels/cpu/cpu_device.h"

#include <cstring>

#include "kernels/base/error.h"
#include "kernels/cpu/conv/convolution.h"
#include "kernels/cpu/host.h"
#include "kernels/cpu/network_lane.h"
#include "kernels/cpu/plan.h"
#include "kernels/cpu/team.h"
#include "kernels/mpi/control_groups.h"

// The compute and upload lanes are the calling thread itself, so their work is over when the call
// returns, and only the network lane is ever waited for.
namespace lockstep::cpu {
namespace {

class CpuKernel final : public Kernel {
 public:
  CpuKernel(Task task, int threads, NetworkLane& network, bool is_instant)
      : task_(std::make_shared<Task>(std::move(task))),
        threads_(threads),
        network_(network),
        is_instant_(is_instant) {}

  Index workspace_bytes() const override { return task_->workspace_bytes; }

  void launch(Lane lane, std::byte* workspace) override {
    if (lane == Lane::network) return network_.submit(task_, workspace);
    if (!is_instant_) network_.hand_over();
    const Team team(threads_);
    task_->run(workspace);
  }

 private:
  std::shared_ptr<const Task> task_;
  int threads_;
  NetworkLane& network_;
  bool is_instant_;
};

class CpuEvent final : public Event {
 public:
  explicit CpuEvent(NetworkLane& network) : network_(network) {}

  // What the network lane was told to wait for is over already, so it never has to hold.
  void record(Lane lane) override { tasks_ = lane == Lane::network ? network_.submitted() : 0; }
  void hold(Lane lane) override {
    if (lane != Lane::network) wait();
  }
  void wait() override { network_.wait_for(tasks_); }

 private:
  NetworkLane& network_;
  Index tasks_ = 0;
};

class CpuDevice final : public Device {
 public:
  CpuDevice(const DeviceOptions& options, const mpi::Cluster& cluster, Products products)
      : products_(products),
        chains_kernels_(options.merge_kernels),
        threads_(options.threads > 0 ? options.threads : cluster.own_cores()),
        ranks_on_machine_(cluster.machine().size()),
        groups_{cluster.group(Scope::world).for_collectives(),
                cluster.group(Scope::node).for_collectives(),
                cluster.group(Scope::cross).for_collectives()} {}

  DeviceFacts facts() const override {
    return {.kind = "cpu",
            .model = processor_model(),
            .transport = "mpi",
            .threads = threads_,
            .free_bytes = mpi::available_memory_bytes() / ranks_on_machine_,
            .cache_bytes = second_level_cache_bytes(),
            .asynchronous = false,
            .chains_kernels = chains_kernels_};
  }

  std::shared_ptr<std::byte> allocate(Index bytes, Memory /*where*/) override {
    std::shared_ptr<std::byte> memory = allocate_host_memory(bytes);
    return {memory.get(),
            [this, memory](std::byte*) mutable { network_.keep_while_busy(std::move(memory)); }};
  }

  void copy(Lane lane, void* target, const void* source, Index bytes) override {
    const auto move_bytes = [=](std::byte*) { std::memcpy(target, source, bytes); };
    if (lane != Lane::network) return move_bytes(nullptr);
    network_.submit(std::make_shared<Task>(Task{.run = move_bytes}), nullptr);
  }

  std::unique_ptr<Event> make_event() override { return std::make_unique<CpuEvent>(network_); }

  std::unique_ptr<Kernel> prepare(const Op& op) override {
    const Team team(threads_);
    return std::make_unique<CpuKernel>(plan_op(op, groups_, products_), threads_, network_,
                                       std::holds_alternative<Timestamp>(op));
  }

 private:
  Products products_;
  bool chains_kernels_;
  int threads_;
  int ranks_on_machine_;
  std::vector<mpi::Group> groups_;  // the network lane's own, one for each scope
  NetworkLane network_;
};

}  // namespace

std::unique_ptr<Device> make_device(const DeviceOptions& options, const mpi::Cluster& cluster,
                                    Products products) {
  if (options.transport == Transport::nccl) {
    reject("NCCL connects GPUs only; on the CPU, leave the transport to MPI");
  }
  return std::make_unique<CpuDevice>(options, cluster, products);
}

std::string library_versions() { return onednn_version() + ", " + highway_version(); }

}  // namespace lockstep::cpu
