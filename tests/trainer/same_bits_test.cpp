#include "tests/trainer/harness.h"
#include "tests/trainer/shards.h"

namespace lockstep::testing {
namespace {

std::string hash_of(const std::string& options, int ranks = 0) {
  return TrainingRun().finish(options, ranks).hash();
}

class SameBits : public ::testing::Test {
 protected:
  ScratchFolder folder;
  // Four steps an epoch, and six micro-batches.
  std::string recipe =
      small_data(folder.path()) + " --reproducible --batch 24 --micro-batch 4 --steps 6 ";
};

TEST(SameBitsAtFullSize, ResNet20WithAugmentationOnAnyRanksAndAcrossAPause) {
  const std::string recipe =
      "--model resnet20 --augment crop:4,flip --reproducible --batch 48 --micro-batch 8 --steps 5 "
      "--nesterov --eval-every 0";
  const TrainingRun alone;
  alone.finish(recipe, 1);
  for (const int ranks : {2, 3, 5, 6}) {
    const TrainingRun run;
    EXPECT_EQ(run.finish(recipe, ranks).hash(), alone.hash()) << ranks;
    EXPECT_EQ(run.column("loss"), alone.column("loss")) << ranks;
  }
  EXPECT_EQ(TrainingRun().pause(recipe + " --stop-after-steps 2", 2).finish(recipe, 3).hash(),
            alone.hash());
  EXPECT_NE(hash_of(recipe + " --seed 1"), alone.hash());
}

TEST_F(SameBits, WhateverTheNodesBucketsAndWorkers) {
  const TrainingRun alone;
  alone.finish(recipe + "--augment crop:1,flip");
  const TrainingRun spread;
  spread.finish(recipe +
                    "--augment crop:1,flip --ranks-per-node 3 --allreduce hierarchical --bucket-mb "
                    "0.01 --workers 3",
                4);
  EXPECT_EQ(spread.hash(), alone.hash());
  EXPECT_EQ(spread.summary().text("val/loss"), alone.summary().text("val/loss"));
  EXPECT_EQ(
      hash_of(
          recipe +
              "--augment crop:1,flip --bucket-splits 3,4 --overlap off --workers 0 --recompute on",
          2),
      alone.hash());
  EXPECT_NE(hash_of(recipe), alone.hash());
}

TEST_F(SameBits, WithBatchNormGroupsInsideAndAcrossRanks) {
  const std::string grouped = hash_of(recipe + "--bn-group 4");
  EXPECT_EQ(hash_of(recipe + "--bn-group 4", 2), grouped);
  EXPECT_EQ(hash_of(recipe + "--bn-group 4", 5), grouped);
  const std::string synchronised = hash_of(recipe + "--sync-bn");
  EXPECT_EQ(hash_of(recipe + "--sync-bn", 4), synchronised);
  EXPECT_NE(synchronised, grouped);
}

TEST_F(SameBits, WithEveryOptimizerDropoutAndClipping) {
  for (const char* optimizer :
       {"sgd", "rmsprop --momentum 0.5", "rmsprop-tf", "adam", "adamw", "lars"}) {
    const std::string options =
        recipe + "--model mnist-cnn --clip-norm 0.5 --weight-decay 0.01 --lr 0.002 --optimizer " +
        optimizer;
    EXPECT_EQ(TrainingRun()
                  .pause(options + " --stop-after-steps 3", 3)
                  .finish(options + " --bucket-mb 0.02")
                  .hash(),
              hash_of(options))
        << optimizer;
  }
}

TEST_F(SameBits, InSixteenBitsThroughOverflows) {
  EXPECT_EQ(hash_of(recipe + "--precision bf16", 3), hash_of(recipe + "--precision bf16"));
  // Batch norm of such faint pixels magnifies the gradient, until the loss scale has fallen.
  const std::string options = recipe + "--precision fp16 --std 1000 --lr 1e-4 --steps 12";
  const TrainingRun alone;
  alone.finish(options);
  EXPECT_EQ(alone.rows("train").front().text("skipped"), "true");
  EXPECT_EQ(alone.rows("train").back().text("skipped"), "false");
  EXPECT_EQ(TrainingRun().pause(options + " --stop-after-steps 1", 2).finish(options, 3).hash(),
            alone.hash());
}

TEST_F(SameBits, WithEveryKindOfLayer) {
  for (const char* network :
       {"resnet18 --size 33", "xception --size 39", "inception-v4 --size 75"}) {
    const std::string options = recipe +
                                "--batch 6 --micro-batch 2 --steps 1 --eval-every 0 --dropout 0.2 "
                                "--augment resized-crop,jitter:0.4 --model " +
                                network;
    EXPECT_EQ(hash_of(options + " --recompute on", 2), hash_of(options + " --merge-kernels off"))
        << network;
  }
}

TEST_F(SameBits, WhenEveryOtherBlocksOutputIsRecomputed) {
  const std::string options = recipe + "--model resnet20 --steps 2 --eval-every 0 ";
  EXPECT_EQ(hash_of(options + "--recompute cheap"), hash_of(options + "--recompute off"));
}

TEST_F(SameBits, WithAndWithoutChains) {
  for (const char* model : {"resnet20", "vit-tiny --size 32", "convnext-tiny --size 32"}) {
    const std::string options =
        recipe + "--batch 8 --micro-batch 4 --steps 1 --eval-every 0 --model " + model;
    EXPECT_EQ(hash_of(options), hash_of(options + " --merge-kernels off")) << model;
  }
}

TEST_F(SameBits, WithAttentionAndDropPathHoweverMuchIsRecomputed) {
  const std::string options =
      recipe + "--batch 4 --micro-batch 2 --steps 1 --eval-every 0 --model vit-tiny --size 32 ";
  const std::string hash = hash_of(options + "--drop-path 0.5");
  EXPECT_EQ(hash_of(options + "--drop-path 0.5 --recompute", 2), hash);
  EXPECT_EQ(hash_of(options + "--recompute cheap --drop-path 0.5"), hash);
  EXPECT_NE(hash_of(options), hash);
}

}  // namespace
}  // namespace lockstep::testing
