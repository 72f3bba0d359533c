#include <fstream>
#include <iterator>

#include "tests/trainer/harness.h"
#include "tests/trainer/shards.h"

namespace lockstep::testing {
namespace {

using ::testing::DoubleNear;
using ::testing::Pointwise;

constexpr auto kSplit = " --shard-classifier";

class SplitClassifier : public ::testing::Test {
 protected:
  std::string predictions(const TrainingRun& run, const std::string& options, int ranks) const {
    const std::string file = folder / "rows.csv";
    const Outcome outcome = trainer(
        fmt::format("predict --load {} {} --out {} {}", run.path().string(), data, file, options),
        ranks);
    EXPECT_EQ(outcome.code, 0) << outcome;
    // Without the probabilities, whose last digit may round either way.
    std::string text = read_text(file);
    for (std::size_t end = text.find('\n'); end != std::string::npos;
         end = text.find('\n', end + 1))
      std::fill(&text[text.rfind(',', end)], &text[end], ' ');
    return text;
  }

  ScratchFolder folder;
  std::string data = small_data(folder.path(), {.classes = 7});
  std::string recipe = data + " --batch 22 --steps 5 --lr 0.01 ";
};

TEST_F(SplitClassifier, TrainsAsTheWholeOneDoes) {
  for (const char* more :
       {"--model mnist-cnn --label-smoothing 0.1 --clip-norm 0.5 --micro-batch 5",
        "--model mnist-cnn --optimizer lars --lr 1 --shard-optimizer --ranks-per-node 2 "
        "--allreduce hierarchical",
        "--model convnet --sync-bn --micro-batch 5 --overlap off --steps 2"}) {
    SCOPED_TRACE(more);
    const TrainingRun whole, split;
    whole.finish(recipe + more, 4);
    split.finish(recipe + more + kSplit, 4);
    for (const char* key : {"loss", "top1", "top5", "gradient_norm"})
      EXPECT_THAT(split.column(key), Pointwise(DoubleNear(1e-4), whole.column(key))) << key;
    EXPECT_LT(relative_distance(split.weights(), whole.weights()), 1e-6);
    EXPECT_NEAR(split.summary().number("val/loss"), whole.summary().number("val/loss"), 1e-5);
    EXPECT_EQ(split.summary().text("val/top5"), whole.summary().text("val/top5"));
    EXPECT_EQ(trainer_json("inspect " + split.path().string()).text("weights_hash"), split.hash());
  }
}

TEST_F(SplitClassifier, ItsCheckpointsResumeOnAnyRanksSplitOrNot) {
  const std::string options = recipe + "--model mnist-cnn --optimizer rmsprop-tf --momentum 0.9";
  const std::string once = options + " --stop-after-steps 1";
  const TrainingRun whole, moved;
  whole.finish(options);
  moved.pause(once + kSplit, 4).pause(once, 2).pause(once + kSplit, 3).finish(options + kSplit, 2);
  EXPECT_LT(relative_distance(moved.weights(), whole.weights()), 1e-6);
}

TEST_F(SplitClassifier, With100003ClassesTakesAShareOfTheMemory) {
  // Of the rank that needs most, saving included.
  const auto peak_of = [&](const TrainingRun& run, const std::string& options) {
    std::string command = run.command(recipe + "--model mnist-cnn --steps 2 " + options, 4);
    const std::string file = folder / "peak";
    command.insert(command.find("-np 4") + 5, " /usr/bin/time -a -f %M -o " + file);
    std::filesystem::remove(file);
    const Outcome outcome = Process(command).wait();
    EXPECT_EQ(outcome.code, 0) << outcome;
    std::ifstream peaks(file);
    return std::ranges::max(std::vector<double>(std::istream_iterator<double>(peaks), {}));
  };
  const TrainingRun whole, split;
  const double base = peak_of(TrainingRun(), "");
  const double share = (peak_of(split, "--classes 100003 --shard-classifier") - base) /
                       (peak_of(whole, "--classes 100003") - base);
  fmt::print("the split head adds {:.3f} of what the whole one adds\n", share);
#ifndef LOCKSTEP_SANITIZED  // a sanitizer's allocator keeps what is freed
  EXPECT_LE(share, 0.35);
#endif
  EXPECT_THAT(split.column("loss"), Pointwise(DoubleNear(1e-5), whole.column("loss")));
  EXPECT_LT(relative_distance(split.weights(), whole.weights()), 1e-6);
  EXPECT_EQ(predictions(split, kSplit, 3), predictions(split, "", 1));
}

TEST_F(SplitClassifier, DamageInAnotherRanksRowsFallsBackToTheCheckpointBefore) {
  const std::string options =
      recipe +
      "--model mnist-cnn --classes 30000 --eval-every 0 --checkpoint-every 1 --stop-after-steps 2" +
      kSplit;
  const TrainingRun run;
  run.pause(options, 2);
  const std::filesystem::path newest = run.checkpoints().back();
  std::string bytes = read_text(newest);
  bytes[bytes.size() - (4 << 20)] ^= 1;  // in the second half of the 15 MB that come last
  write_text(newest, bytes);
  const Outcome outcome = run.start(options, 2);
  EXPECT_THAT(outcome.err, HasSubstr("damaged"));
  EXPECT_THAT(outcome.out, HasSubstr("resuming at step 1"));
}

TEST_F(SplitClassifier, ServesInferenceFromEveryKindOfFile) {
  const TrainingRun run;
  run.finish(recipe + "--model convnet");
  const std::string expected = predictions(run, "", 1);
  EXPECT_EQ(predictions(run, std::string("--batch 12") + kSplit, 3), expected);
  for (const std::string file : {folder / "a.safetensors", folder / "a.engine"}) {
    ASSERT_EQ(trainer("export --load " + run.path().string() + " --out " + file).code, 0);
    const Json score = trainer_json("eval --load " + file + " " + data + kSplit, 2);
    EXPECT_EQ(score.text("correct"), run.summary().text("val/correct"));
    EXPECT_NEAR(score.number("loss"), run.summary().number("val/loss"), 1e-5);
  }
}

TEST_F(SplitClassifier, WhatItCannotDoIsRefused) {
  EXPECT_TRUE(refused(TrainingRun().start(recipe + "--reproducible --micro-batch 2" + kSplit),
                      {"--shard-classifier", "--reproducible"}));
  EXPECT_TRUE(refused(TrainingRun().start(std::string("--classes 2") + kSplit, 3),
                      {"2 classes", "3 ranks"}));
}

}  // namespace
}  // namespace lockstep::testing
