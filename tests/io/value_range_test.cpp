// Data that is not bytes is measured, and data in other units than a network knows is refused.

#include "tests/io/fixtures.h"
#include "tests/trainer/harness.h"

namespace lockstep::testing {
namespace {

struct ValueRanges : ::testing::Test {
  // Half of the images are dark and half bright: 64 or 192 and a ripple, times `unit`, plus `zero`.
  std::string data(const char* type, double unit = 1, double zero = 0,
                   const char* option = "--data") {
    Values pixels;
    for (int i = 0; i < 16 * 64; ++i)
      pixels.push_back(zero + unit * (64 + 128 * (i / 64 % 2) + (i % 2 ? 8 : -8)));
    const fs::path file = folder / fmt::format("set{}.h5", files++);
    Hdf5File(file)
        .array("images", {16, 8, 8, 1}, pixels, {type})
        .array("labels", {16}, counting(16, 0, 2));
    return fmt::format(" {} {} ", option, file.string());
  }
  std::string trained_on(const std::string& options) const {
    run.finish("--batch 16 --epochs 40 --lr 0.01 --checkpoint-epochs 40" + options);
    return " --load " + run.path().string();
  }
  static double loss(const std::string& options) {
    return trainer_json("eval" + options).number("loss");
  }

  int files = 0;
  ScratchFolder folder;
  TrainingRun run;
};

TEST_F(ValueRanges, ANewRunStandardisesFloatsWhateverTheirUnit) {
  const std::string kelvins = data("f4", 0.1, 270);
  const std::string load = trained_on(kelvins);
  EXPECT_THAT(read_text(run.path() / "config.ini"),
              AllOf(HasSubstr("mean = 282.8\n"), HasSubstr("std = 6.4498")));
  EXPECT_NEAR(
      TrainingRun().finish("--batch 16 --steps 2 --lr 0.01" + data("u2", 100)).column("loss")[1],
      run.column("loss")[1], 1e-3);
  EXPECT_EQ(trainer_json("eval" + load + kelvins).number("correct"), 16);

  const std::string degrees = data("f4", 0.1, -3);
  for (const char* command : {"eval", "predict --out p.csv", "train --batch 16"})
    EXPECT_TRUE(refused(trainer(fmt::format("{}{}{}", command, load, degrees)),
                        {"row 0", "mean 9.8", "mean 282.8", "--mean 9.8"}))
        << command;
  EXPECT_NEAR(loss(load + degrees + "--mean 9.8"), loss(load + kelvins), 1e-4);
  EXPECT_TRUE(refused(TrainingRun().start("--batch 16" + kelvins + data("f4", 0.1, -3, "--val")),
                      {"validation set", "same units"}));
  EXPECT_TRUE(refused(TrainingRun().start("--batch 16 --augment jitter:0.4" + kelvins),
                      {"jitter", "field"}));
}

TEST_F(ValueRanges, ANetworkOfBytesTakesOnlyFloatsFromZeroToOne) {
  const std::string bytes = data("u1");
  const std::string load = trained_on(bytes);
  EXPECT_NEAR(loss(load + data("f4", 1.0 / 255)), loss(load + bytes), 1e-5);
  const std::string raw = data("f4");
  EXPECT_TRUE(refused(trainer("eval" + load + raw), {"from 0 to 1", "--scale 0.0039215686"}));
  EXPECT_NEAR(loss(load + raw + "--scale 1/255"), loss(load + bytes), 1e-5);
  for (const std::string& other :
       {data("f4", 1.0 / 64, -2), data("f4", 1.0 / 400, -0.32), data("f4", 1.0 / 65535)})
    EXPECT_TRUE(refused(trainer(fmt::format("eval{}{}", load, other)), {"far from"})) << other;
}

TEST_F(ValueRanges, ANetworkOfFloatsKnowsWhatBytesStandFor) {
  for (const double unit : {1.0, 1.0 / 255}) {
    const TrainingRun other;
    const std::string floats = data("f4", unit);
    const std::string load =
        " --load " + other.finish("--batch 16 --steps 9" + floats).path().string();
    EXPECT_NEAR(loss(load + data("u1")), loss(load + floats), 1e-4) << unit;
  }
}

TEST_F(ValueRanges, AnExportWithAScaleIsForDataInThoseUnits) {
  const std::string bytes = data("u1"), load = trained_on(bytes), engine = folder / "a.engine";
  const std::string counts = data("u2", 16), kelvins = data("f4", 1, 1000);
  for (const auto& [scale, set] :
       {std::pair{"--scale 1/4080", counts}, {"--scale 1 --mean 1000 --std 255", kelvins}}) {
    ASSERT_EQ(trainer(fmt::format("export {} {} --out {}", load, scale, engine)).code, 0);
    EXPECT_NEAR(loss(fmt::format(" --load {}{}", engine, set)), loss(load + bytes), 1e-5) << scale;
  }
}

TEST_F(ValueRanges, BlankSetsAreRefused) {
  EXPECT_TRUE(refused(run.start("--batch 16" + data("u1", 0, 7)), {"set0.h5, row 0", "blank"}));
  EXPECT_FALSE(fs::exists(run.path()));
}

}  // namespace
}  // namespace lockstep::testing
