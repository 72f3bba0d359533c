// The attributes of NetCDF-4 and MATLAB, and labels that have a file of their own.

#include <cmath>

#include "io/opening/open.h"
#include "io/pack/pack.h"
#include "io/samples/survey.h"
#include "tests/io/fixtures.h"
#include "tests/trainer/harness.h"

namespace lockstep::testing {
namespace {

using ::testing::NanSensitiveDoubleEq;
using ::testing::Pointwise;

struct Conventions : ::testing::Test {
  // One image of 2x2 pixels, with the attributes that `describe` adds.
  Values read(const char* type, const Values& stored,
              const std::function<void(Hdf5File&)>& describe,
              const io::DataOptions& options = {}) const {
    {
      Hdf5File file(folder / "train.nc");
      describe(file.array("images", {1, 2, 2}, stored, {type}).array("labels", {1}, {0}));
    }
    return pixels_of(*io::open_data_set(folder.path(), options).splits[0], 0);
  }
  static auto are(const Values& values) { return Pointwise(NanSensitiveDoubleEq(), values); }

  ScratchFolder folder;
};

TEST_F(Conventions, PackedValuesAreUnpacked) {
  const auto packing = [](Hdf5File& file) {
    file.attribute("images", "scale_factor", {0.5}).attribute("images", "add_offset", {280});
  };
  EXPECT_THAT(read("i2", {-4, 0, 1, 300}, packing), are({278, 280, 280.5, 430}));
  EXPECT_THAT(read("u1", {4, 0, 1, 200}, packing), are({282, 280, 280.5, 380}));
  EXPECT_THAT(read("i2", {-4, 0, 1, 300}, packing, {.conventions = false}), are({-4, 0, 1, 300}));
  EXPECT_THAT(read("i1", {-1, 0, 1, -128},
                   [](Hdf5File& file) { file.text_attribute("images", "_Unsigned", "true"); }),
              are({255, 0, 1, 128}));
  const auto garbled = [](Hdf5File& file) {
    file.text_attribute("images", "scale_factor", "much");
  };
  EXPECT_TRUE(says(rejection([&] { read("i2", {}, garbled); }), {"train.nc", "scale_factor"}));
}

TEST_F(Conventions, EveryMarkOfAMissingValueIsFollowed) {
  const auto with = [](const char* name, const Values& values, const char* type = "f8") {
    return [=](Hdf5File& file) { file.attribute("images", name, values, type); };
  };
  EXPECT_THAT(read("f4", {1e20, 1, 2, 3}, with("_FillValue", {1e20})), are({NAN, 1, 2, 3}));
  EXPECT_THAT(read("f8", {1e300, 1, 2, 3}, with("_FillValue", {1e300})), are({NAN, 1, 2, 3}));
  EXPECT_THAT(read("f4", {NAN, 1, 2, 3}, with("_FillValue", {NAN})), are({NAN, 1, 2, 3}));
  EXPECT_THAT(read("u1", {255, 1, 2, 254}, with("missing_value", {254, 255})),
              are({NAN, 1, 2, NAN}));
  EXPECT_THAT(read("i2", {-5, 1, 2, 9}, with("valid_range", {0, 8}, "i2")), are({NAN, 1, 2, NAN}));
  const auto in_unpacked_units = [](Hdf5File& file) {
    file.attribute("images", "add_offset", {280}).attribute("images", "valid_range", {270, 290});
  };
  EXPECT_THAT(read("i2", {-5, 1, 2, 99}, in_unpacked_units), are({275, 281, 282, NAN}));
  const auto as_netcdf = [](Hdf5File& file) {
    file.text_attribute("/", "_NCProperties", "version=2");
  };
  EXPECT_THAT(read("f4", {9.96921e36, 1, 2, 3}, as_netcdf), are({NAN, 1, 2, 3}));
  for (const auto& [type, mark] : {std::pair{"i2", -32767.0},
                                   {"u2", 65535},
                                   {"i4", -2147483647},
                                   {"i8", -9223372036854775806.0}})
    EXPECT_THAT(read(type, {mark, 1, 2, 3}, as_netcdf), are({NAN, 1, 2, 3})) << type;
  EXPECT_TRUE(says(rejection([&] {
                     read("f4", {NAN, 1, 2, 3}, as_netcdf);
                   }),
                   {"row 0", "_FillValue"}));
}

TEST_F(Conventions, MissingValuesCountInNoStatisticAndSurvivePacking) {
  read("f4", {-9, 1, 2, 6}, [](Hdf5File& file) { file.attribute("images", "_FillValue", {-9}); });
  io::pack({.from = folder / "train.nc", .out = folder / "shards"});
  for (const char* name : {"train.nc", "shards"}) {
    const io::SplitPtr split = io::open_data_set(folder / name).splits[0];
    EXPECT_THAT(pixels_of(*split, 0), are({NAN, 1, 2, 6}));
    EXPECT_DOUBLE_EQ(io::statistics_of(*split).mean.at(0), 3);
    EXPECT_DOUBLE_EQ(io::statistics_of(*split).deviation.at(0), std::sqrt(14.0 / 3));
  }
}

TEST_F(Conventions, AMissingLabelIsRefused) {
  Hdf5File(folder / "a.nc")
      .array("images", {2, 2, 2}, {})
      .array("labels", {2}, {0, 255})
      .attribute("labels", "_FillValue", {255});
  EXPECT_TRUE(says(refusal_of(folder / "a.nc"), {"row 1", "missing"}));
}

TEST_F(Conventions, MatlabsAxesAreReversed) {
  const auto write = [&](const std::vector<Index>& extents, Index samples) {
    Index count = 1;
    for (const Index extent : extents) count *= extent;
    Hdf5File(folder / "a.mat", 512)
        .array("X", extents, counting(count))
        .text_attribute("X", "MATLAB_class", "uint8")
        .array("Y", {1, samples}, Values(samples), {"f8"})
        .text_attribute("Y", "MATLAB_class", "double")
        .array("title", {samples, 1}, {}, {"u2"})
        .text_attribute("title", "MATLAB_class", "char");
  };
  const auto first_image = [&] {
    return pixels_of(*io::open_data_set(folder / "a.mat").splits[0], 0);
  };
  write({2, 3, 2}, 2);  // 2 x 3 x N
  EXPECT_EQ(first_image(), (Values{0, 2, 4, 1, 3, 5}));
  write({2, 2, 5, 5}, 2);  // 5 x 5 x 2 x N
  const Values pixels = first_image();
  EXPECT_EQ(Values(pixels.begin(), pixels.begin() + 4), (Values{0, 25, 5, 30}));
  EXPECT_EQ(pixels.at(10), 1);
  write({3, 5, 5, 7}, 7);  // N x 5 x 5 x 3
  EXPECT_TRUE(says(refusal_of(folder / "a.mat"), {"permute"}));
  EXPECT_TRUE(says(refusal_of(folder / "a.mat", {.labels_optional = true}), {"permute"}));
}

TEST_F(Conventions, LabelsMayHaveTheirOwnFile) {
  for (const auto& [split, label] : {std::pair{"train", 1.0}, {"valid", 2.0}}) {
    Hdf5File(folder / fmt::format("split_{}_x.h5", split)).array("x", {2, 5, 5, 3}, {});
    Hdf5File(folder / fmt::format("split_{}_y.h5", split)).array("y", {2, 1, 1, 1}, {label, 0});
  }
  const io::DataSet data = io::open_data_set(folder.path());
  EXPECT_EQ(labels_of(*data.find("train")), (Values{1, 0}));
  EXPECT_EQ(labels_of(*data.find("val")), (Values{2, 0}));
  const auto of_one_file = [&](const io::DataOptions& options) {
    return labels_of(*io::open_data_set(folder / "split_valid_x.h5", options).splits[0]);
  };
  EXPECT_EQ(of_one_file({}), (Values{2, 0}));
  EXPECT_EQ(of_one_file({.labels = folder / "split_train_y.h5"}), (Values{1, 0}));
  Hdf5File(folder / "split_valid_y.h5").array("y", {3}, {});
  EXPECT_TRUE(says(refusal_of(folder.path()), {"split_valid_y.h5", "one for each image"}));
}

TEST_F(Conventions, TheTrainingSetsLabelsAreNotTheTestSets) {
  Hdf5File(folder / "a.h5").array("x_train", {2, 5, 5}, {}).array("x_test", {2, 5, 5}, {});
  Hdf5File(folder / "b.h5")
      .array("y_train", {2}, {1, 0})
      .attribute("y_train", "flag_values", {0, 1})
      .text_attribute("y_train", "flag_meanings", "dry wet");
  const io::DataSet data = io::open_data_set(folder / "a.h5", {.labels = folder / "b.h5"});
  ASSERT_EQ(data.splits.size(), 1U);
  EXPECT_EQ(data.splits[0]->info().class_names, (Names{"dry", "wet"}));
}

TEST_F(Conventions, ShortNamesTellRoleAndSplit) {
  Hdf5File(folder / "a.h5")
      .array("trainims", {3, 5, 5}, {})
      .array("trainlbls", {3}, {0, 1, 2})
      .array("testims", {2, 5, 5}, {})
      .array("testlbls", {2}, {2, 1});
  const io::DataSet data = io::open_data_set(folder / "a.h5");
  EXPECT_EQ(labels_of(*data.find("train")), (Values{0, 1, 2}));
  EXPECT_EQ(labels_of(*data.find("val")), (Values{2, 1}));
}

}  // namespace
}  // namespace lockstep::testing
