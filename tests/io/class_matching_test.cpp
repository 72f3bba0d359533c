// Which output of a network each class of the data gets.

#include "io/images/codec.h"
#include "io/samples/class_names.h"
#include "tests/io/fixtures.h"
#include "tests/trainer/harness.h"

namespace lockstep::testing {
namespace {

struct ClassMatching : ::testing::Test {
  // A black and a white class, and more of the black.
  std::string pictures(const std::string& set, const std::string& black,
                       const std::string& white) const {
    io::Image image = smooth_image(8, 8, 1);
    for (int i = 0; i < 8; ++i) {
      std::ranges::fill(image.pixels, i < 5 ? 0 : 255);
      write_file(folder / fmt::format("{}/{}/{}.png", set, i < 5 ? black : white, i),
                 io::encode_png(image));
    }
    return " --data " + (folder / set).string();
  }
  // The same, with plain labels.
  std::string arrays(double black = 2, double white = 10) const {
    Values pixels(std::size_t{5} * 64, 0);
    pixels.resize(std::size_t{8} * 64, 255);
    Hdf5File(folder / "a.h5")
        .array("images", {8, 8, 8}, pixels)
        .array("labels", {8}, {black, black, black, black, black, white, white, white});
    return " --data " + (folder / "a.h5").string();
  }
  std::string trained_on(const std::string& data) const {
    run.finish("--batch 8 --epochs 60 --lr 0.01 --checkpoint-epochs 60" + data);
    return " --load " + run.path().string();
  }
  std::string naming(const std::string& text) const {
    write_file(folder / "names.txt", text);
    return " --class-names " + (folder / "names.txt").string();
  }
  static double correct(const std::string& options) {
    return trainer_json("eval" + options).number("correct");
  }

  ScratchFolder folder;
  TrainingRun run;
};

TEST_F(ClassMatching, IsLooseOnlyWhereOneClassFits) {
  using Numbers = std::vector<std::int32_t>;
  EXPECT_EQ(io::matching_classes({"Cat", "Dog", "7"}, {"dog", "007", "cat ", "emu"}),
            (Numbers{1, 2, 0, -1}));
  EXPECT_EQ(io::matching_classes({"A", "a"}, {"a", "A"}), (Numbers{1, 0}));
  EXPECT_EQ(io::matching_classes({"A"}, {"A", "a"}), (Numbers{0, -1}));
  EXPECT_EQ(io::matching_classes({"AB", "ab"}, {"Ab"}), Numbers{-1});
  EXPECT_EQ(io::matching_classes({"x", "\u00c9clair"}, {"e\u0301clair"}), Numbers{1});
}

TEST_F(ClassMatching, GoesByNameAndNeverByPlace) {
  const std::string load = trained_on(pictures("first", "Dog", "cat"));
  EXPECT_EQ(correct(load + pictures("lower", "dog", "cat")), 8);
  const std::string german = pictures("german", "Hund", "Katze");
  EXPECT_TRUE(refused(trainer("eval" + load + german), {"'Hund'", "Dog, cat", "--class-names"}));
  for (const char* text : {"Hund\nKatze", "\ufeffhund \r\n\r\nKATZE\r\n"})
    EXPECT_EQ(correct(load + german + naming(text)), 8);
  EXPECT_EQ(correct(load + german + naming("Katze\nHund\n")), 0);
  EXPECT_TRUE(refused(trainer("eval" + load + german + naming("name\nHund\nKatze\n")),
                      {"names.txt", "3 lines", "2 outputs"}));
  EXPECT_TRUE(refused(trainer("eval" + load + german + naming("Hund\nK\xe4tzin\n")), {"UTF-8"}));
  EXPECT_TRUE(refused(TrainingRun().start(naming("Hund\nKatze\n")), {"--data or of --load"}));
}

TEST_F(ClassMatching, OfANetworkWithoutNamesGoesByValue) {
  const std::string load = trained_on(arrays());
  EXPECT_EQ(correct(load + pictures("numbers", "2", "10")), 8);
  EXPECT_EQ(correct(load + pictures("padded", "02", "10")), 8);
  const std::string named = pictures("named", "ant", "bee");
  EXPECT_TRUE(refused(trainer("eval" + load + named), {"'ant'", "--class-names"}));
  const std::string rows = folder / "rows.csv";
  ASSERT_EQ(trainer("predict --out " + rows + load + named).code, 0);
  EXPECT_THAT(read_file(rows), HasSubstr("ant/0.png,,2,2,"));
}

TEST_F(ClassMatching, PlainLabelsAreNotTakenForSortedNames) {
  const std::string plain = arrays(0, 1), named = pictures("named", "night", "day");
  const std::string load = trained_on(plain);
  EXPECT_TRUE(refused(trainer("eval" + load + named), {"'day'", "--class-names"}));
  EXPECT_EQ(correct(load + named + naming("night\nday\n")), 8);

  const std::string both =
      "--batch 8 --epochs 60 --lr 0.01 --checkpoint-epochs 60 --eval-every 60" + plain + " --val " +
      (folder / "named").string();
  EXPECT_TRUE(refused(TrainingRun().start(both), {"plain numbers", "--class-names"}));
  EXPECT_TRUE(
      refused(TrainingRun().start(both + naming("class\nnight\nday\n")), {"3 names", "2 classes"}));
  EXPECT_EQ(TrainingRun().finish(both + naming("night\nday\n")).summary().number("val/correct"), 8);
}

TEST_F(ClassMatching, GivenNamesOrderTheClassesAlsoAfterAPause) {
  const std::string data = pictures("named", "night", "day");
  arrays(0, 1);
  const std::string options = "--batch 8 --steps 2 --val " + (folder / "a.h5").string() + data;
  run.pause(options + naming("night\nday\n") + " --stop-after-steps 1");
  run.finish(options);
  EXPECT_THAT(trainer("predict --show --load " + run.path().string() + data).out,
              HasSubstr("label: night"));
}

TEST_F(ClassMatching, FineTuningKeepsEachClassAtItsOutputAndResumes) {
  const std::string load = trained_on(pictures("first", "Dog", "cat"));
  const std::string data = pictures("lower", "dog", "cat");
  const std::string options = "--batch 8 --steps 2 --lr 1e-6" + load + data;
  const TrainingRun tuned;
  tuned.pause(options + " --stop-after-steps 1");
  tuned.finish(options);
  EXPECT_EQ(correct(" --load " + tuned.path().string() + data), 8);
}

}  // namespace
}  // namespace lockstep::testing
