#include <chrono>

#include "src/app/commands/commands.h"
#include "src/app/settings.h"
#include "src/runtime/agreement.h"
#include "src/tune/sum_probe.h"

namespace lockstep::commands {
namespace {

constexpr Index kSmallestBytes = Index{1} << 10;
constexpr double kSecondsPerCell = 0.5;

// Each element has two terms, from ranks that change with its index. Their sum is a whole number
// that bf16 holds, so it is exact in any order and type.
std::vector<float> terms(Index count, int rank, int ranks) {
  std::vector<float> values(count);
  for (Index i = 0; i < count; ++i) {
    values[i] = static_cast<float>((i % ranks == rank ? 1 + i % 101 : 0) +
                                   (i / ranks % ranks == rank ? 128 : 0));
  }
  return values;
}

void verify(const mpi::Cluster& cluster, const std::string& contender,
            const std::vector<float>& sums) {
  on_every_rank(cluster.world(), [&] {
    for (Index i = 0; i < std::ssize(sums); ++i) {
      if (sums[i] == static_cast<float>(129 + i % 101)) continue;
      const int rank = cluster.topology().rank;
      fail("the {} sum of {} values is wrong on rank {} on {}: element {} is {}, not {}", contender,
           sums.size(), rank, cluster.host_of(rank), i, sums[i], 129 + i % 101);
    }
  });
}

double time_route(Device& device, const mpi::Cluster& cluster, SumProbe::Setting setting) {
  const Topology& topology = cluster.topology();
  {
    SumProbe once(device, cluster, setting);
    const Index count = once.bytes() / size_of(DType::f32);
    verify(cluster, name_of(setting.route),
           once.sum(terms(count, topology.rank, topology.ranks())));
  }
  setting.repeats = repeats_for(setting.bytes);
  return SumProbe(device, cluster, setting).time(kSecondsPerCell).total;
}

double time_mpi(const mpi::Cluster& cluster, Index bytes) {
  const mpi::Group& world = cluster.world();
  std::vector<float> values = terms(bytes / size_of(DType::f32), world.rank(), world.size());
  world.sum_with_library(values);
  verify(cluster, "MPI_Allreduce", values);
  std::ranges::fill(values, 0);
  const Index repeats = repeats_for(bytes);
  return median_seconds(world, kSecondsPerCell, [&] {
    const auto start = std::chrono::steady_clock::now();
    for (Index i = 0; i < repeats; ++i) world.sum_with_library(values);
    const std::chrono::duration<double> passed = std::chrono::steady_clock::now() - start;
    return passed.count() / static_cast<double>(repeats);
  });
}

}  // namespace

void bench_allreduce(Job& job) {
  const mpi::Cluster& cluster = job.cluster;
  const Topology& topology = cluster.topology();
  if (topology.ranks() == 1)
    reject("bench allreduce needs two ranks or more: start it with mpirun or srun");
  const BackEnd back_end = job.open_back_end();
  Device& device = *back_end.device;
  const DType wire = wire_type(job.options);
  const bool has_nccl = device.facts().transport == "nccl";
  const std::string peer = has_nccl ? "ncclAllReduce" : "MPI_Allreduce";
  const Route two_levels = choose_route(topology, AllReduce::hierarchical);

  JsonObject result;
  result.set("ranks", topology.ranks()).set("nodes", topology.nodes());
  result.set("device", device.facts().kind).set("compress", job.options.text("compress"));
  result.set("peer", peer);
  if (!job.wants_json()) {
    job.print(fmt::format(
        "{:>10}{:>24}{:>24}{:>24}\n{:>10}{}\n", "", "flat", "hierarchical", peer, "size",
        fmt::format("{0:>14}{1:>10}{0:>14}{1:>10}{0:>14}{1:>10}", "microseconds", "bus GB/s")));
  }
  const Index largest = bytes_of(job.options.real("max-mb"));
  for (Index bytes = kSmallestBytes; bytes <= largest; bytes *= 4) {
    JsonObject row;
    row.set("bytes", bytes);
    std::string line = fmt::format("{:>10}", bytes_text(bytes));
    const auto report = [&](const char* key, double seconds) {
      // As nccl-tests reckon it: what each rank of a ring would have sent.
      const double bus = static_cast<double>(bytes) * (2 - 2.0 / topology.ranks()) / seconds / 1e9;
      row.set(key, JsonObject().set("latency_us", 1e6 * seconds).set("bus_gb_per_s", bus));
      line += fmt::format("{:>14.1f}{:>10.3f}", 1e6 * seconds, bus);
    };
    report("flat", time_route(device, cluster, {Route::flat, bytes, wire}));
    report("hierarchical", time_route(device, cluster, {two_levels, bytes, wire}));
    // Uncompressed, the flat route through NCCL is nothing but that one call.
    report("peer",
           has_nccl ? time_route(device, cluster, {Route::flat, bytes}) : time_mpi(cluster, bytes));
    result.append("sizes", row);
    if (!job.wants_json()) job.print(line + "\n");
  }
  job.print(job.wants_json() ? result.set("verified", true).line() : "Every sum was verified.\n");
}

}  // namespace lockstep::commands
