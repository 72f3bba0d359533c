#include <gmock/gmock.h>

#include "io/samples/generated.h"
#include "kernels/cpu/cpu_device.h"
#include "src/model/initial_weights.h"
#include "src/train/hooks/hooks.h"
#include "tests/support/scratch_folder.h"

namespace lockstep::testing {
namespace {

// On two ranks or more.
TEST(Replicas, ThatDifferEndTheRunWithoutACheckpoint) {
  const mpi::Cluster cluster;
  const auto device = cpu::make_device({.threads = 1}, cluster);
  const Graph graph = build_network({"convnet", {8, 8, 3}, 10});
  Trainer trainer(*device, cluster, graph, io::generated_data({.height = 8, .width = 8}).train,
                  nullptr, {.step = {.batch = {.batch = 8}}, .schedule = {.rate = 0.1}}, [&] {
                    TrainingState state{.weights = initial_weights(graph, Init::kaiming, 0)};
                    if (cluster.topology().rank == 1) state.weights[3].values[5] += 1e-6F;
                    return state;
                  });
  const ScratchFolder scratch;
  const RunFolder folder(scratch.path());
  folder.prepare();
  Log log(LogLevel::error, stdout);
  StopVote vote(cluster.world(), 0, 0);
  Loop loop(trainer);
  loop.add(hooks::checkpoints(cluster, folder, {}, {.keep = 1}, vote, log));

  EXPECT_THAT([&] { loop.run(); },
              ::testing::ThrowsMessage<Error>(::testing::HasSubstr("weights of rank 1")));
  EXPECT_TRUE(std::filesystem::is_empty(folder.checkpoints()));
}

}  // namespace
}  // namespace lockstep::testing
