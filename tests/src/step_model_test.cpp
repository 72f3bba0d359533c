#include <gmock/gmock.h>

#include "layers/networks/catalog.h"
#include "src/tune/projection.h"

namespace lockstep::testing {
namespace {

// Backward runs from second 1 to second 3, at an even pace, and the update takes half a second.
class StepModel : public ::testing::Test {
 protected:
  StepModel() {
    const auto nodes = static_cast<double>(graph.nodes.size());
    for (std::size_t node = 0; node < graph.nodes.size(); ++node)
      profile.backward_done.push_back(3 - 2 * static_cast<double>(node) / nodes);
  }

  const Graph graph = build_network(usual_spec("resnet20"));
  StepProfile profile{.before_update = 3, .total = 3.5};
  const BucketSizes three{.splits = {10, 40}};
  const double bytes =
      4.0 * static_cast<double>(ArenaLayout(graph, {.splits = {10, 40}}).elements());
};

TEST_F(StepModel, OverlapLeavesOnlyTheLastSumExposed) {
  const RouteCosts quick{Line{.latency = 0.1}};
  EXPECT_NEAR(predict_step(graph, profile, quick, three), 3.6, 1e-9);
  EXPECT_NEAR(predict_step(graph, profile, quick, three, false), 3.8, 1e-9);
}

TEST_F(StepModel, ASlowLinkIsBusyFromTheFirstBucketOn) {
  const int first_node = ArenaLayout(graph, {.splits = three.splits}).buckets[0].last_node;
  EXPECT_NEAR(predict_step(graph, profile, {Line{0, 10 / bytes}}, three),
              profile.backward_done[first_node] + 10 + 0.5, 1e-9);
}

TEST_F(StepModel, CrossBucketsShareTheirLatency) {
  const RouteCosts route{Line(), Line{.latency = 1}};
  EXPECT_EQ(predict_step(graph, {}, route, three), 2);
  EXPECT_EQ(predict_step(graph, {}, route, {.splits = three.splits, .cross_bytes = 1}), 3);
}

TEST_F(StepModel, TuningTradesLatencyAgainstAnEarlyStart) {
  const BucketSizes start{.bytes = 300'000};
  EXPECT_LE(best_sizes(graph, profile, {Line{0, 10 / bytes}}, {}).bytes, 512 << 10);
  EXPECT_GT(best_sizes(graph, profile, {Line{.latency = 5}}, start).bytes, start.bytes);
  EXPECT_EQ(best_sizes(graph, profile, {Line()}, start).bytes, start.bytes);
  EXPECT_EQ(best_sizes(graph, profile, {Line{.latency = 5}}, start, true, false).bytes,
            start.bytes);
}

TEST_F(StepModel, ProjectionCountsTheBytesOfEachRoute) {
  const Machine machine{.ranks_per_node = 4, .link = {.bytes_per_second = bytes}};
  const auto seconds = [&](Index nodes, const Strategy& strategy) {
    return project_step(graph, {}, machine, nodes, strategy);
  };
  EXPECT_EQ(seconds(1, {.sizes = three}), 0);
  EXPECT_NEAR(seconds(2, {.sizes = three}), 2 * 7.0 / 8, 1e-9);
  EXPECT_NEAR(seconds(2, {.hierarchical = true, .sizes = three}), 1, 5e-3);
  EXPECT_NEAR(seconds(256, {.hierarchical = true, .sizes = three, .compressed = true}), 255.0 / 256,
              5e-3);
}

TEST_F(StepModel, ALinkGivesBackTheSumThatItWasDerivedFrom) {
  const Line measured{0.25, 1 / bytes};
  EXPECT_NEAR(project_step(graph, {}, {.link = link_of(measured, 6)}, 6,
                           {.hierarchical = true, .sizes = three}),
              2 * 0.25 + 1, 1e-9);
}

}  // namespace
}  // namespace lockstep::testing
