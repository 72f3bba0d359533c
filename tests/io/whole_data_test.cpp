// Holding out a part of the data, noticing any change to it, and surviving what is wrong with it.

#include <csignal>
#include <set>

#include "io/hdf5/crash_guard.h"
#include "io/images/codec.h"
#include "io/opening/open.h"
#include "tests/io/fixtures.h"
#include "tests/trainer/harness.h"

namespace lockstep::testing {
namespace {

struct WholeData : ::testing::Test {
  // 30, 9 and 1 samples of three classes. Each sample's pixels tell its number.
  std::string write_classes() const {
    Values labels(30, 0);
    labels.resize(39, 1);
    labels.push_back(2);
    Hdf5File(file)
        .array("images", {40, 8, 8}, counting(Index{40} * 64))
        .array("labels", {40}, labels);
    return " --data " + file.string();
  }

  ScratchFolder folder;
  fs::path file = folder / "data.h5";
  TrainingRun run;
};

TEST_F(WholeData, AShareOfEachClassIsHeldOutBySeed) {
  write_classes();
  const auto sources = [](const io::SplitPtr& split) {
    std::set<std::string> names;
    for (Index i = 0; i < split->info().size; ++i) names.insert(split->source(i));
    return names;
  };
  const auto open = [&](double fraction, std::uint64_t seed) {
    return io::open_for_training(file, "", "", {.hold_out = {fraction, seed}});
  };
  const io::ChosenData data = open(0.2, 1);
  EXPECT_EQ(labels_of(*data.val), (Values{0, 0, 0, 0, 0, 0, 1, 1}));
  std::set<std::string> all = sources(data.train);
  EXPECT_EQ(all.size(), 32U);
  all.merge(sources(data.val));
  EXPECT_EQ(all.size(), 40U);
  EXPECT_NE(sources(open(0.2, 2).val), sources(data.val));
  EXPECT_EQ(labels_of(*open(0.99, 1).train), (Values{0, 1, 2}));
  EXPECT_TRUE(says(rejection([&] { open(0.01, 1); }), {"--val-fraction 0.01", "larger"}));
}

TEST_F(WholeData, WhatIsHeldOutIsTheSameOnAnyRanksAndInEvaluation) {
  const std::string data = write_classes();
  const std::string options =
      "--val-fraction 0.2 --seed 3 --batch 8 --micro-batch 2 --reproducible --epochs 2" + data;
  run.pause(options + " --stop-after-steps 3", 3);
  EXPECT_TRUE(
      refused(run.start(options + " --val " + file.string()), {"--val and --val-fraction"}));
  EXPECT_EQ(run.finish(options, 2).hash(), TrainingRun().finish(options).hash());
  const std::string eval = "eval --load " + run.path().string() + data;
  EXPECT_EQ(trainer_json(eval).number("total"), 8);
  EXPECT_NEAR(trainer_json(eval).number("loss"), run.summary().number("val/loss"), 1e-5);
  EXPECT_EQ(trainer_json(eval + " --split train").number("total"), 40);
  const std::string engine = folder / "a.engine";
  ASSERT_EQ(trainer("export --out " + engine + " --load " + run.path().string()).code, 0);
  EXPECT_EQ(trainer_json("eval --split val --load " + engine + data).number("total"), 8);
  Hdf5File(file)
      .array("images", {41, 8, 8}, counting(Index{41} * 64))
      .array("labels", {41}, counting(41, 0, 3));
  EXPECT_TRUE(refused(trainer(eval), {"held out", "--split train"}));
}

TEST_F(WholeData, AChangeToAnyImageIsNoticed) {
  const auto write = [&](int number, int shade) {
    write_file(folder / fmt::format("set/{}/{:04}.pgm", number / 550, number),
               fmt::format("P5 8 8 255\n{:0>64}", shade));
  };
  for (int number = 0; number < 1100; ++number) write(number, number);
  const std::string set = folder / "set";
  const std::string pack =
      fmt::format("pack --from {} --out {}", set, (folder / "shards").string());
  const std::string options = "--batch 8 --steps 3 --stop-after-steps 1 --data " + set;
  ASSERT_EQ(trainer(pack).code, 0);
  run.pause(options);
  run.pause(options, 2);
  EXPECT_THAT(trainer(pack, 2).out, HasSubstr("already holds"));
  const std::uint64_t sampled = io::open_data_set(set).splits[0]->fingerprint();
  write(601, 7);
  ASSERT_EQ(io::open_data_set(set).splits[0]->fingerprint(), sampled);
  EXPECT_TRUE(refused(trainer(pack), {"before a change"}));
  EXPECT_TRUE(refused(run.start(options), {"training data differs"}));
}

TEST_F(WholeData, AStrayLabelIsNamed) {
  Hdf5File(file)
      .array("images", {4, 8, 8}, counting(256))
      .array("labels", {4}, {0, 1, 9999999, 1}, {"i4"});
  EXPECT_TRUE(
      refused(run.start("--batch 4 --data " + file.string()), {"row 2", "9999999", "--classes"}));
}

TEST_F(WholeData, WhatCannotFitIsRefusedWithItsCause) {
  EXPECT_TRUE(
      refused(run.start("--batch 100000 --micro-batch 2"), {"50000 passes", "--micro-batch"}));
  Hdf5File(file)
      .array("images", {20000, 2, 2}, counting(80000))
      .array("labels", {20000}, counting(20000, 0, 2));
  run.finish("--batch 4 --steps 1 --size 8 --model resnet20 --data " + file.string());
  EXPECT_TRUE(refused(trainer(fmt::format("eval --batch 20000 --size 16384 --load {} --data {}",
                                          run.path().string(), file.string())),
                      {"--batch 20000", "GiB"}));
}

TEST_F(WholeData, ACrashInsideHdf5NamesTheFileAndAnyOtherStaysACrash) {
  const auto crash = [&](bool inside) {
    std::optional<io::h5::Reading> reading(std::in_place, file);
    if (!inside) reading.reset();
    std::raise(SIGABRT);
  };
  EXPECT_EXIT(crash(true), ::testing::ExitedWithCode(2), "data.h5: HDF5 crashed");
  EXPECT_EXIT(crash(false), ::testing::KilledBySignal(SIGABRT), "");
}

}  // namespace
}  // namespace lockstep::testing
