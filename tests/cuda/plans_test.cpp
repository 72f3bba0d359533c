// The real cuDNN, told by the emulator that it has an H100, plans every convolution of every
// network, just as a training run would ask it to.

#include <gmock/gmock.h>

#include <set>

#include "kernels/cuda/convolution/convolutions.h"
#include "layers/networks/catalog.h"
#include "src/plan/training_step.h"

namespace lockstep::cuda {
namespace {

struct Mode {
  const char* name;
  DType activations;
  DeviceOptions options;
  Index batch;
};

std::vector<ConvProblem> problems_of(const std::string& network, const Mode& mode) {
  const Graph graph = build_network(usual_spec(network));
  const TrainingStep step(graph, {},
                          {.format = {mode.activations, kOperandAlignment}, .batch = {mode.batch}});
  std::vector<ConvProblem> problems;
  for (const Instruction& instruction : step.program.instructions()) {
    if (const auto problem = find_problem(instruction.op)) problems.push_back(*problem);
  }
  return problems;
}

class Plans : public testing::TestWithParam<Mode> {};

TEST_P(Plans, ExistForEveryConvolutionOfEveryNetwork) {
  const Mode& mode = GetParam();
  const mpi::Cluster cluster;
  Convolutions convolutions({.total_bytes = Index{80} << 30}, mode.options, cluster.world());
  std::set<std::string> seen;
  for (const std::string& network : network_names()) {
    std::set<ConvProblem::Pass> passes;
    for (const ConvProblem& problem : problems_of(network, mode)) {
      passes.insert(problem.pass);
      if (!seen.insert(problem.to_string()).second) continue;
      const ConvPlan& plan = convolutions.plan_for(problem);
      SCOPED_TRACE(network + ": " + problem.to_string() + ", engine " + plan.engine);
      EXPECT_LE(plan.workspace_bytes, Index{1} << 30);
      const bool depthwise = problem.filter.channels() == 1;
      if (mode.activations == DType::f32 && !mode.options.allow_tf32) {
        EXPECT_FALSE(plan.tensor_cores);
      } else if (mode.activations != DType::f32 && !depthwise) {
        EXPECT_TRUE(plan.tensor_cores);
      }
    }
    EXPECT_EQ(passes.size(), 3) << network;
  }
  RecordProperty("problems", static_cast<int>(seen.size()));
}

INSTANTIATE_TEST_SUITE_P(
    H100, Plans,
    testing::Values(
        Mode{"fp32", DType::f32, {}, 64},
        Mode{"tf32_reproducible", DType::f32, {.allow_tf32 = true, .reproducible = true}, 32},
        Mode{"bf16", DType::bf16, {}, 256},
        Mode{"fp16_reproducible", DType::f16, {.reproducible = true}, 32}),
    [](const auto& test) { return test.param.name; });

}  // namespace
}  // namespace lockstep::cuda
