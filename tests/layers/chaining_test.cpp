// Which ops of a training step join its convolutions on a CPU.
#include <gtest/gtest.h>

#include <map>

#include "layers/networks/catalog.h"
#include "layers/passes/chain_kernels.h"
#include "src/plan/memory_plan.h"
#include "src/plan/training_step.h"

namespace lockstep::testing {
namespace {

std::map<std::string, int> ops_of(const Program& program) {
  std::map<std::string, int> counts;
  for (const Instruction& instruction : program.instructions()) ++counts[name_of(instruction.op)];
  return counts;
}

TEST(Chaining, LeavesFewOfAResNetsPassesAlone) {
  const Graph graph = build_network(usual_spec("resnet20"));
  const TrainingStep step(graph, {}, {.batch = {8}, .chains_kernels = true});
  std::map<std::string, int> counts = ops_of(step.program);
  EXPECT_EQ(counts["conv+moments"], 1);  // the stem
  EXPECT_EQ(counts["affine+conv+moments"], 18);
  EXPECT_EQ(counts["conv-backward-data+channel-sums"], 18);
  EXPECT_EQ(counts["affine-backward+conv-backward-filter"],
            17);  // two blocks' shortcuts come first
}

// A chain needs the tensors of all its parts at once, but must hold none beyond itself.
TEST(Chaining, KeepsWhatRecomputingSaves) {
  for (const char* name :
       {"resnet20", "resnet50", "xception", "vit-tiny", "convnext-tiny", "unet"}) {
    const Graph graph = build_network(usual_spec(name));
    for (const Recompute mode : {Recompute::off, Recompute::cheap, Recompute::blocks}) {
      TrainingStep step(graph, {}, {.batch = {8}, .recompute = mode});
      const auto peak = [&] { return std::ranges::max(MemoryPlan(step.program).live_bytes); };
      const Index plain = peak();
      const Index largest =
          std::ranges::max(step.program.temporaries(), {}, &Tensor::bytes).bytes();
      chain_kernels(step.program);
      EXPECT_LE(peak(), plain + largest) << name << ", mode " << static_cast<int>(mode);
    }
  }
}

TEST(Chaining, KeepsApartOpsThatWouldHaveToPassEachOther) {
  Program program;
  const auto images = [&] { return program.temporary(DType::f32, {2, 4, 4, 8}); };
  const Tensor source = images(), shared = images(), other = images(), sum = images();
  const Tensor filter(DType::f32, {8, 1, 1, 8});
  program.emit(Affine{.relu = true, .x = source, .y = shared});
  program.emit(ConvForward{{}, 1, other, filter, sum});
  program.emit(ConvForward{{}, 1, shared, filter, images()});
  program.emit(Affine{.x = sum, .residual = shared, .y = sum});
  chain_kernels(program);
  std::vector<std::string> names;
  for (const Instruction& instruction : program.instructions())
    names.push_back(name_of(instruction.op));
  EXPECT_EQ(names, (std::vector<std::string>{"affine", "conv+affine", "conv"}));
}

}  // namespace
}  // namespace lockstep::testing
