#include <csignal>

#include "io/formats/checkpoint_file.h"
#include "tests/trainer/harness.h"
#include "tests/trainer/shards.h"

namespace lockstep::testing {
namespace {

namespace fs = std::filesystem;

class Resume : public ::testing::Test {
 protected:
  ScratchFolder folder;
  std::string data = small_data(folder.path());
  // Four steps an epoch: the warm-up ends at step 6, and the rate falls at step 8.
  std::string recipe = data +
                       " --batch 24 --epochs 3 --augment crop:1,flip --warmup-epochs 1.5 "
                       "--schedule multistep --milestones 2 ";
  TrainingRun run;

  void expect_undisturbed(const std::string& options = "") const {
    const TrainingRun undisturbed;
    EXPECT_EQ(run.hash(), undisturbed.finish(recipe + options).hash());
    for (const char* key : {"step", "loss", "lr"})
      EXPECT_EQ(run.column(key), undisturbed.column(key)) << key;
    EXPECT_EQ(run.rows("val").size(), 3U);
  }
};

TEST_F(Resume, AfterEveryStepChangesNothing) {
  for (int step = 1; step < 12; ++step) {
    run.pause(recipe + "--stop-after-steps 1");
    EXPECT_EQ(run.summary().text("status"), "paused");
    EXPECT_EQ(run.summary().number("steps"), step);
  }
  EXPECT_EQ(run.finish(recipe + "--stop-after-steps 1").summary().text("status"), "finished");
  expect_undisturbed();
}

TEST_F(Resume, OnOtherRanksInTheFastModeAgreesToRounding) {
  const std::string options = recipe + "--model mnist-cnn --optimizer adam --epsilon 1e-3";
  run.pause(options + " --stop-after-steps 5", 2).finish(options + " --micro-batch 5", 3);
  EXPECT_LT(relative_distance(run.weights(), TrainingRun().finish(options).weights()), 1e-4);
}

// One is copied and written in the background, and the other comes straight from the devices.
TEST_F(Resume, CheckpointsInMidRunAndAtAPauseHoldTheSameTensors) {
  for (const std::string sharing : {"", "--shard-optimizer --bucket-mb 0.05"}) {
    const std::string options = recipe + "--optimizer adam --checkpoint-every 2 " + sharing;
    const auto step_two = [&](const char* pause) {
      const TrainingRun paused;
      return io::read_checkpoint(paused.pause(options + pause, 3).checkpoints().front()).groups;
    };
    const auto at_pause = step_two(" --stop-after-steps 2");
    EXPECT_EQ(at_pause.size(), 3U);
    EXPECT_TRUE(at_pause == step_two(" --stop-after-steps 3")) << sharing;
  }
}

TEST_F(Resume, RefusesAnyChangeByName) {
  run.pause(recipe + "--stop-after-steps 5");
  const std::string config = read_text(run.path() / "config.ini");
  for (const std::string change :
       {"--lr 0.2", "--batch 12", "--model mnist-cnn", "--seed 4", "--augment flip",
        "--nesterov on", "--mean 0.1", "--size 16", "--classes 7", "--precision bf16", "--epochs 4",
        "--epochs 2", "--optimizer adam"}) {
    EXPECT_TRUE(refused(run.start(recipe + change), {change}));
  }
  EXPECT_TRUE(refused(run.start(recipe + small_data(folder / "other", {.seed = 1}), 2),
                      {"training data", "--data"}));
  EXPECT_EQ(read_text(run.path() / "config.ini"), config);

  fs::rename(folder / "shards", folder / "moved");
  run.finish(recipe + "--log-every 1 --keep 1 --data " + (folder / "moved").string());
  fs::rename(folder / "moved", folder / "shards");
  expect_undisturbed();
}

TEST_F(Resume, AFinishedRunStaysAsItIsOrGrows) {
  const std::string summary = read_text(run.finish(recipe + "--epochs 2").path() / "summary.json");
  EXPECT_THAT(run.start(recipe + "--epochs 2").out, HasSubstr("has finished"));
  EXPECT_EQ(read_text(run.path() / "summary.json"), summary);
  run.finish(recipe);
  expect_undisturbed();
}

TEST_F(Resume, FromANamedCheckpointTakesItsRecipe) {
  const TrainingRun first;
  first.finish(recipe);
  const std::string from = "--resume " + first.checkpoints().front().string();
  run.pause(from + " --stop-after-steps 3").finish(from);  // as a requeued job repeats it
  EXPECT_EQ(run.hash(), first.hash());
  EXPECT_EQ(run.column("step"), (std::vector<double>{5, 6, 7, 8, 9, 10, 11, 12}));
  EXPECT_TRUE(refused(TrainingRun().start(from + " --lr 1"), {"--lr 1"}));
  EXPECT_TRUE(refused(TrainingRun().start("--resume nowhere.h5"), {"nowhere.h5"}));
  EXPECT_TRUE(refused(first.start("--resume " + run.path().string()), {"already has a run"}));
  EXPECT_TRUE(refused(first.start(recipe + "--load " + run.path().string()), {"--load"}));
  first.finish("--resume " + (first.path() / "checkpoints").string());
}

TEST_F(Resume, FromTheRunsOwnConfigWhichLeavesTheUsersAlone) {
  run.pause(recipe + "--stop-after-steps 2")
      .finish("--config " + (run.path() / "config.ini").string());
  expect_undisturbed();
  write_text(run.path() / "config.ini", "keep = 2  # mine\n");
  EXPECT_EQ(read_text(run.finish(recipe).path() / "config.ini"), "keep = 2  # mine\n");
  EXPECT_THAT(read_text(run.path() / "effective.ini"), HasSubstr("batch = 24"));
}

TEST_F(Resume, PassesOverATruncatedAndAFlippedCheckpoint) {
  run.pause(recipe + "--checkpoint-every 3 --stop-after-steps 9");
  const std::vector<fs::path> files = run.checkpoints();
  ASSERT_EQ(files.size(), 3U);
  fs::remove(run.path() / "checkpoints/best.h5");
  fs::resize_file(files[2], fs::file_size(files[2]) / 2);
  std::string bytes = read_text(files[1]);
  bytes[bytes.size() / 2] ^= 4;
  write_text(files[1], bytes);

  const Outcome outcome = run.start(recipe);
  EXPECT_EQ(outcome.code, 0) << outcome;
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("step-00000009.h5"), HasSubstr("step-00000006.h5")));
  EXPECT_THAT(outcome.out, HasSubstr("resuming at step 3"));
  expect_undisturbed();
}

TEST_F(Resume, FromTheBestIfAKillLeftNothingNewer) {
  const std::string options = recipe + "--checkpoint-every 3 ";
  run.pause(options + "--stop-after-steps 5");
  fs::remove(run.checkpoints().back());
  EXPECT_THAT(run.start(options).out, HasSubstr("resuming at step 4"));
  expect_undisturbed();
}

TEST_F(Resume, KeepsAsManyAsTheRunDidUnlessTold) {
  run.finish(recipe + "--checkpoint-every 2 --keep 10");
  EXPECT_EQ(run.finish(recipe).checkpoints().size(), 6U);
  EXPECT_EQ(run.finish(recipe + "--keep 2").checkpoints().size(), 2U);
}

TEST_F(Resume, KeepsRowsBehindABlankLine) {
  const fs::path metrics = run.pause(recipe + "--stop-after-steps 5").path() / "metrics.jsonl";
  const std::string rows = "\n" + read_text(metrics);
  write_text(metrics, rows);
  run.finish(recipe);
  EXPECT_THAT(read_text(metrics), ::testing::StartsWith(rows));
}

TEST_F(Resume, AFreshStartSetsEarlierResultsAside) {
  for (const std::string number : {"1", "2"}) {
    const std::string metrics = read_text(run.finish(recipe).path() / "metrics.jsonl");
    const std::string summary = read_text(run.path() / "summary.json");
    fs::remove_all(run.path() / "checkpoints");
    run.pause(recipe + "--stop-after-steps 1");
    EXPECT_EQ(read_text(run.path() / ("metrics.jsonl." + number)), metrics);
    EXPECT_EQ(read_text(run.path() / ("summary.json." + number)), summary);
    EXPECT_EQ(run.column("step"), std::vector<double>{1});
  }
}

TEST_F(Resume, NoOutputReplacesAnInput) {
  const std::string checkpoint = run.finish(recipe).checkpoints().back();
  const std::string weights = folder / "weights.safetensors";
  ASSERT_EQ(trainer(fmt::format("export --load {} --out {}", checkpoint, weights)).code, 0);
  const std::string before = read_text(checkpoint) + read_text(weights);
  for (const std::string& command :
       {fmt::format("export --load {0} --out {0}", weights),
        fmt::format("predict {1} --load {0} --out p.csv --logits {0}", weights, data),
        fmt::format("train {1} --load {0} --timeline {0}", checkpoint, data),
        fmt::format("inspect {0} --sheet {0}", checkpoint),
        fmt::format("inspect {0} --graphviz {0}", checkpoint)}) {
    EXPECT_TRUE(refused(trainer(command), {"would replace"})) << command;
  }
  EXPECT_TRUE(read_text(checkpoint) + read_text(weights) == before);
}

TEST_F(Resume, NeverStartsOverInSilence) {
  run.pause(recipe + "--stop-after-steps 2");
  fs::resize_file(run.checkpoints().back(), 0);
  EXPECT_TRUE(refused(run.start(recipe), {"damaged"}));
}

TEST_F(Resume, AfterASaveThatFoundNoRoom) {
  run.pause(recipe + "--stop-after-steps 5");
  const std::vector<fs::path> before = run.checkpoints();
  // Files of over 100 KiB cannot be written. PMIx is told to make none.
  Process job("ulimit -f 100; PMIX_MCA_gds=hash " + run.command(recipe + "--checkpoint-every 1"));
  const Outcome outcome = job.wait();
  EXPECT_EQ(outcome.code, 1) << outcome;
  EXPECT_THAT(outcome.err, HasSubstr("checkpoints/"));
  EXPECT_EQ(run.checkpoints(), before);
  run.finish(recipe);
  expect_undisturbed();
}

TEST_F(Resume, AfterADiskThatIsReallyFull) {
  const std::string mount = "mkdir disk && mount -t tmpfs -o size=16m tmpfs disk";
  if (Process("unshare --map-root-user --mount sh -c '" + mount + "'").wait().code != 0)
    GTEST_SKIP() << "cannot mount a tmpfs";
  write_text(
      folder / "script",
      fmt::format(R"({0}
    {1} --stop-after-steps 5; echo "paused $?"
    cat /dev/zero >disk/filler; truncate -s -100K disk/filler
    {1}; echo "full $?"
    rm disk/filler
    {1}; echo "freed $?"
    cp -r disk/run {2})",
                  mount, trainer_command("train --out disk/run " + recipe), run.path().string()));
  const Outcome outcome =
      Process("unshare --map-root-user --mount sh " + (folder / "script").string()).wait();
  EXPECT_THAT(outcome.out,
              AllOf(HasSubstr("paused 75"), HasSubstr("full 1"), HasSubstr("freed 0")));
  EXPECT_THAT(outcome.err, HasSubstr("disk/run/checkpoints/"));
  expect_undisturbed();
}

TEST_F(Resume, KeepsTheNewestAndTheBest) {
  run.finish(recipe + "--checkpoint-every 5 --keep 2");
  EXPECT_THAT(run.checkpoints(),
              ::testing::ElementsAre(run.path() / "checkpoints/step-00000010.h5",
                                     run.path() / "checkpoints/step-00000012.h5"));
  const std::vector<Json> rows = run.rows("val");
  const Json& best =
      *std::ranges::max_element(rows, {}, [](const Json& row) { return row.number("correct"); });
  const std::string file = run.path() / "checkpoints/best.h5";
  EXPECT_EQ(trainer_json("inspect " + file).number("step"), best.number("step"));
  EXPECT_EQ(trainer_json(fmt::format("eval --load {} {}", file, data)).number("correct"),
            best.number("correct"));
}

TEST_F(Resume, OneJobAtATimeAndAKilledOneDoesNotBlockTheNext) {
  const std::string endless = recipe + "--epochs 1000000 ";
  Process first(run.command(endless));
  ASSERT_TRUE(first.wait_until([&] { return !run.checkpoints().empty(); }));
  EXPECT_TRUE(refused(run.start(endless, 2), {run.path()}));
  first.kill_all();
  EXPECT_EQ(first.wait().code, 128 + SIGKILL);
  run.pause(endless + "--stop-after-steps 1");
}

}  // namespace
}  // namespace lockstep::testing
