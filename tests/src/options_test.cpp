#include <gmock/gmock.h>

#include <fstream>

#include "io/text.h"
#include "kernels/base/random.h"
#include "src/app/options/command_line.h"
#include "tests/support/rejection.h"
#include "tests/support/scratch_folder.h"

namespace lockstep::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

Options parse(const std::string& words, const std::string& config = "",
              CommandBit command = kTrain) {
  const ScratchFolder folder;
  std::ofstream(folder / "run.ini") << config;
  const std::string line =
      config.empty() ? words : words + " --config " + (folder / "run.ini").string();
  return parse_options(command, "command", io::pieces_of(line, " "));
}

std::string refusal(const std::string& words, const std::string& config = "") {
  return rejection([&] { parse(words, config); });
}

TEST(Options, FallbacksAreValidAndSpeltAsValuesAre) {
  for (const OptionSpec* spec : all_options()) {
    EXPECT_EQ(find_option(spec->name), spec);
    if (spec->fallback.empty()) continue;
    EXPECT_EQ(spec->kind.normalise(spec->fallback), spec->fallback) << spec->name;
  }
}

TEST(Options, TheCommandLineOverridesTheConfig) {
  const Options options = parse("--batch=64 --steps 5 --nesterov off --mean -0.5,1",
                                "batch = 8\nepochs = 9\nnesterov = yes\nlr = 1e-1\n");
  EXPECT_EQ(options.integer("batch"), 64);
  EXPECT_EQ(options.integer("steps"), 5);
  EXPECT_FALSE(options.has("epochs"));
  EXPECT_FALSE(options.is_on("nesterov"));
  EXPECT_EQ(options.text("lr"), "0.1");
  EXPECT_EQ(options.reals("mean"), (std::vector{-0.5, 1.0}));
}

TEST(Options, ASwitchLeavesThePathAfterItAlone) {
  const Options options = parse("--json shards", "", kInspect);
  EXPECT_TRUE(options.is_on("json"));
  EXPECT_EQ(options.arguments, std::vector<std::string>{"shards"});
}

TEST(Options, ValuesAreReadAsPeopleTypeThem) {
  const Options options = parse("",
                                "Optimizer = RMSProp_TF\nschedule = MultiStep\nmilestones = [60, "
                                "120]\nsync_bn\ntime-limit = 1-00:30:00\n");
  EXPECT_EQ(options.text("optimizer"), "rmsprop-tf");
  EXPECT_EQ(options.text("milestones"), "60,120");
  EXPECT_TRUE(options.is_on("sync-bn"));
  EXPECT_EQ(seconds_of(options.text("time-limit")), 88200);
}

TEST(Options, MisspellingsGetASuggestion) {
  EXPECT_THAT(refusal("--epoch 3"), HasSubstr("Did you mean --epochs?"));
  EXPECT_THAT(refusal("--batch-size 3"), HasSubstr("Did you mean --batch?"));
  EXPECT_THAT(refusal("--weight_decay=3"), HasSubstr("Did you mean --weight-decay?"));
  EXPECT_THAT(refusal("--learning-rate 3"), HasSubstr("Did you mean --lr?"));
  EXPECT_THAT(refusal("-lr 3"), HasSubstr("Did you mean --lr?"));
  EXPECT_THAT(refusal("--model resnet2O"), HasSubstr("Did you mean resnet20?"));
  EXPECT_THAT(refusal("", "lr = 1\nmomentun = 0\n"),
              AllOf(HasSubstr("line 2"), HasSubstr("Did you mean momentum?")));
  EXPECT_EQ(refusal("--zzzzzz"), "there is no option --zzzzzz");
}

TEST(Options, BadValuesAreRefusedByName) {
  for (const std::string words :
       {"--batch 0", "--batch 1.5", "--batch 99999999999999999999", "--lr -1", "--lr nan",
        "--lr inf", "--lr 1e99", "--momentum 1", "--std 1,0,1", "--betas 0.9", "--milestones 9,3",
        "--time-limit 30", "--time-limit 1:xx:00", "--loss-scale big", "--augment rotate",
        "--nesterov=maybe", "--batch", "--out --batch 4", "--json"}) {
    EXPECT_THAT(refusal(words), HasSubstr(io::pieces_of(words, " =").front())) << words;
  }
  EXPECT_THAT(refusal("--epochs 1 --steps 1"), HasSubstr("--epochs and --steps"));
  EXPECT_THAT(refusal("", "\nlr = 0,1\n"),
              AllOf(HasSubstr("line 2"), HasSubstr("point for decimals")));
  EXPECT_THAT(refusal("", "mean = 0,485, 0,456\n"),
              AllOf(HasSubstr("line 1"), HasSubstr("point for decimals")));
  EXPECT_THAT(refusal("", "mean = 0,5\n"),
              AllOf(HasSubstr("line 1"), HasSubstr("point for decimals")));
}

TEST(Options, WhatIsWrittenReadsBackTheSame) {
  Options options = parse(
      "--optimizer adam --betas 0.8,0.95 --steps 7 --sync-bn --augment flip,crop:2 --bucket-splits "
      "1,2");
  options.assume("data", " a #1; \"b\" ");
  EXPECT_EQ(parse("", ini_text(options, kTrain)).effective(kTrain), options.effective(kTrain));
}

TEST(Options, AnyTextIsRefusedOrSpeltOneWay) {
  const std::string letters = "0123456789.,:-+e xno";
  for (int trial = 0; trial < 150; ++trial) {
    const Random random = Random(5).at(trial);
    std::string text;
    for (Index i = random.at(99).below(8); i > 0; --i)
      text += letters[random.at(i).below(std::ssize(letters))];
    for (const OptionSpec* spec : all_options()) {
      std::string spelling;
      if (!rejection([&] { spelling = spec->kind.normalise(text); }).empty()) continue;
      EXPECT_EQ(spec->kind.normalise(spelling), spelling) << spec->name << " = " << text;
    }
  }
}

}  // namespace
}  // namespace lockstep::testing
