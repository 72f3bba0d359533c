// `pack`, `inspect` and `bench loader` as a user runs them, and the public files.

#include "io/files/file.h"
#include "io/images/codec.h"
#include "io/opening/open.h"
#include "tests/io/fixtures.h"
#include "tests/trainer/harness.h"

namespace lockstep::testing {
namespace {

struct DataCommands : ::testing::Test {
  DataCommands() {
    for (int i = 0; i < 9; ++i) {
      write_file(folder / fmt::format("in/{}/{}/{}.jpg", i < 7 ? "train" : "val",
                                      i % 2 ? "cat" : "dog", i),
                 io::encode_jpeg(smooth_image(30 + i, 40, 3, i), 90));
    }
  }

  ScratchFolder folder;
  std::string in = folder / "in";
  std::string out = folder / "out";
  std::string pack = fmt::format("pack --from {} --out {} --shard-samples 2", in, out);
};

TEST_F(DataCommands, RanksPackWhatInspectDescribesAndTheLoaderReads) {
  ASSERT_EQ(trainer(pack, 3).code, 0);
  const Json json = trainer_json("inspect --json " + out);
  EXPECT_EQ(json.text("classes/1"), "dog");
  EXPECT_EQ(json.number("splits/train"), 7);
  EXPECT_EQ(json.number("details/train/class_counts/0"), 3);
  EXPECT_EQ(json.number("details/val/verified"), 2);

  const Outcome shown = trainer(
      fmt::format("inspect {0} --sample 6 --sheet {0}/sheet.png --size 20 --augment flip", out));
  EXPECT_TRUE(says(shown.out, {"height 30 to 36", "checksums are right", "sample 6 of train"}));
  const io::Image sheet = io::decode(io::bytes_of(read_file(folder / "out/sheet.png")), {3});
  EXPECT_EQ(std::pair(sheet.height, sheet.width), (std::pair<Index, Index>(20, 7 * 22 - 2)));

  const Json bench =
      trainer_json("bench loader --json --batch 5 --steps 4 --size 8 --data " + out, 2);
  EXPECT_EQ(bench.number("images"), 20);
  EXPECT_GT(bench.number("images_per_s"), 0);

  std::string shard = read_file(folder / "out/val-00000.h5");
  shard[shard.rfind("JFIF") + 700] ^= 4;
  write_file(folder / "out/val-00000.h5", shard);
  EXPECT_TRUE(refused(trainer("inspect " + out), {"val-00000.h5, row 1", "checksum"}));
}

TEST_F(DataCommands, RanksPackWhereAMissingFolderIsRemembered) {
  const Outcome outcome =
      Process(fmt::format("{} : -np 2 env LD_PRELOAD={} ASAN_OPTIONS=verify_asan_link_order=0 {}",
                          trainer_command(pack, 1), LOCKSTEP_CACHED_MISSES, trainer_command(pack)))
          .wait();
  ASSERT_EQ(outcome.code, 0) << outcome;
  EXPECT_EQ(io::open_data_set(out).splits[0]->info().size, 7);
}

TEST_F(DataCommands, ABadImageOnOneRankEndsAllAndLeavesNoSet) {
  write_file(folder / "in/train/cat/page.jpg", "<html>");
  EXPECT_TRUE(refused(trainer(pack, 3), {"cat/page.jpg", "web page", "--skip-bad"}));
  EXPECT_TRUE(says(refusal_of(out), {"incomplete"}));
  EXPECT_TRUE(says(trainer(pack + " --skip-bad", 2).err, {"skipped", "cat/page.jpg"}));
  EXPECT_EQ(io::open_data_set(out).splits[0]->info().size, 7);
}

struct PublicData : ::testing::Test {
  void SetUp() override {
    if (public_data().empty()) GTEST_SKIP() << "LOCKSTEP_TEST_DATA is not set";
  }
  static io::DataSet open(const char* name, const io::DataOptions& options = {}) {
    EXPECT_EQ(refusal_of(public_data() / name, options), "");
    return io::open_data_set(public_data() / name, options);
  }
  static std::string summary(const io::Split& split) {
    const io::SplitInfo& info = split.info();
    return fmt::format("{} {} {} {}", info.name, info.size, info.shape_text(), info.classes);
  }
};

TEST_F(PublicData, EveryFileGivesItsKnownResult) {
  const io::SplitPtr cats = open("hdf5/test_catvnoncat.h5").splits.at(0);
  EXPECT_EQ(summary(*cats), "val 50 64x64x3 bytes 2");
  EXPECT_EQ(cats->info().class_names, (Names{"non-cat", "cat"}));
  EXPECT_EQ(summary(*open("hdf5/usps.h5").splits.at(0)), "train 7291 16x16x1 floats 10");
  EXPECT_EQ(summary(*open("hdf5/usps.h5").splits.at(1)), "val 2007 16x16x1 floats 10");
  EXPECT_EQ(open("hdf5/mnist_test_gzip.hdf5").splits.at(0)->fingerprint(),
            open("mnist").splits.at(0)->fingerprint());
  for (const char* name : {"hdf5/caffe_sample_data.h5", "hdf5/caffe_sample_data_2_gzip.h5"}) {
    const io::SplitPtr split = open(name, {.label_base = 1}).splits.at(0);
    EXPECT_EQ(summary(*split), "train 10 6x5x8 floats 10");
    EXPECT_EQ(labels_of(*split), counting(10));
    EXPECT_EQ(pixels_of(*split, 0)[1] - pixels_of(*split, 0)[0], 30);
  }
  EXPECT_TRUE(says(refusal_of(public_data() / "hdf5/refuse"), {"Git LFS pointer"}));
  EXPECT_EQ(summary(*open("photos").splits.at(0)),
            "train 12 colour image files of varying size 12");
  EXPECT_EQ(summary(*open("cifar10-sample").splits.at(0)), "val 1000 32x32x3 bytes 10");
}

}  // namespace
}  // namespace lockstep::testing
