#include "src/plan/batch_split.h"

#include <gmock/gmock.h>

#include "kernels/base/random.h"
#include "layers/networks/catalog.h"
#include "src/plan/sum_tree.h"
#include "tests/support/rejection.h"

namespace lockstep::testing {
namespace {

using ::testing::HasSubstr;

TEST(BatchSplit, GivesEverySampleToOneRankAndKeepsGroupsInOneWave) {
  const Graph graph = build_network(usual_spec("resnet20"));
  for (int trial = 0; trial < 500; ++trial) {
    const Random random = Random(1).at(trial);
    const int ranks = 1 + static_cast<int>(random.at(0).below(9));
    BatchOptions options{.micro_batch = 1 + random.at(1).below(5),
                         .bn_group = random.at(2).below(5),
                         .sync_bn = random.at(3).below(5) == 0,
                         .reproducible = trial % 2 == 0};
    options.batch =
        (ranks + random.at(4).below(20)) * (options.reproducible ? options.micro_batch : 1);
    const BatchSplit split(options, graph, ranks);

    Index next_sample = 0;
    for (int rank = 0; rank < ranks; ++rank) {
      ASSERT_GT(split.owned_by(rank).count, 0) << trial;
      for (const Range wave : split.waves_of(rank)) {
        for (Index number = wave.first; number < wave.end(); ++number) {
          const Range samples = split.samples_of(number);
          ASSERT_EQ(samples.first, next_sample) << trial;
          ASSERT_GT(samples.count, 0) << trial;
          ASSERT_LE(samples.count, options.micro_batch) << trial;
          ASSERT_EQ(split.owner_of(number), rank) << trial;
          ASSERT_TRUE(split.groups_cross_ranks() || split.group_of(number) == wave) << trial;
          next_sample = samples.end();
        }
      }
    }
    ASSERT_EQ(next_sample, options.batch) << trial;
    if (options.bn_group != BatchOptions::kAutoGroup || options.sync_bn) continue;
    ASSERT_GE(split.smallest_group(), std::min<Index>(options.batch, 8)) << trial;
    if (options.reproducible) {
      const BatchSplit alone(options, graph, 1);
      for (Index number = 0; number < split.micro_batches(); ++number)
        ASSERT_EQ(split.group_of(number), alone.group_of(number)) << trial;
    } else {
      ASSERT_TRUE(options.batch < 8 * ranks || !split.groups_cross_ranks()) << trial;
    }
  }
}

TEST(BatchSplit, PoolsNoMoreThanBatchNormNeeds) {
  const Graph graph = build_network(usual_spec("convnet"));
  const auto first_group = [&](Index batch, Index micro_batch, int ranks) {
    return BatchSplit({batch, micro_batch, BatchOptions::kAutoGroup}, graph, ranks)
        .group_of(0)
        .count;
  };
  EXPECT_EQ(first_group(128, 0, 64), 4);
  EXPECT_EQ(first_group(128, 0, 16), 1);
  EXPECT_EQ(first_group(128, 2, 1), 4);
  EXPECT_EQ(first_group(6, 0, 6), 6);
}

TEST(BatchSplit, RefusesWhatItCannotHonour) {
  const Graph graph = build_network(usual_spec("convnet"));
  const auto refusal = [&](const BatchOptions& options, int ranks) {
    return rejection([&] { BatchSplit(options, graph, ranks); });
  };
  EXPECT_THAT(refusal({.batch = 3}, 4), HasSubstr("without a sample"));
  EXPECT_THAT(refusal({.batch = 8, .reproducible = true}, 1), HasSubstr("needs a --micro-batch"));
  EXPECT_THAT(refusal({.batch = 8, .micro_batch = 3, .reproducible = true}, 1),
              HasSubstr("does not divide"));
  EXPECT_THAT(refusal({.batch = 8, .micro_batch = 4, .reproducible = true}, 3),
              HasSubstr("too few for 3 ranks"));
  EXPECT_THAT(refusal({.batch = 7}, 4), HasSubstr("one value per channel"));
  EXPECT_THAT(refusal({.batch = 3, .bn_group = 2}, 3), HasSubstr("one value per channel"));
  EXPECT_EQ(refusal({.batch = 4, .sync_bn = true}, 4), "");
}

// The tree from the top down: a node splits at the largest power of two below its size.
std::string expression_of(Range leaves) {
  if (leaves.count == 1) return std::to_string(leaves.first);
  Index left = 1;
  while (2 * left < leaves.count) left *= 2;
  return fmt::format("({}+{})", expression_of({leaves.first, left}),
                     expression_of({leaves.first + left, leaves.count - left}));
}

void push(SumTree& tree, std::vector<std::string>& stack, Range subtree,
          const std::string& expression) {
  stack.push_back(expression);
  for (int merges = tree.push(subtree); merges > 0; --merges) {
    const std::string right = stack.back();
    stack.pop_back();
    stack.back() = fmt::format("({}+{})", stack.back(), right);
  }
}

TEST(SumTree, MakesTheSameAdditionsOnAnyNumberOfRanks) {
  for (Index leaves = 1; leaves <= 33; ++leaves) {
    for (Index ranks = 1; ranks <= leaves; ++ranks) {
      SumTree whole(leaves);
      std::vector<std::string> total;
      for (Index rank = 0; rank < ranks; ++rank) {
        const Range run = even_share(leaves, ranks, rank);
        SumTree own(leaves);
        std::vector<std::string> sums;
        for (Index leaf = run.first; leaf < run.end(); ++leaf)
          push(own, sums, {leaf, 1}, std::to_string(leaf));
        for (std::size_t i = 0; i < sums.size(); ++i)
          push(whole, total, subtrees_covering(run, leaves)[i], sums[i]);
      }
      ASSERT_THAT(total, ::testing::ElementsAre(expression_of({0, leaves}))) << ranks << " ranks";
    }
  }
}

}  // namespace
}  // namespace lockstep::testing
