// Every format of image file, as other programs write it, and sets that mix depths.

#include <cmath>

#include "io/files/file.h"
#include "io/images/codec.h"
#include "io/opening/open.h"
#include "io/pack/pack.h"
#include "io/samples/survey.h"
#include "tests/io/fixtures.h"
#include "tests/trainer/harness.h"

namespace lockstep::testing {
namespace {

constexpr Index kRows = 18, kColumns = 21;

std::string image_fixture(const std::string& name) {
  return read_file(source_folder() / "tests/fixtures/images" / name);
}

Names image_fixtures() {
  Names names = names_in(source_folder() / "tests/fixtures/images");
  std::erase_if(names, [](const std::string& name) {
    return name.ends_with(".py") || name.starts_with("__");
  });
  return names;
}

// As in make_fixtures.py.
std::vector<float> shown_by(const std::string& kind, Index channels) {
  std::vector<float> values;
  for (Index i = 0; i < kRows * kColumns * channels; ++i) {
    const Index pixel = i / channels;
    const Index value =
        (11 * (pixel / kColumns) + 5 * (pixel % kColumns) + 71 * (i % channels)) % 256;
    values.push_back(static_cast<float>(kind == "bits"     ? value / 128 * 255
                                        : kind == "counts" ? 3 * value + 900
                                                           : value));
  }
  return values;
}

TEST(ImageFormats, EachShowsThePicture) {
  int checked = 0;
  for (const std::string& name : image_fixtures()) {
    const std::string kind = name.substr(0, name.find_first_of("-."));
    if (kind == "holed" || kind == "stack" || kind == "fourth") continue;
    SCOPED_TRACE(name);
    const std::string file = image_fixture(name);
    const Index channels = kind == "rgb" ? 3 : kind == "bands" ? 5 : 1;
    const io::ImageHeader header = io::read_header(io::bytes_of(file));
    EXPECT_EQ(std::pair(header.height, header.width), std::pair(kRows, kColumns));
    EXPECT_EQ(header.depth != io::Depth::bytes, kind == "counts");
    const bool is_stored_in_colour = name.starts_with("grey-ink") || name == "grey.webp";
    EXPECT_EQ(header.channels, is_stored_in_colour ? 3 : channels);
    const io::Decoding how{channels, kind == "counts" ? io::kWhiteOfSixteenBits : 255};
    if (kind == "counts") {
      EXPECT_EQ(io::decode<float>(io::bytes_of(file), how).pixels, shown_by(kind, channels));
    } else {
      const io::Image image = io::decode(io::bytes_of(file), how);
      EXPECT_EQ(std::vector<float>(image.pixels.begin(), image.pixels.end()),
                shown_by(kind, channels));
    }
    ++checked;
  }
  EXPECT_GE(checked, 44);
}

TEST(ImageFormats, WithoutConventionsPixelsAreAsStored) {
  const io::Decoding plain{.channels = 1, .conventions = false};
  EXPECT_EQ(io::decode(io::bytes_of(image_fixture("rgb-turned6.png")), plain).height, kColumns);
  EXPECT_EQ(io::decode(io::bytes_of(image_fixture("grey-ink.png")), plain),
            io::Image(kRows, kColumns, 1));
}

TEST(ImageFormats, ATiffSaysWhatIsMissingAndWhatCannotBeAPicture) {
  const auto holed = io::decode<float>(io::bytes_of(image_fixture("holed.tif")), {1, 1});
  EXPECT_TRUE(std::isnan(holed.pixels[0]));
  EXPECT_EQ(holed.pixels[1], 915);
  const auto refusal = [](const char* name) {
    return rejection([&] { io::decode(io::bytes_of(image_fixture(name)), {3}); });
  };
  EXPECT_TRUE(says(refusal("stack.tif"), {"several pages", "samples or channels"}));
  EXPECT_TRUE(says(refusal("counts-floats.tif"), {"floats such as 900", "--scale"}));
  EXPECT_TRUE(says(refusal("fourth.tif"), {"last band", "transparency"}));
  EXPECT_EQ(io::read_header(io::bytes_of(image_fixture("fourth-floats.tif"))).channels, 4);
  EXPECT_TRUE(says(refusal("bands.tif"), {"5 channel"}));
}

TEST(ImageFormats, FilesThatAreCutAreRefusedAndChangedOnesDoNoHarm) {
  for (const std::string& name : image_fixtures()) {
    const std::string file = image_fixture(name);
    const auto refusal = [](const std::string& bytes) {
      return rejection([&] {
        const io::ImageHeader header = io::read_header(io::bytes_of(bytes));
        if (header.height * header.width < 1 << 16)
          io::decode<float>(io::bytes_of(bytes), {header.channels});
      });
    };
    if (name != "stack.tif") {
      EXPECT_NE(refusal(file.substr(0, file.size() / 2)), "") << name;
    }
    for (int trial = 0; trial < 40; ++trial) refusal(mutated(file, Random(2).at(trial)));
  }
}

struct MixedDepths : ::testing::Test {
  void add(const std::string& name, const std::string& fixture) const {
    write_file(folder / "set" / name, image_fixture(fixture));
  }
  io::SplitPtr open(const io::DataOptions& options = {}) const {
    return io::open_data_set(folder / "set", options).splits[0];
  }
  ScratchFolder folder;
};

TEST_F(MixedDepths, TakeTheDepthOfMostOrOfTheNetwork) {
  add("a/1.png", "counts.png");
  add("a/2.tif", "counts.tif");
  add("b/1.pgm", "grey.pgm");
  EXPECT_EQ(pixels_of(*open(), 0)[1], 915);
  EXPECT_EQ(pixels_of(*open(), 2)[1], 5 * 257);
  EXPECT_EQ(pixels_of(*open({.pixel_type = DType::u8}), 0)[1], 4);
  EXPECT_EQ(pixels_of(*open({.conventions = false}), 0)[1], 4);

  io::pack({.from = folder / "set", .out = folder / "shards"});
  const io::SplitPtr packed = io::open_data_set(folder / "shards").splits[0];
  EXPECT_EQ(packed->info().white(), 65535);
  EXPECT_NEAR(packed->info().mean.at(0), io::statistics_of(*open()).mean.at(0), 1e-9);

  add("b/2.bmp", "grey.bmp");
  add("b/3.gif", "grey.gif");
  EXPECT_EQ(pixels_of(*open(), 2)[1], 5);
  EXPECT_TRUE(says(rejection([&] { open({.has_given_scale = true}); }), {"8 bits", "--scale"}));
  add("a/3.tif", "counts-floats.tif");
  EXPECT_TRUE(says(rejection([&] { open(); }), {"some files hold floats"}));
}

TEST_F(MixedDepths, SixteenBitsOfAnySizeArePackedWhole) {
  add("a/1.png", "counts.png");
  write_file(folder / "set/b/1.pgm", "P2 2 1 65535 1000 1001\n");
  io::pack({.from = folder / "set", .out = folder / "shards"});
  const io::SplitPtr packed = io::open_data_set(folder / "shards").splits[0];
  EXPECT_EQ(pixels_of(*packed, packed->label(0) == 1 ? 0 : 1), (Values{1000, 1001}));
}

}  // namespace
}  // namespace lockstep::testing
