#include "src/app/commands/commands.h"
#include "src/app/options/enum_names.h"
#include "src/app/setup/devices.h"
#include "src/support/number_text.h"
#include "src/tune/verified_sums.h"

namespace lockstep::commands {
namespace {

constexpr Index kSmallestBytes = Index{1} << 10;

}  // namespace

void bench_allreduce(Job& job, const Invocation& call) {
  const RunDescription& run = call.run;
  const mpi::Cluster& cluster = job.cluster;
  const Topology& topology = cluster.topology();
  if (topology.ranks() == 1)
    reject("bench allreduce needs two ranks or more: start it with mpirun or srun");
  const BackEnd back_end = open_device(job, run, run.precision.value);
  Device& device = *back_end.device;
  const DType wire = run.trainer.step.wire;
  const bool has_nccl = device.facts().transport == "nccl";
  const std::string peer = has_nccl ? "ncclAllReduce" : "MPI_Allreduce";
  const Route two_levels = choose_route(topology, AllReduce::hierarchical);

  JsonObject result;
  result.set("ranks", topology.ranks()).set("nodes", topology.nodes());
  result.set("device", device.facts().kind).set("compress", option_word(wire));
  result.set("peer", peer);
  if (!job.wants_json()) {
    job.print(fmt::format(
        "{:>10}{:>24}{:>24}{:>24}\n{:>10}{}\n", "", "flat", "hierarchical", peer, "size",
        fmt::format("{0:>14}{1:>10}{0:>14}{1:>10}{0:>14}{1:>10}", "microseconds", "bus GB/s")));
  }
  const Index largest = bytes_in(run.bench.most_mebibytes);
  for (Index bytes = kSmallestBytes; bytes <= largest; bytes *= 4) {
    JsonObject row;
    row.set("bytes", bytes);
    std::string line = fmt::format("{:>10}", bytes_text(bytes));
    const auto report = [&](const char* key, double seconds) {
      const double bus = bus_gigabytes_per_second(bytes, topology.ranks(), seconds);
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
