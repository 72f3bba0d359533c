#include "src/tune/verified_sums.h"

#include <chrono>

#include "kernels/base/error.h"
#include "kernels/mpi/agreement.h"

namespace lockstep {
namespace {

constexpr double kSecondsToSpend = 0.5;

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
      fail(
          "the {} sum of {} values is wrong on rank {} on {}: element {} is {}, not {}. Check the "
          "MPI or NCCL installation and the network of that node",
          contender, sums.size(), rank, cluster.host_of(rank), i, sums[i], 129 + i % 101);
    }
  });
}

}  // namespace

double time_route(Device& device, const mpi::Cluster& cluster, SumProbe::Setting setting) {
  const Topology& topology = cluster.topology();
  {
    SumProbe once(device, cluster, setting);
    const Index count = once.bytes() / size_of(DType::f32);
    verify(cluster, name_of(setting.route),
           once.sum(terms(count, topology.rank, topology.ranks())));
  }
  setting.repeats = repeats_for(setting.bytes);
  return SumProbe(device, cluster, setting).time(kSecondsToSpend).total;
}

double time_mpi(const mpi::Cluster& cluster, Index bytes) {
  const mpi::Group& world = cluster.world();
  std::vector<float> values = terms(bytes / size_of(DType::f32), world.rank(), world.size());
  world.sum_with_library(values);
  verify(cluster, "MPI_Allreduce", values);
  std::ranges::fill(values, 0);
  const Index repeats = repeats_for(bytes);
  return median_seconds(world, kSecondsToSpend, [&] {
    const auto start = std::chrono::steady_clock::now();
    for (Index i = 0; i < repeats; ++i) world.sum_with_library(values);
    const std::chrono::duration<double> passed = std::chrono::steady_clock::now() - start;
    return passed.count() / static_cast<double>(repeats);
  });
}

double bus_gigabytes_per_second(Index bytes, int ranks, double seconds) {
  return static_cast<double>(bytes) * (2 - 2.0 / ranks) / seconds / 1e9;
}

}  // namespace lockstep
