// Jobs that misbehave, or that are measured from outside, for scenarios.sh.

#include <sys/mman.h>

#include <chrono>
#include <csignal>
#include <map>
#include <thread>

#include "kernels/mpi/cluster.h"
#include "kernels/mpi/runtime.h"
#include "kernels/mpi/waiting.h"
#include "kernels/mpi/watchdog.h"

namespace lockstep::mpi {
namespace {

using namespace std::chrono_literals;

constexpr double kStallSeconds = 1;

void exchange(const Group& group, Exchange kind, float* data, Index count) {
  const Tensor tensor(DType::f32, {count});
  const Collective op{.exchange = kind, .source = tensor, .target = tensor};
  std::vector<std::byte> scratch(group.scratch_bytes(op));
  group.run(op, data, data, scratch.data());
}

void all_reduce(const Group& group, Index count) {
  std::vector<float> data(count);
  exchange(group, Exchange::all_reduce, data.data(), count);
}

// `chosen` says whether this rank is among those named on the command line.
using Scenario = ExitCode (*)(const Cluster& cluster, bool chosen);

ExitCode reject_input(const Cluster& cluster, bool chosen) {
  if (chosen) reject("the input is bad");
  all_reduce(cluster.world(), 100'000);
  return ExitCode::finished;
}

ExitCode run_out_of_memory(const Cluster&, bool chosen) {
  if (chosen) throw std::bad_alloc();
  return ExitCode::finished;
}

ExitCode get_killed(const Cluster&, bool chosen) {
  if (chosen) raise(SIGKILL);
  return ExitCode::finished;
}

// The chosen ranks throw while their network threads wait for ranks that never come.
ExitCode throw_during_collective(const Cluster& cluster, bool chosen) {
  const Group lane = cluster.world().duplicate();
  if (!chosen) cluster.world().barrier();
  const std::jthread network([&] {
    share_core_with_compute();
    try {
      all_reduce(lane, 1'000'000);
    } catch (const Error&) {
    }
  });
  std::this_thread::sleep_for(100ms);
  abandon_waits();
  throw std::out_of_range("an index is out of range");
}

ExitCode pause_after_writing(const Cluster&, bool chosen) {
  if (chosen) {
    std::this_thread::sleep_for(1500ms);
    fmt::print("written\n");
  }
  return ExitCode::paused;
}

ExitCode freeze(const Cluster& cluster, bool chosen) {
  const Watchdog watchdog(cluster, kStallSeconds);
  cluster.world().barrier();
  if (chosen) {
    raise(SIGSTOP);
    std::this_thread::sleep_for(1h);  // mpirun wakes the ranks that it is about to kill
  }
  all_reduce(cluster.world(), 1000);
  return ExitCode::finished;
}

ExitCode never_arrive(const Cluster& cluster, bool chosen) {
  const Watchdog watchdog(cluster, kStallSeconds);
  if (chosen) std::this_thread::sleep_for(1h);
  cluster.world().barrier();
  return ExitCode::finished;
}

// Outlasts the timeout, but no single wait does.
ExitCode dawdle(const Cluster& cluster, bool chosen) {
  const Watchdog watchdog(cluster, 2 * kStallSeconds);
  for (int step = 0; step < 25; ++step) {
    if (chosen) std::this_thread::sleep_for(100ms);
    cluster.world().barrier();
  }
  return ExitCode::finished;
}

ExitCode sum_forever(const Cluster& cluster, bool chosen) {
  const Watchdog watchdog(cluster, 2 * kStallSeconds);
  all_reduce(cluster.world(), 1000);
  if (chosen) fmt::print(stderr, "running\n");
  for (;;) {
    all_reduce(cluster.world(), 1000);
    std::this_thread::sleep_for(10ms);
  }
}

ExitCode sum_24_megabytes(const Cluster& cluster, bool) {
  all_reduce(cluster.world(), 6'000'000);
  return ExitCode::finished;
}

// The sender's pages stay untouched but for the marks, so only the receivers need the memory.
ExitCode broadcast_over_2_gibibytes(const Cluster& cluster, bool) {
  constexpr Index kCount = (Index{1} << 29) + 1001;
  constexpr Index kMarkEvery = 1'000'003;
  void* const memory = mmap(nullptr, kCount * sizeof(float), PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  auto* const data = static_cast<float*>(memory);
  for (Index i = kCount - 1; i >= 0 && cluster.is_root(); i -= kMarkEvery) data[i] = i;
  exchange(cluster.world(), Exchange::broadcast, data, kCount);
  for (Index i = kCount - 1; i >= 0; i -= kMarkEvery) {
    if (data[i] != static_cast<float>(i)) fail("value {} is wrong", i);
  }
  return ExitCode::finished;
}

}  // namespace
}  // namespace lockstep::mpi

// Usage: scenario NAME DIGITS, with one digit for each chosen rank.
int main(int argc, char** argv) {
  using namespace lockstep::mpi;
  return run_ranks("scenario", [&] {
    const std::map<std::string, Scenario> scenarios{
        {"reject_input", reject_input},
        {"run_out_of_memory", run_out_of_memory},
        {"get_killed", get_killed},
        {"throw_during_collective", throw_during_collective},
        {"pause_after_writing", pause_after_writing},
        {"freeze", freeze},
        {"never_arrive", never_arrive},
        {"dawdle", dawdle},
        {"sum_forever", sum_forever},
        {"sum_24_megabytes", sum_24_megabytes},
        {"broadcast_over_2_gibibytes", broadcast_over_2_gibibytes}};
    if (argc != 3) lockstep::reject("usage: scenario NAME DIGITS");
    if (argv[1] == std::string("never_start")) {
      if (!is_first_launched()) std::this_thread::sleep_for(1h);
      const Cluster never_made(0, kStallSeconds);
    }
    const Cluster cluster;
    const char digit = static_cast<char>('0' + cluster.world().rank());
    return scenarios.at(argv[1])(cluster, std::string(argv[2]).find(digit) != std::string::npos);
  });
}
