// What an HDF5 file lacks must never read as zeros.

#include <array>

#include "io/hdf5/library.h"
#include "io/opening/open.h"
#include "tests/io/fixtures.h"

namespace lockstep::testing {
namespace {

struct AbsentData : ::testing::Test {
  using Handle = io::h5::Handle;

  Handle reopen() const { return Handle(H5Fopen(file.c_str(), H5F_ACC_RDWR, H5P_DEFAULT)); }

  // Images of 4x4, four from each source, which has them as `x`.
  void write_virtual(hsize_t rows, const Names& sources) const {
    Hdf5File(file).array("labels", {static_cast<Index>(rows)},
                         counting(static_cast<Index>(rows), 0, 2));
    const std::array<hsize_t, 3> whole{rows, 4, 4}, part{4, 4, 4};
    const Handle space(H5Screate_simple(3, whole.data(), nullptr));
    const Handle creation(H5Pcreate(H5P_DATASET_CREATE));
    for (hsize_t i = 0; i < sources.size(); ++i) {
      const std::array<hsize_t, 3> first{4 * i, 0, 0};
      H5Sselect_hyperslab(space, H5S_SELECT_SET, first.data(), nullptr, part.data(), nullptr);
      H5Pset_virtual(creation, space, sources[i].c_str(), "x",
                     Handle(H5Screate_simple(3, part.data(), nullptr)));
    }
    const Handle images(
        H5Dcreate2(reopen(), "images", H5T_STD_U8LE, space, H5P_DEFAULT, creation, H5P_DEFAULT));
  }

  ScratchFolder folder;
  fs::path file = folder / "data.h5";
};

TEST_F(AbsentData, RowsThatWereNeverWrittenAreRefused) {
  Hdf5File(file)
      .array("images", {4, 5, 5}, {}, {.unwritten = true})
      .array("labels", {4}, {0, 1, 0, 1});
  EXPECT_TRUE(says(refusal_of(file), {"data.h5", "'images'", "rows 0 to 3", "never written"}));
  Hdf5File(file)
      .array("images", {4, 5, 5}, counting(100))
      .array("labels", {4}, {}, {.unwritten = true});
  EXPECT_TRUE(says(refusal_of(file), {"'labels'", "never written"}));
  Hdf5File(file)
      .array("images", {4, 5, 5}, counting(50), {.chunk = {2, 3, 5}})
      .array("labels", {4}, {0, 1, 0, 1});
  EXPECT_TRUE(says(refusal_of(file), {"'images'", "rows 0 to 1"}));
}

TEST_F(AbsentData, EverySourceOfAVirtualDatasetMustBeWhole) {
  Hdf5File(folder / "a.h5").array("x", {4, 4, 4}, counting(64));
  write_virtual(8, {"a.h5", "b.h5"});
  EXPECT_TRUE(says(refusal_of(file), {"rows 4 to 7", "b.h5 is missing"}));
  Hdf5File(folder / "b.h5").array("renamed", {4, 4, 4}, counting(64));
  EXPECT_TRUE(says(refusal_of(file), {"b.h5 has no dataset 'x'"}));
  Hdf5File(folder / "b.h5").array("x", {3, 4, 4}, counting(48));
  EXPECT_TRUE(says(refusal_of(file), {"b.h5 has too few"}));
  Hdf5File(folder / "b.h5").array("x", {4, 4, 4}, {}, {.unwritten = true});
  EXPECT_TRUE(says(refusal_of(file), {"b.h5 lacks rows"}));
  Hdf5File(folder / "b.h5").array("x", {4, 4, 4}, counting(64, 100));
  EXPECT_EQ(pixels_of(*io::open_data_set(file).splits[0], 4), counting(16, 100));
  write_virtual(10, {"a.h5", "b.h5"});
  EXPECT_TRUE(says(refusal_of(file), {"no source", "rows 8 to 9"}));
  fs::resize_file(folder / "b.h5", fs::file_size(folder / "b.h5") - 20);
  EXPECT_TRUE(says(refusal_of(file), {"b.h5 is missing or cut short"}));
}

TEST_F(AbsentData, ALinkedSplitIsReadOrRefused) {
  const auto write_split = [](Hdf5File& into, const std::string& group, Index rows) {
    into.array(group + "/images", {rows, 5, 5}, counting(25 * rows));
    into.array(group + "/labels", {rows}, counting(rows, 0, 2));
  };
  {
    Hdf5File own(file);
    write_split(own, "train", 4);
    write_split(own, "test", 2);
  }
  H5Lcreate_external("other.h5", "set", reopen(), "val", H5P_DEFAULT, H5P_DEFAULT);
  H5Lcreate_soft("/gone", reopen(), "calibration", H5P_DEFAULT, H5P_DEFAULT);
  EXPECT_TRUE(says(refusal_of(file), {"'val'", "link"}));
  {
    Hdf5File other(folder / "other.h5");
    write_split(other, "set", 3);
  }
  EXPECT_EQ(pixels_of(*io::open_data_set(file).find("val"), 2), counting(25, 50));
}

}  // namespace
}  // namespace lockstep::testing
