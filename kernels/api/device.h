#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "kernels/api/op.h"

namespace lockstep {

// Work on one lane runs in order. Lanes run beside each other, ordered only by events.
enum class Lane { compute, network, upload };
constexpr int kLanes = 3;

enum class Memory {
  device,
  pinned,  // on the host; the only host memory that `Device::copy` takes
  // On the device, and made known to the network. All ranks must use theirs in the same
  // collectives.
  exchanged,
};

enum class Transport { automatic, nccl, mpi };

struct DeviceOptions {
  int threads = 0;  // 0: this rank's share of the cores that it may use
  bool allow_tf32 = false;
  bool reproducible = false;  // deterministic algorithms, chosen from the shape alone
  bool capture_graphs = true;
  bool merge_kernels = true;
  Transport transport = Transport::automatic;
  bool all_to_all = false;  // among all ranks; its buffers are then taken as the device opens
  // Hears where the device gives up a faster way.
  std::function<void(const std::string&)> warn = [](const std::string&) {};
};

struct DeviceFacts {
  std::string kind;       // "cpu" or "cuda"
  std::string model;      // "NVIDIA H100 80GB HBM3"
  std::string transport;  // "nccl" or "mpi"
  int threads = 1;
  Index free_bytes = 0;  // what this rank may still allocate
  // Convolutions want their input's bytes per pixel in multiples of this.
  Index pixel_alignment = 1;
  // The cache that each thread has to itself; 0 where cutting a batch to fit would gain nothing.
  Index cache_bytes = 0;
  bool asynchronous = true;     // the compute lane runs behind the host, and not on its cores
  bool shared = false;          // other ranks use the same GPU
  int idle_gpus = 0;            // that ranks of this host see, and none of them uses
  bool merges_kernels = false;  // it may prefer Merged ops: see Device::judge
  bool chains_kernels = false;  // it prefers each Chain to its parts
};

// Two lists of ops that should leave the same values in the tensors that both write.
struct Rewrite {
  std::string name;        // those of one name share a verdict
  std::vector<Op> set_up;  // makes those of their inputs that cannot be just any numbers
  std::vector<Op> plain, merged;
};

// An op whose algorithm and addresses are fixed.
class Kernel {
 public:
  virtual ~Kernel() = default;
  virtual Index workspace_bytes() const { return 0; }
  // Neither allocates nor waits for the device. Kernels of one lane share a workspace, which
  // starts on 256 bytes and holds nothing from one launch to the next.
  virtual void launch(Lane lane, std::byte* workspace) = 0;
};

// A point on a lane. Waiting refers to the latest `record` before the call; without one it is over
// at once.
class Event {
 public:
  virtual ~Event() = default;
  virtual void record(Lane lane) = 0;
  virtual void hold(Lane lane) = 0;  // later work on the lane waits for this point
  virtual void wait() = 0;           // the host waits, and hears of any failure on the way
};

// The seam between the trainer and a back end. One thread makes all calls.
class Device {
 public:
  static constexpr Index kAlignment = 256;

  virtual ~Device() = default;
  virtual DeviceFacts facts() const = 0;

  // Uninitialised, on kAlignment bytes. Must be released before the device.
  virtual std::shared_ptr<std::byte> allocate(Index bytes, Memory where) = 0;
  virtual void copy(Lane lane, void* target, const void* source, Index bytes) = 0;
  virtual std::unique_ptr<Event> make_event() = 0;

  // Lets the ranks choose algorithms together for the ops that they are about to prepare, which
  // may differ from rank to rank. All ranks call it, or none. It touches no operand.
  virtual void tune(std::span<const Op> /*ops*/) {}
  // For each rewrite, whether its merged ops are right and quicker. It is called like `tune`, and
  // after that has seen the plain ops. Ranks with equal devices judge equal rewrites alike.
  virtual std::vector<bool> judge(std::span<const Rewrite> rewrites) {
    return std::vector<bool>(rewrites.size());
  }
  // The operands must have their memory.
  virtual std::unique_ptr<Kernel> prepare(const Op& op) = 0;

  // Returns a function with the effect of `enqueue`, which may replay a recording of it. `enqueue`
  // must do the same every time, start on the compute lane, and join the others to it at its end.
  virtual std::function<void()> capture(std::function<void()> enqueue) { return enqueue; }

  // Names the launches in between for profilers.
  virtual void begin_range(const std::string& /*name*/) {}
  virtual void end_range() {}

  // Conveniences for set-up, checkpoints and tests. They wait for the compute lane.
  void finish();
  void give_memory(const Tensor& tensor, Memory where = Memory::device);
  void write(const Tensor& target, const void* source);
  void read(void* target, const Tensor& source);
  void run(const Op& op);
};

}  // namespace lockstep
