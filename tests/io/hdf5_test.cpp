// HDF5 files that users bring.

#include <sys/file.h>
#include <sys/resource.h>

#include "io/files/file.h"
#include "io/images/codec.h"
#include "io/opening/open.h"
#include "tests/io/fixtures.h"

namespace lockstep::testing {
namespace {

using io::open_data_set;

struct Hdf5Data : ::testing::Test {
  io::SplitPtr only(const io::DataOptions& options = {}) const {
    return open_data_set(file, options).splits.at(0);
  }
  void write_with_labels(const std::vector<Index>& extents, const Values& labels,
                         const Storage& storage = {"f4"}) const {
    Hdf5File(file).array("x", {3, 5, 5}, counting(75)).array("y", extents, labels, storage);
  }

  ScratchFolder folder;
  fs::path file = folder / "data.h5";
};

TEST_F(Hdf5Data, ShardsOfAnyLengthsJoinInNumericOrder) {
  write_user_shard(folder / "train-2.h5", 0, 1);
  write_user_shard(folder / "train-3.h5", 1, 0);
  write_user_shard(folder / "train-9.h5", 1, 7);
  write_user_shard(folder / "train-10.h5", 8, 100);
  write_user_shard(folder / "val.h5", 0, 3);
  write_file(folder / "model.h5", "not data");
  const io::ChosenData data = io::open_for_training(folder.path(), "", "");
  EXPECT_EQ(data.train->info().shape_text(), "4x4x1 bytes");
  EXPECT_EQ(data.train->info().classes, 10);
  EXPECT_EQ(data.val->info().classes, 10);
  EXPECT_EQ(labels_of(*data.train), counting(108, 0, 10));
  for (Index i = 0; i < 108; ++i) EXPECT_EQ(pixels_of(*data.train, i), Values(16, i));
  EXPECT_EQ(data.train->source(9), "train-10.h5:1");
  EXPECT_TRUE(says(data.notes.at(0), {"model.h5 is left out"}));
}

TEST_F(Hdf5Data, ShardsMustAgreeInShape) {
  write_user_shard(folder / "train-0.h5", 0, 2);
  Hdf5File(folder / "train-1.h5").array("images", {1, 5, 5, 1}, {}).array("labels", {1}, {0});
  EXPECT_TRUE(says(refusal_of(folder.path()), {"train-1.h5", "5x5x1", "4x4x1"}));
}

TEST_F(Hdf5Data, MoreShardsThanMayBeOpenAreRead) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");  // a new process, whose pool is not yet sized
  const auto read_all = [&] {
    const rlimit few{32, 32};
    setrlimit(RLIMIT_NOFILE, &few);
    for (Index i = 0; i < 80; ++i) write_user_shard(folder / fmt::format("train-{}.h5", i), i, 1);
    const io::SplitPtr split = open_data_set(folder.path()).splits[0];
    bool is_right = true;
    for (Index i = 0; i < 160; ++i) is_right &= pixels_of(*split, i % 80) == Values(16, i % 80);
    fs::remove_all(folder.path());
    _exit(is_right ? 0 : 1);
  };
  EXPECT_EXIT(read_all(), ::testing::ExitedWithCode(0), "");
}

TEST_F(Hdf5Data, AFileThatCannotBeLockedIsRead) {
  write_user_shard(file, 0, 3);
  const io::File holder = io::File::for_writing(file);
  ASSERT_EQ(flock(holder.descriptor(), LOCK_EX), 0);
  EXPECT_EQ(pixels_of(*only(), 2), Values(16, 2));
}

TEST_F(Hdf5Data, TheLastRowOfOverFourBillionElementsIsRead) {
  const Index rows = (Index{1} << 32) / (128 * 128 * 3) + 9;
  const Values last = counting(128 * 128 * 3);
  for (const Storage& storage :
       {Storage{}, Storage{.chunk = {1, 128, 128, 3}, .gzip = true, .prefilled = true}}) {
    Hdf5File(file).array("images", {rows, 128, 128, 3}, last, storage).array("labels", {rows}, {7});
    const io::SplitPtr split = only();
    EXPECT_EQ(pixels_of(*split, rows - 1), last);
    EXPECT_EQ(split->label(rows - 1), 7);
  }
}

TEST_F(Hdf5Data, EveryStorageGivesTheSamePixels) {
  const Storage storages[] = {{"u1"},
                              {"f4"},
                              {">f4"},
                              {"f8"},
                              {"u2"},
                              {"i8"},
                              {"u1", {7, 2, 3, 1}},
                              {"u1", {1, 5, 6, 3}, true},
                              {"f4", {16, 4, 4, 2}, true},
                              {"u1", {20, 5, 6, 3}, false, true}};
  for (const Storage& storage : storages) {
    SCOPED_TRACE(&storage - storages);
    Hdf5File(file, 512)
        .array("images", {20, 5, 6, 3}, counting(20 * 90), storage)
        .array("labels", {20}, counting(20));
    const io::SplitPtr split = only();
    const bool is_bytes = storage.type == "u1" || storage.type == "i8";
    EXPECT_EQ(split->info().pixel_type, is_bytes ? DType::u8 : DType::f32);
    for (const Index row : {19, 0, 8, 7, 13})
      EXPECT_EQ(pixels_of(*split, row), counting(90, 90 * row));
  }
}

TEST_F(Hdf5Data, ChunksAreUnpackedOnlyOnce) {
  Hdf5File(file)
      .array("x", {50, 8, 8}, counting(50 * 64), {"u1", {25, 2, 2}, true})
      .array("y", {50}, counting(50));
  const io::SplitPtr split = only();
  pixels_of(*split, 0);
  pixels_of(*split, 25);
  fs::resize_file(file, 0);
  for (Index row = 0; row < 50; ++row) EXPECT_EQ(pixels_of(*split, row), counting(64, 64 * row));
}

TEST_F(Hdf5Data, LayoutsAreDetectedOrGiven) {
  struct Case {
    std::vector<Index> extents;
    std::string shape, expected;
    double second_value;  // 1 if the channels come last, or else a plane's size
  };
  const Case cases[] = {{{2, 6, 5, 3}, "", "6x5x3", 1},       {{2, 3, 6, 5}, "", "6x5x3", 30},
                        {{2, 6, 5}, "", "6x5x1", 1},          {{2, 36}, "", "6x6x1", 1},
                        {{2, 7, 5, 5}, "", "5x5x7", 25},      {{2, 90}, "6x5x3", "6x5x3", 1},
                        {{2, 90}, "3x6x5", "6x5x3", 30},      {{2, 30}, "6X5", "6x5x1", 1},
                        {{2, 8, 6, 5}, "6x5x8", "6x5x8", 30}, {{2, 8, 6, 5}, "8x6x5", "8x6x5", 1}};
  for (const Case& each : cases) {
    SCOPED_TRACE(&each - cases);
    Hdf5File(file)
        .array("pics", each.extents, counting(Shape(each.extents).elements()))
        .array("answers", {2}, {0, 1});
    const io::SplitPtr split = only({.shape = each.shape});
    EXPECT_EQ(split->info().shape_text(), each.expected + " bytes");
    EXPECT_EQ(pixels_of(*split, 0)[1], each.second_value);
  }
  EXPECT_TRUE(says(refusal_of(file), {"pics (2x8x6x5 bytes)", "--shape"}));
  EXPECT_TRUE(says(refusal_of(file, {.shape = "5x6x8"}), {"--shape 5x6x8 does not fit"}));
  EXPECT_TRUE(says(refusal_of(file, {.shape = "big"}), {"--shape big", "HxWxC"}));
}

TEST_F(Hdf5Data, PlanesAreNotTakenForNarrowImagesOfManyChannels) {
  Hdf5File(file)
      .array("images", {2, 6, 8, 9}, counting(Index{2} * 6 * 8 * 9))
      .array("labels", {2}, {0, 1});
  for (const char* shape : {"", "6x8x9"})
    EXPECT_TRUE(
        says(refusal_of(file, {.shape = shape}), {"6x8x9,first for 6", "6x8x9,last for 9"}));
  for (const char* shape : {"6x8x9,first", "8x9x6"}) {
    EXPECT_EQ(only({.shape = shape})->info().shape_text(), "8x9x6 bytes");
    EXPECT_EQ(pixels_of(*only({.shape = shape}), 0)[1], 8 * 9);
  }
  EXPECT_EQ(only({.shape = "6x8x9,last"})->info().shape_text(), "6x8x9 bytes");
}

TEST_F(Hdf5Data, LabelsAreReadInEveryForm) {
  const Values expected{2, 0, 1};
  for (const std::vector<Index>& extents : {std::vector<Index>{3}, {3, 1}, {1, 3}, {3, 1, 1, 1}}) {
    write_with_labels(extents, expected);
    EXPECT_EQ(labels_of(*only()), expected);
  }
  write_with_labels({3, 4}, {0, 0, 1, 0, 1, 0, 0, 0, 0, 1, 0, 0});
  EXPECT_EQ(labels_of(*only()), expected);
  EXPECT_EQ(only()->info().classes, 4);

  Hdf5File(file).array("x", {3, 5, 5}, {}).texts("y", {"owl", "cat", "dog"});
  EXPECT_EQ(labels_of(*only()), expected);
  EXPECT_EQ(only()->info().class_names, (Names{"cat", "dog", "owl"}));
  Hdf5File(file).array("x", {3, 5, 5}, {}).texts("y", {"10", "9", "0"});
  EXPECT_EQ(labels_of(*only()), (Values{10, 9, 0}));
  Hdf5File(file).array("x", {3, 5, 5}, {}).texts("y", {"a", "b", "b"}).class_names({"b", "a"});
  EXPECT_EQ(labels_of(*only()), (Values{1, 0, 0}));
}

TEST_F(Hdf5Data, LabelsAreNeverShiftedUnasked) {
  write_with_labels({3}, {3, 1, 2});
  EXPECT_EQ(labels_of(*only()), (Values{3, 1, 2}));
  EXPECT_TRUE(says(notes_of(open_data_set(file)), {"--label-base 1"}));
  EXPECT_EQ(labels_of(*only({.label_base = 1})), (Values{2, 0, 1}));
  write_with_labels({3}, {0, 255, 1});
  EXPECT_TRUE(says(notes_of(open_data_set(file)), {"255", "row 1", "--classes"}));
}

TEST_F(Hdf5Data, ABadLabelIsRefusedWithFileAndRow) {
  for (const double bad : {-1.0, 0.5, 1e12, std::nan(""), 10.0}) {
    write_with_labels({3}, {0, 1, bad});
    EXPECT_TRUE(says(refusal_of(file, {.classes = 10}), {"data.h5, row 2", "label"})) << bad;
  }
  write_with_labels({3, 2}, {0, 1, 1, 1, 1, 0});
  EXPECT_TRUE(says(refusal_of(file), {"data.h5, row 1", "one-hot"}));
  Hdf5File(file).array("x", {2, 5, 5}, {}).array("y", {2}, {1, 2}).class_names({"a", "b"});
  EXPECT_TRUE(says(refusal_of(file), {"data.h5, row 1", "--label-base 1"}));
  write_with_labels({4}, {0, 1, 2, 3});
  EXPECT_TRUE(says(refusal_of(file), {"no labels for x (3x5x5 bytes)", "y (4 floats)"}));
}

TEST_F(Hdf5Data, APixelThatIsNoNumberIsRefusedWithFileAndRow) {
  Hdf5File(file).array("x", {2, 4}, {0, 0, std::nan(""), 0}, {"f4"}).array("y", {2}, {0, 1});
  EXPECT_TRUE(says(refusal_of(file), {"data.h5, row 1", "NaN"}));
}

TEST_F(Hdf5Data, SplitsAreToldByName) {
  const Names spellings[] = {{"train/data", "train/target", "test/data", "test/target"},
                             {"X_train", "y_train", "X_valid", "y_valid"},
                             {"trainImages", "trainLabels", "testImages", "testLabels"},
                             {"xtrain", "ytrain", "xtest", "ytest"},
                             {"images/training", "labels/training", "images/dev", "labels/dev"},
                             {"images", "labels", "val_images", "val_labels"}};
  for (const Names& names : spellings) {
    SCOPED_TRACE(names[0]);
    Hdf5File(file)
        .array(names[0], {2, 5, 5}, {})
        .array(names[1], {2}, {0, 1})
        .array(names[2], {2, 5, 5}, {})
        .array(names[3], {2}, {1, 1})
        .texts("list_classes", {"no", "yes"});
    const io::ChosenData data = io::open_for_training(file, "", "");
    EXPECT_EQ(labels_of(*data.train), (Values{0, 1}));
    EXPECT_EQ(labels_of(*data.val), (Values{1, 1}));
    EXPECT_EQ(data.val->info().class_names, (Names{"no", "yes"}));
  }
  EXPECT_EQ(io::open_for_evaluation(file, "test").val->info().name, "val");
  EXPECT_TRUE(says(rejection([&] { io::open_for_evaluation(file, "extra"); }),
                   {"'extra'", "train, val", "--split"}));
}

TEST_F(Hdf5Data, OtherDatasetsDoNotMislead) {
  Hdf5File(file)
      .array("data", {2, 25}, Values(50, 1))
      .array("mean", {1, 5, 5}, {})
      .array("id", {2}, {7, 8})
      .texts("file_names", {"a.png", "b.png"})
      .array("is_train", {2}, {1, 0})
      .array("digit", {2}, {1, 0});
  EXPECT_TRUE(says(refusal_of(file), {"assign its rows to splits", "--images data"}));
  EXPECT_EQ(pixels_of(*only({.labels_optional = true}), 0), Values(25, 1));
  EXPECT_EQ(labels_of(*only({.images = "data"})), (Values{1, 0}));
  EXPECT_TRUE(says(notes_of(open_data_set(file, {.images = "data"})), {"'digit'"}));
}

TEST_F(Hdf5Data, DoubtIsRefusedWithWhatWasFoundAndTheOptionThatSettlesIt) {
  Hdf5File(file)
      .array("left", {2, 5, 5}, Values(50, 1))
      .array("right", {2, 5, 5}, Values(50, 2))
      .array("fine_labels", {2}, {0, 1})
      .array("coarse_labels", {2}, {1, 0});
  EXPECT_TRUE(says(refusal_of(file), {"left (2x5x5 bytes)", "right", "--images"}));
  EXPECT_TRUE(says(refusal_of(file, {.images = "right"}), {"fine_labels", "coarse_", "--labels"}));
  EXPECT_TRUE(says(refusal_of(file, {.images = "up"}), {"no dataset 'up'", "left", "--images"}));
  const io::SplitPtr split = only({.images = "/right", .labels = "coarse_labels"});
  EXPECT_EQ(pixels_of(*split, 0), Values(25, 2));
  EXPECT_EQ(labels_of(*split), (Values{1, 0}));
}

TEST_F(Hdf5Data, LabelsFollowTheTrainingSetsClassNames) {
  const auto write = [&](const char* name, const Values& labels, const Names& classes) {
    Hdf5File(folder / name).array("x", {2, 5, 5}, {}).array("y", {2}, labels).class_names(classes);
  };
  write("train-0.h5", {0, 1}, {"cat", "dog", "owl"});
  write("train-1.h5", {0, 1}, {"owl", "cat"});
  write("val-0.h5", {0, 1}, {"owl", "dog"});
  const io::ChosenData data = io::open_for_training(folder.path(), "", "");
  EXPECT_EQ(labels_of(*data.train), (Values{0, 1, 2, 0}));
  EXPECT_EQ(labels_of(*data.val), (Values{2, 1}));
  const io::DataOptions network{.class_names = {"dog", "emu", "owl"}};
  EXPECT_EQ(labels_of(*io::open_for_evaluation(folder.path(), "", network).val), (Values{2, 0}));
  write("val-0.h5", {0, 1}, {"owl", "yak"});
  EXPECT_TRUE(says(refusal_of(folder.path()), {"val-0.h5, row 1", "'yak'"}));
}

TEST_F(Hdf5Data, StringLabelsAreNumbersOnlyIfAllAre) {
  const auto write = [&](const char* name, const Names& labels) {
    Hdf5File(folder / name).array("x", {2, 5, 5}, {}).texts("y", labels);
  };
  write("train-0.h5", {"2", "1"});
  write("train-1.h5", {"A", "B"});
  write("val-0.h5", {"1", "2"});
  for (const fs::path& val : {fs::path(), folder / "val-0.h5"}) {
    const io::ChosenData data = io::open_for_training(folder.path(), val, "");
    EXPECT_EQ(labels_of(*data.train), (Values{1, 0, 2, 3}));
    EXPECT_EQ(labels_of(*data.val), (Values{0, 1}));
  }
}

TEST_F(Hdf5Data, NamesThatAreNumbersMatchPlainLabelsByValue) {
  Hdf5File(folder / "plain.h5").array("x", {3, 5, 5}, {}).array("y", {3}, {10, 2, 1});
  Hdf5File(folder / "named.h5")
      .array("x", {3, 5, 5}, {})
      .array("y", {3}, {0, 1, 2})
      .class_names({"1", "10", "2"});
  EXPECT_EQ(labels_of(*io::open_for_training(folder / "plain.h5", folder / "named.h5", "").val),
            (Values{1, 10, 2}));
  EXPECT_EQ(labels_of(*io::open_for_training(folder / "named.h5", folder / "plain.h5", "").val),
            (Values{1, 2, 0}));
}

TEST_F(Hdf5Data, ClassNamesInOneStringAreParsed) {
  const auto names = [&](const std::string& text) {
    Hdf5File(file).array("x", {2, 5, 5}, {}).array("y", {2}, {0, 1}).class_names({text});
    return only()->info().class_names;
  };
  EXPECT_EQ(names(R"(["tench, Tinca", "b\u00e4r"])"), (Names{"tench, Tinca", "b\u00e4r"}));
  EXPECT_EQ(names("['cat', 'dog']"), (Names{"cat", "dog"}));
  EXPECT_EQ(names("cat, dog"), (Names{"cat", "dog"}));
  EXPECT_EQ(names(R"({"cat": 1, "dog": 0})"), Names{});
}

TEST_F(Hdf5Data, NoOtherDatasetStandsInForTheObviousOne) {
  Hdf5File(file)
      .array("images", {2, 5, 5}, {})
      .array("labels", {1}, {0})
      .array("subject", {2}, {0, 1});
  EXPECT_TRUE(says(refusal_of(file), {"no labels", "labels (1 "}));
  Hdf5File(file)
      .array("images", {2, 25}, Values(50, 3))
      .array("masks", {2, 5, 5}, {})
      .array("labels", {2}, {0, 1});
  EXPECT_EQ(pixels_of(*only(), 0), Values(25, 3));
  Hdf5File(file)
      .array("a/images", {2, 5, 5}, {})
      .array("a/t", {2}, {1, 0})
      .array("b/labels", {2}, {0, 1});
  EXPECT_EQ(labels_of(*only()), (Values{1, 0}));
}

TEST_F(Hdf5Data, ATestSetWithoutLabelsIsLeftOutAndNeverTrainedOnUnasked) {
  write_user_shard(folder / "train.h5", 0, 4);
  Hdf5File(folder / "test.h5").array("images", {2, 4, 4, 1}, {});
  EXPECT_EQ(open_data_set(folder.path()).splits.size(), 1U);
  Hdf5File(folder / "test.h5")
      .array("images", {2, 4, 4, 1}, {})
      .array("labels", {2}, {-1, -1}, {"i8"});
  EXPECT_EQ(open_data_set(folder.path()).splits.size(), 1U);
  EXPECT_FALSE(
      io::open_for_evaluation(folder.path(), "", {.labels_optional = true}).val->info().labelled);

  write_user_shard(folder / "test.h5", 0, 4);
  fs::rename(folder / "train.h5", folder / "data_0.h5");
  EXPECT_TRUE(says(rejection([&] { io::open_for_training(folder.path(), "", ""); }),
                   {"data_0.h5", "--split"}));
}

TEST_F(Hdf5Data, ImageFilesInADatasetAreDecoded) {
  const io::Image image = smooth_image(9, 7);
  Hdf5File(file)
      .blobs("images", {io::encode_jpeg(smooth_image(20, 30, 1), 90), io::encode_png(image)})
      .array("labels", {2}, {0, 1});
  EXPECT_EQ(only()->info().shape_text(), "colour image files of varying size");
  EXPECT_EQ(pixels_of(*only(), 1), Values(image.pixels.begin(), image.pixels.end()));
}

TEST_F(Hdf5Data, LabelsMayBeAbsentOnlyForPrediction) {
  Hdf5File(file).array("x", {3, 5, 5}, {});
  EXPECT_TRUE(says(refusal_of(file), {"no labels", "--labels"}));
  EXPECT_FALSE(only({.labels_optional = true})->info().labelled);
}

TEST_F(Hdf5Data, WhatIsNotHdf5IsCalledWhatItIs) {
  const std::pair<std::string, std::string> cases[] = {
      {"version https://git-lfs.github.com/spec/v1\noid sha256:00\n", "Git LFS pointer"},
      {"\n\n<!DOCTYPE html>\n<html lang=en>", "web page"},
      {"PK\x03\x04 and so on", "zip archive"},
      {"", "empty"}};
  for (const auto& [bytes, kind] : cases) {
    write_file(file, bytes);
    EXPECT_TRUE(says(refusal_of(file), {"data.h5 is", kind}));
  }
  write_user_shard(file, 0, 100);
  fs::resize_file(file, fs::file_size(file) - 100);
  EXPECT_TRUE(says(refusal_of(file), {"data.h5", "cut short"}));
  EXPECT_TRUE(says(refusal_of(folder / "absent"), {"absent", "No such file"}));
}

TEST_F(Hdf5Data, SizesOverTheLimitsAreRefused) {
  const Storage unwritten{.chunk = {1, 1, 1}, .unwritten = true};
  Hdf5File(file).array("x", {2, 1 << 20, 1 << 20}, {}, unwritten).array("y", {2}, {});
  EXPECT_TRUE(says(refusal_of(file), {"limit"}));
  const Index rows = Index{1} << 36;
  Hdf5File(file)
      .array("x", {rows, 5, 5}, {}, unwritten)
      .array("y", {rows}, {}, {.chunk = {1}, .unwritten = true});
  EXPECT_TRUE(says(refusal_of(file), {"limit"}));
}

TEST_F(Hdf5Data, TheFingerprintFollowsTheDataAndNotItsPath) {
  const auto fingerprint = [&](const char* name, const Values& pixels, const Values& labels) {
    Hdf5File(folder / name).array("x", {2, 4}, pixels).array("y", {2}, labels);
    return open_data_set(folder / name).splits[0]->fingerprint();
  };
  const std::uint64_t first = fingerprint("a.h5", counting(8), {0, 1});
  EXPECT_EQ(fingerprint("moved/b.h5", counting(8), {0, 1}), first);
  EXPECT_NE(fingerprint("a.h5", counting(8), {1, 0}), first);
  EXPECT_NE(fingerprint("a.h5", {0, 1, 2, 3, 4, 5, 6, 8}, {0, 1}), first);
}

}  // namespace
}  // namespace lockstep::testing
