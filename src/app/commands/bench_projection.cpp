#include <set>

#include "src/app/commands/commands.h"
#include "src/app/commands/generated_run.h"
#include "src/support/number_text.h"
#include "src/tune/projection.h"

namespace lockstep::commands {
namespace {

constexpr Index kMostRanks = 1024;
constexpr Index kProbeBytes = Index{16} << 20;
constexpr Link kUsualLink{100e9 / 8, 5e-6};

struct Survey {
  Machine machine;
  std::string link_source;
};

Survey survey(Job& job, const RunDescription& run, Device& device) {
  const Topology& topology = job.cluster.topology();
  Survey found{{.ranks_per_node = topology.ranks_on(0), .link = kUsualLink}, "assumed"};
  Machine& machine = found.machine;
  if (topology.ranks() > 1) {
    const Route route = topology.nodes() > 1 ? Route::hierarchical : Route::flat;
    const MeasuredRoute measured =
        measure_route(device, job.cluster, route, DType::f32, kProbeBytes);
    machine.inside_node = measured.per_bucket;
    if (topology.nodes() > 1) {
      machine.link = link_of(measured.per_cross_bucket, topology.nodes());
      found.link_source = "measured";
    }
  }
  if (run.bench.link_gbit) {
    machine.link.bytes_per_second = *run.bench.link_gbit * 1e9 / 8;
    found.link_source = "given";
  }
  if (run.bench.link_us) machine.link.latency = *run.bench.link_us * 1e-6;
  return found;
}

}  // namespace

void bench_projection(Job& job, const Invocation& call) {
  const Topology& topology = job.cluster.topology();
  if (!topology.nodes_are_equal())
    reject(
        "bench projection multiplies the job's nodes, so all must have the same number of ranks");
  const GeneratedRun run(job, call);
  const auto profile_with = [&](bool overlap) {
    TrainerOptions settings = run.settings;
    settings.step.overlap = overlap;
    return profile_step(*run.back_end.device, job.cluster, run.graph, run.data, settings);
  };
  // Sums that run beside the layers slow them down, most of all on CPUs and over TCP.
  const StepProfile profile = profile_with(false);
  const StepProfile beside_sums =
      std::ranges::max(profile, profile_with(true), {}, &StepProfile::total);
  const auto [machine, link_source] = survey(job, call.run, *run.back_end.device);

  std::set<Index> node_counts{topology.nodes()};
  for (Index nodes = 1; nodes * machine.ranks_per_node <= kMostRanks; nodes *= 2)
    node_counts.insert(nodes);
  std::vector<Index> ranks;
  std::string table = fmt::format("{:<34}", "ranks");
  for (const Index nodes : node_counts)
    table += fmt::format("{:>6}", ranks.emplace_back(nodes * machine.ranks_per_node));

  const double samples = static_cast<double>(run.settings.step.batch.batch) / topology.ranks();
  const double gbit = machine.link.bytes_per_second * 8 / 1e9;
  JsonObject result;
  result.set("projection", true).set("model", run.graph.name).set("samples_per_rank", samples);
  result.set("ranks_per_node", machine.ranks_per_node).set("compute_ms", 1e3 * profile.total);
  result.set("link", link_source).set("link_gbit", gbit).set("link_us", 1e6 * machine.link.latency);
  result.set("ranks", ranks);
  for (const Strategy& strategy : strategies(run.settings.step.buckets, machine.ranks_per_node)) {
    std::vector<double> step_ms;
    std::vector<double> efficiency;
    table += fmt::format("\n{:<34}", strategy.name);
    for (const Index nodes : node_counts) {
      const double seconds = project_step(run.graph, strategy.overlap ? beside_sums : profile,
                                          machine, nodes, strategy);
      step_ms.push_back(1e3 * seconds);
      table += fmt::format("{:>5.0f}%", 100 * efficiency.emplace_back(profile.total / seconds));
    }
    result.append("strategies", JsonObject()
                                    .set("name", strategy.name)
                                    .set("step_ms", step_ms)
                                    .set("efficiency", efficiency));
  }
  if (job.wants_json()) return job.print(result);
  job.print(fmt::format(
      "A PROJECTION, not a measurement: weak-scaling efficiency of {} with {:g} samples a rank.\n"
      "Computation takes {:.2f} ms (measured). A node has {} and a link of {:.3g} Gbit/s ({}), "
      "with {:.1f} microseconds a round.\n\n{}\n",
      run.graph.name, samples, 1e3 * profile.total, counted(machine.ranks_per_node, "rank"), gbit,
      link_source, 1e6 * machine.link.latency, table));
}

}  // namespace lockstep::commands
