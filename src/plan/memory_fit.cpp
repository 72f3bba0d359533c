#include "src/plan/memory_fit.h"

#include "kernels/base/error.h"
#include "src/plan/memory_plan.h"

namespace lockstep {
namespace {

double gib(Index bytes) { return static_cast<double>(bytes) / (1 << 30); }

// What a step takes on its device, with an allowance for the libraries' workspaces.
Index bytes_needed(const TrainingStep& step) {
  const MemoryPlan memory(step.program);
  return memory.total_bytes() + memory.pool_bytes / 8 + step.input.whole.bytes();
}

// The most samples that one rank can take through the network at once.
Index largest_pass(const Graph& graph, StepOptions options, Index too_many, Index free_bytes) {
  Index fits = 1;  // stands for none: batch norm may refuse a single sample
  while (too_many - fits > 1) {
    const Index samples = (fits + too_many) / 2;
    // Two passes, so that the copy of the gradients that accumulation needs is counted.
    options.batch = {.batch = 2 * samples, .micro_batch = samples};
    (bytes_needed(TrainingStep(graph, {}, options)) <= free_bytes ? fits : too_many) = samples;
  }
  return fits > 1 ? fits : 0;
}

}  // namespace

void check_memory(const TrainingStep& step, const Topology& topology, const StepOptions& options,
                  Index free_bytes) {
  const Index needed = bytes_needed(step);
  if (needed <= free_bytes) return;
  const Graph& graph = *step.model.graph;
  const std::string problem =
      fmt::format("--batch {} of {} needs {:.1f} GiB on each rank, and {:.1f} GiB is free",
                  options.batch.batch, graph.name, gib(needed), gib(free_bytes));
  const Index pass = largest_pass(graph, options, step.samples.count + 1, free_bytes);
  if (pass == 0) reject("{}. Not even two samples fit: give a smaller --size or --model", problem);
  if (step.split.waves_of(topology.rank).front().count > 1 || step.split.groups_cross_ranks()) {
    reject(
        "{}. Batch norm keeps all micro-batches of a group in memory, so accumulation saves "
        "little here; --batch {} fits, and so does a smaller --bn-group or more ranks",
        problem, pass * topology.ranks());
  }
  // Even passes can be half as large as asked for, and batch norm would pool those again.
  const bool would_pool = !graph.statistics.empty() && pass < 2 * BatchOptions::kEnoughSamples &&
                          options.batch.bn_group == BatchOptions::kAutoGroup;
  reject("{}. --batch {} fits; or keep the batch and accumulate with --micro-batch {}{}", problem,
         pass * topology.ranks(), pass, would_pool ? " --bn-group 1" : "");
}

}  // namespace lockstep
