#include "src/app/announcements.h"

#include <map>

#include "io/text.h"
#include "kernels/mpi/cores.h"
#include "src/app/number_runs.h"
#include "src/plan/memory_plan.h"
#include "src/runtime/number_text.h"

namespace lockstep {
namespace {

constexpr int kManyRanks = 32;

// "node1: 0-2; node2: 3,5"
std::string describe_nodes(const mpi::Cluster& cluster) {
  constexpr int kMostNodes = 4;
  const Topology& topology = cluster.topology();
  std::vector<std::vector<int>> ranks_by_node(topology.nodes());
  for (int rank = 0; rank < topology.ranks(); ++rank)
    ranks_by_node[topology.node_of_rank[rank]].push_back(rank);
  std::string text;
  for (int node = 0; node < std::min(topology.nodes(), kMostNodes); ++node) {
    text += fmt::format("{}{}: {}", node == 0 ? "" : "; ", cluster.host_of(ranks_by_node[node][0]),
                        runs_text(ranks_by_node[node]));
  }
  if (topology.nodes() > kMostNodes)
    text += fmt::format("; {} more", topology.nodes() - kMostNodes);
  return text;
}

void announce_frozen(Log& log, const Graph& graph) {
  std::vector<std::string> names;
  for (const Parameter& parameter : graph.parameters) {
    if (parameter.is_frozen) names.push_back(parameter.name);
  }
  if (!names.empty())
    log.info("         {} frozen: {}", counted(std::ssize(names), "tensor"), io::listed(names, 4));
}

// "sgd, lr 0.05, momentum 0.9, schedule constant"
std::string describe_update(const Options& options) {
  std::string text = options.text("optimizer");
  for (const char* name : {"lr", "momentum", "weight-decay", "schedule", "warmup-epochs"}) {
    if (options.has(name) && (options.text(name) != "0" || name == std::string("lr")))
      text += fmt::format(", {} {}", name, options.text(name));
  }
  return text;
}

}  // namespace

void announce_cores(Job& job, const DeviceFacts& device) {
  constexpr int kMostLines = 8;
  const std::vector<int> allowed = mpi::cores_of_this_thread();
  const std::vector<std::string> by_rank = job.world().gather(fmt::format(
      "{} (of {}), {}, {}", counted(job.cores(), "core"), runs_text(allowed, 4),
      counted(device.threads, "thread"), counted(job.loader_threads(device), "loader thread")));
  // Nodes are bound alike, so even a large job has few different lines.
  std::map<std::string, std::vector<int>> ranks_by_text;
  for (int rank = 0; rank < std::ssize(by_rank); ++rank)
    ranks_by_text[by_rank[rank]].push_back(rank);
  int lines = 0;
  for (int rank = 0; rank < std::ssize(by_rank); ++rank) {
    const std::vector<int>& alike = ranks_by_text[by_rank[rank]];
    if (alike.front() != rank) continue;
    const std::string line =
        fmt::format("{:8} rank{} {}: {}", lines == 0 ? "cores" : "", alike.size() > 1 ? "s" : "",
                    runs_text(alike, 4), by_rank[rank]);
    if (lines++ < kMostLines) {
      job.log.info("{}", line);
    } else {
      job.log.debug("{}", line);
    }
  }
  if (lines > kMostLines && job.options.text("log-level") != "debug")
    job.log.info("         and {} more; --log-level debug lists all", lines - kMostLines);
}

void announce_run(Job& job, const io::ChosenData& data, const ModelCard& card, const Graph& graph,
                  const Trainer& trainer) {
  Log& log = job.log;
  const io::SplitInfo& train = data.train->info();
  log.info("data     {}: {} to train on, {} to validate; {}", data.description,
           count_text(train.size), data.val ? count_text(data.val->info().size) : "none",
           train.shape_text());
  for (const std::string& note : data.notes) log.warning("{}", note);
  if (job.options.has("data") && !train.checksummed && job.world().size() >= kManyRanks) {
    log.warning(
        "this data has no index, so every rank has looked into every file. `trainer pack` spares "
        "the file system that");
  }
  log.info("network  {}: {} parameters, input {}, {} classes", graph.name,
           count_text(graph.parameter_count()), graph.input.shape.to_string(),
           graph.logits().channels());
  announce_frozen(log, graph);
  log.info("input    {}; augment {}", card.input_text(), job.options.text("augment"));
  log.info("update   {}", describe_update(job.options));
  if (job.options.real("dropout") > 0 && !graph.has_dropout)
    log.warning("--dropout has no effect: {} has no dropout", graph.name);

  const TrainingStep& plan = trainer.plan();
  const Schedule& schedule = trainer.options().schedule;
  log.info(
      "steps    {} ({} an epoch) of {} samples, in passes of at most {}; {} planned on each rank",
      schedule.total_steps, schedule.steps_per_epoch, job.options.text("batch"),
      plan.split.largest_micro_batch(), bytes_text(MemoryPlan(plan.program).total_bytes()));
  const Index pooled = plan.split.smallest_group();
  if (!graph.statistics.empty() &&
      pooled < std::min(BatchOptions::kEnoughSamples, job.options.integer("batch"))) {
    log.warning(
        "--bn-group {} leaves batch norm only {}, which can cost much accuracy; a new run pools {} "
        "or more without that option",
        job.options.text("bn-group"), counted(pooled, "sample"), BatchOptions::kEnoughSamples);
  } else if (pooled > plan.split.largest_micro_batch()) {
    log.info("         batch norm pools {} or more samples{}", pooled,
             plan.split.groups_cross_ranks() ? ", across ranks" : "");
  }
  announce_sums(job, trainer);
}

void announce_sums(Job& job, const Trainer& trainer) {
  const TrainingStep& plan = trainer.plan();
  if (plan.route == Route::none) return;
  Log& log = job.log;
  const StepOptions& options = trainer.options().step;
  log.info("ranks    {}", describe_nodes(job.cluster));

  const std::vector<Bucket>& buckets = plan.model.layout.buckets;
  const auto size = [](const Bucket& bucket) {
    return bytes_text(bucket.elements.count * size_of(DType::f32));
  };
  std::vector<std::string> sizes(buckets.size());
  std::ranges::transform(buckets, sizes.begin(), size);
  std::string more;
  const Index crossings =
      std::ranges::count_if(plan.program.instructions(), [](const Instruction& step) {
        const auto* collective = std::get_if<Collective>(&step.op);
        return collective != nullptr && collective->scope == Scope::cross;
      });
  if (crossings > 0) more += fmt::format("; {} across nodes", counted(crossings, "message"));
  if (options.wire != DType::f32) more += "; sent as " + job.options.text("compress");
  if (options.shard_optimizer)
    more += fmt::format("; each rank updates 1/{}", plan.optimizer.shard.parts());
  log.info("sums     {}, in {} ({}){}", name_of(plan.route), counted(std::ssize(buckets), "bucket"),
           io::listed(sizes, 8), more);
  for (const Bucket& bucket : buckets) {
    log.debug("         {} in {}, ready after {}", size(bucket), counted(bucket.tensors, "tensor"),
              plan.model.graph->nodes[bucket.last_node].name);
  }
}

}  // namespace lockstep
