// JPEG and PNG files, and class folders of them.

#include <png.h>

#include <cstdio>
// It needs <cstdio>.
#include <jpeglib.h>

#include "io/files/file.h"
#include "io/images/codec.h"
#include "io/opening/open.h"
#include "tests/io/fixtures.h"

namespace lockstep::testing {
namespace {

using io::bytes_of;
using io::Image;

// Grey, RGB or (inverted) CMYK, by the image's channels.
std::string jpeg_of(const Image& image, bool progressive, const std::string& exif = {}) {
  jpeg_compress_struct state{};
  jpeg_error_mgr errors{};
  state.err = jpeg_std_error(&errors);
  jpeg_create_compress(&state);
  std::vector<unsigned char> bytes(image.pixels.size() + (1 << 17));
  unsigned char* start = bytes.data();
  unsigned long size = bytes.size();
  jpeg_mem_dest(&state, &start, &size);
  state.image_height = image.height;
  state.image_width = image.width;
  state.input_components = static_cast<int>(image.channels);
  state.in_color_space = image.channels == 1   ? JCS_GRAYSCALE
                         : image.channels == 3 ? JCS_RGB
                                               : JCS_CMYK;
  jpeg_set_defaults(&state);
  jpeg_set_quality(&state, 95, TRUE);
  if (progressive) jpeg_simple_progression(&state);
  jpeg_start_compress(&state, TRUE);
  jpeg_write_marker(&state, JPEG_APP0 + 1, reinterpret_cast<const JOCTET*>(exif.data()),
                    exif.size());
  for (Index y = 0; y < image.height; ++y) {
    auto* row = const_cast<JSAMPROW>(image.at(y));
    jpeg_write_scanlines(&state, &row, 1);
  }
  jpeg_finish_compress(&state);
  jpeg_destroy_compress(&state);
  return {start, start + size};
}

// One row of two pixels.
std::string png_of(int colour_type, int bits, std::vector<png_byte> row, bool interlaced = false) {
  std::string bytes;
  png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, nullptr, nullptr, nullptr);
  png_infop info = png_create_info_struct(png);
  const auto append = [](png_structp writer, png_bytep data, std::size_t count) {
    static_cast<std::string*>(png_get_io_ptr(writer))->append(data, data + count);
  };
  png_set_write_fn(png, &bytes, append, [](png_structp) {});
  png_set_IHDR(png, info, 2, 1, bits, colour_type, interlaced ? PNG_INTERLACE_ADAM7 : 0, 0, 0);
  const png_color palette[] = {{40, 50, 60}, {10, 20, 30}};
  const png_byte opacity[] = {0};
  if (colour_type == PNG_COLOR_TYPE_PALETTE) {
    png_set_PLTE(png, info, palette, 2);
    png_set_tRNS(png, info, opacity, 1, nullptr);
  }
  png_bytep rows[] = {row.data()};
  png_set_rows(png, info, rows);
  png_write_png(png, info, 0, nullptr);
  png_destroy_write_struct(&png, &info);
  return bytes;
}

Values decoded(const std::string& file, Index channels = 3) {
  const Image image = io::decode(bytes_of(file), {channels});
  return {image.pixels.begin(), image.pixels.end()};
}

std::string decoding_refusal(const std::string& file) {
  return rejection([&] { decoded(file); });
}

TEST(Png, EveryKindGivesItsColours) {
  const Values colour{10, 20, 30, 40, 50, 60};
  EXPECT_EQ(decoded(png_of(PNG_COLOR_TYPE_RGB, 8, {10, 20, 30, 40, 50, 60}, true)), colour);
  EXPECT_EQ(decoded(png_of(PNG_COLOR_TYPE_RGBA, 8, {10, 20, 30, 0, 40, 50, 60, 51})),
            (Values{255, 255, 255, 212, 214, 216}));
  EXPECT_EQ(decoded(png_of(PNG_COLOR_TYPE_PALETTE, 4, {0x10})),
            (Values{10, 20, 30, 255, 255, 255}));
  EXPECT_EQ(
      decoded(png_of(PNG_COLOR_TYPE_RGB, 16, {10, 10, 20, 20, 30, 30, 40, 40, 50, 50, 60, 60})),
      colour);
  EXPECT_EQ(decoded(png_of(PNG_COLOR_TYPE_GRAY, 1, {0x40}), 1), (Values{0, 255}));
  EXPECT_EQ(decoded(png_of(PNG_COLOR_TYPE_GRAY, 16, {128, 128, 255, 255}), 1), (Values{128, 255}));
  EXPECT_EQ(decoded(png_of(PNG_COLOR_TYPE_GA, 8, {7, 0, 9, 255})),
            (Values{255, 255, 255, 9, 9, 9}));
  EXPECT_EQ(decoded(png_of(PNG_COLOR_TYPE_RGB, 8, {255, 0, 0, 0, 255, 0}), 1), (Values{76, 150}));
}

TEST(Jpeg, EveryKindGivesItsColours) {
  for (const bool progressive : {false, true}) {
    for (const Index channels : {1, 3}) {
      for (const Index side : {1, 45}) {
        const Image image = smooth_image(side, side + 2, channels);
        const Image read = io::decode(bytes_of(jpeg_of(image, progressive)), {channels});
        EXPECT_LT(mean_difference(read, image), 3);
      }
    }
  }
  Image inks(1, 1, 4);
  inks.pixels = {255, 102, 0, 200};
  const Values rgb = decoded(jpeg_of(inks, false));
  EXPECT_NEAR(rgb[0], 200, 2);
  EXPECT_NEAR(rgb[1], 80, 2);
  EXPECT_NEAR(rgb[2], 0, 2);
}

TEST(Jpeg, IsTurnedBeforeItIsShrunkAndCut) {
  using namespace std::string_literals;
  const std::string quarter_turn = "Exif\0\0MM\0*\0\0\0\x08\0\1\1\x12\0\3\0\0\0\1\0\6\0\0\0\0\0\0"s;
  const std::string turned = jpeg_of(smooth_image(16, 32), false, quarter_turn);
  const Image stored =
      io::decode(bytes_of(turned), {.channels = 3, .conventions = false}, {0, 0, 8, 16}, 2);
  const Image part = io::decode(bytes_of(turned), {3}, {9, 1, 7, 5}, 2);
  EXPECT_EQ(io::read_header(bytes_of(turned)).height, 32);
  for (Index y = 0; y < 7; ++y) {
    for (Index x = 0; x < 5; ++x) EXPECT_EQ(*part.at(y, x), *stored.at(7 - (1 + x), 9 + y));
  }
}

TEST(Jpeg, ABoxEqualsThatPartOfTheWhole) {
  for (Index trial = 0; trial < 200; ++trial) {
    static const std::string files[] = {jpeg_of(smooth_image(101, 150), false),
                                        jpeg_of(smooth_image(101, 150), true)};
    const Random random = Random(7).at(trial);
    const io::Bytes file = bytes_of(files[trial % 2]);
    const Index shrink = Index{1} << random.at(0).below(4);
    const io::Box all{0, 0, ceil_div(101, shrink), ceil_div(150, shrink)};
    const io::Box box{random.at(1).below(all.height + 4) - 4, random.at(2).below(all.width + 4) - 4,
                      random.at(3).below(all.height) + 1, random.at(4).below(all.width) + 1};
    EXPECT_TRUE(io::decode(file, {3}, box, shrink) ==
                io::crop(io::decode(file, {3}, all, shrink), box))
        << trial;
  }
}

TEST(Images, LostPixelsAreRefused) {
  const Image image = smooth_image(64, 64);
  const std::string baseline = jpeg_of(image, false);
  for (const std::string& file : {baseline, jpeg_of(image, true), io::encode_png(image)}) {
    for (std::size_t size = 0; size + 40 < file.size(); size += 7) {
      EXPECT_NE(decoding_refusal(file.substr(0, size)), "") << size << " of " << file.size();
    }
  }
  EXPECT_EQ(decoded(baseline.substr(0, baseline.size() - 2)), decoded(baseline));  // no end mark
  EXPECT_TRUE(says(decoding_refusal("....ftypheic"), {"a HEIC", "convert"}));
}

TEST(Images, AClaimOfAHugeSizeIsRefused) {
  std::string file = jpeg_of(smooth_image(8, 8), false);
  const std::size_t size_at = file.find("\xff\xc0") + 5;
  EXPECT_TRUE(says(decoding_refusal(file.replace(size_at, 4, "\xf0\x01\xf0\x01")), {"limit"}));
  EXPECT_TRUE(says(decoding_refusal(file.replace(size_at, 4, "\x30\x01\x30\x01")), {"cut short"}));
}

TEST(Images, ChangedFilesAreDecodedOrRefused) {
  const Image image = smooth_image(24, 20);
  int refused = 0;
  for (const std::string& file :
       {jpeg_of(image, false), jpeg_of(image, true), io::encode_png(image)}) {
    for (int trial = 0; trial < 300; ++trial) {
      refused += decoding_refusal(mutated(file, Random(1).at(trial))).empty() ? 0 : 1;
    }
  }
  EXPECT_GT(refused, 300);
}

TEST(Images, AliasedResizingBlendsOnlyTheTwoNearestPixels) {
  Image row(1, 8, 1);
  row.pixels = {0, 255, 11, 200, 30, 90, 250, 7};
  EXPECT_EQ(io::resample(row, {1}, io::Sampling::whole(2, 8), io::Filter::aliased).pixels,
            (std::vector<std::uint8_t>{133, 170}));
}

TEST(Images, ResizingMatchesPillow) {
  Image row(1, 8, 1);
  row.pixels = {0, 255, 10, 200, 30, 90, 250, 7};
  EXPECT_EQ(io::resize(row, 1, 3).pixels, (std::vector<std::uint8_t>{119, 100, 124}));
  EXPECT_EQ(io::resize(row, 1, 11).pixels,
            (std::vector<std::uint8_t>{0, 151, 177, 19, 157, 115, 44, 87, 199, 151, 7}));
  const auto bicubic = [&](Index width) {
    return io::resample(row, {1}, io::Sampling::whole(width, 8), io::Filter::bicubic).pixels;
  };
  EXPECT_EQ(bicubic(3), (std::vector<std::uint8_t>{114, 102, 122}));
  EXPECT_EQ(bicubic(11),
            (std::vector<std::uint8_t>{0, 166, 199, 10, 173, 123, 26, 85, 225, 160, 0}));
}

struct ClassFolders : ::testing::Test {
  void add(const std::string& name, Index height = 6, Index channels = 3) const {
    write_file(folder / name, io::encode_png(smooth_image(height, 5, channels)));
  }
  io::DataSet open(const io::DataOptions& options = {}) const {
    return io::open_data_set(folder.path(), options);
  }

  ScratchFolder folder;
};

TEST_F(ClassFolders, HiddenAndStrayFilesChangeNoLabel) {
  add("Zebra/1.png");
  add("b\u00e4r/it's a b\u00e4r.JPEG");
  add("b\u00e4r/more/no extension");
  add("train/1.png");  // a class, since its neighbours are
  add(".ipynb_checkpoints/1.png");
  add("Zebra/.thumbnail.png");
  add("__MACOSX/Zebra/1.png");
  add("preview.png");
  write_file(folder / "Zebra/Thumbs.db", "stray");
  write_file(folder / "annotations/1.xml", "stray");
  fs::create_directory_symlink("..", folder / "Zebra/up");
  const io::DataSet data = open();
  const io::Split& split = *data.splits.at(0);
  EXPECT_EQ(split.info().class_names, (Names{"Zebra", "b\u00e4r", "train"}));
  EXPECT_EQ(labels_of(split), (Values{0, 1, 1, 2}));
  EXPECT_EQ(split.source(1), "b\u00e4r/it's a b\u00e4r.JPEG");
  EXPECT_EQ(split.info().shape_text(), "6x5x3 image files");
  EXPECT_TRUE(says(notes_of(data), {"ignored", "Thumbs.db"}));
}

TEST_F(ClassFolders, ClassesMayBeNamedLikeSplits) {
  for (const char* name :
       {"bullet train/1.png", "bullet train/more/1.png", "test tube/1.png", "yak/1.png"}) {
    add(name);
  }
  EXPECT_EQ(labels_of(*open().splits.at(0)), (Values{0, 0, 1, 2}));
}

TEST_F(ClassFolders, AFolderThatMayBeASplitOrAClassIsRefused) {
  for (const char* name : {"bus/day", "bus/night", "train/day", "train/night"})
    add(fmt::format("{}/1.png", name));
  EXPECT_TRUE(says(refusal_of(folder.path()), {"the training set or a class", "--val", "rename"}));
  fs::rename(folder / "train", folder / "trains");
  EXPECT_EQ(labels_of(*open().splits.at(0)), (Values{0, 0, 1, 1}));
}

TEST_F(ClassFolders, TwoClassesMayBeNamedLikeOneSplit) {
  add("test_negative/1.png");
  add("test_positive/1.png");
  EXPECT_EQ(labels_of(*open().splits.at(0)), (Values{0, 1}));
}

TEST_F(ClassFolders, WrappersAContestsTestSetAndASavedModelDoNotMislead) {
  for (const char* name :
       {"seg_train/seg_train/ant", "seg_train/seg_train/bee", "val/bee", "test/unknown"})
    add(fmt::format("{}/1.png", name));
  write_file(folder / "model-01.h5", "not data");
  const io::DataSet data = open({.label_base = 1});
  ASSERT_EQ(data.splits.size(), 2U);
  EXPECT_EQ(data.splits[0]->info().class_names, (Names{"ant", "bee"}));
  EXPECT_EQ(labels_of(*data.splits[1]), Values{1});
  EXPECT_TRUE(says(notes_of(data), {"model-01.h5", "'test'", "--label-base have no effect"}));
}

TEST_F(ClassFolders, AMissingFolderShiftsNoClass) {
  for (const char* name : {"train/ant", "train/bee", "train/cow", "Test/ant", "Test/cow"}) {
    add(fmt::format("set/{}/1.png", name));
  }
  EXPECT_EQ(labels_of(*open().find("val")), (Values{0, 2}));
  EXPECT_EQ(labels_of(*io::open_for_evaluation(folder / "set", "").val), (Values{0, 2}));
  EXPECT_EQ(labels_of(*io::open_for_training(folder / "set/train", folder / "set/Test/", "").val),
            (Values{0, 2}));
  add("set/Test/dog/1.png");
  EXPECT_TRUE(says(refusal_of(folder.path()), {"Test/dog/1.png", "'dog'", "ant, bee, cow"}));
}

TEST_F(ClassFolders, SizeAndChannelsAreThoseOfAllImages) {
  add("a/1.png", 6, 1);
  write_file(folder / "a/2.jpg", jpeg_of(smooth_image(6, 5, 1), false, std::string(60000, ' ')));
  EXPECT_EQ(open().splits[0]->info().shape_text(), "6x5x1 image files");
  EXPECT_EQ(pixels_of(*open({.channels = 3}).splits[0], 0).size(), 90U);
  write_file(folder / "a/2.jpg", jpeg_of(smooth_image(7, 5, 3), false, std::string(60000, ' ')));
  EXPECT_EQ(open().splits[0]->info().shape_text(), "colour image files of varying size");
}

TEST_F(ClassFolders, NoImageOrClassIsLeftOutUnasked) {
  for (const char* name : {"a/1.png", "b/1.png", "one.png"}) add(name);
  EXPECT_EQ(open({.labels_optional = true}).splits[0]->info().size, 3);
  add("two.png");
  EXPECT_TRUE(says(refusal_of(folder.path()), {"one.png and 1 more", "no class", "--skip-bad"}));
  EXPECT_EQ(open({.skips_bad = true}).splits[0]->info().size, 2);
  fs::remove(folder / "two.png");
  for (const char* name : {"a/2.heic", "c/1.dcm", "c/1.npy"}) {
    write_file(folder / name, "not read");
    EXPECT_TRUE(says(rejection([&] { open(); }), {name, "convert"}));
    fs::remove(folder / name);
  }
}

TEST_F(ClassFolders, LooseImagesServeOnlyForPrediction) {
  add("1.png");
  add("2.png");
  EXPECT_TRUE(says(refusal_of(folder.path()), {"no labels", "one folder for each class"}));
  EXPECT_EQ(open({.labels_optional = true}).splits[0]->source(1), "2.png");
  const io::ChosenData one =
      io::open_for_evaluation(folder / "2.png", "", {.labels_optional = true});
  EXPECT_EQ(one.val->source(0), "2.png");
  EXPECT_FALSE(one.val->info().labelled);
  add("more/3.png");
  EXPECT_EQ(open({.labels_optional = true}).splits[0]->info().size, 3);
}

}  // namespace
}  // namespace lockstep::testing
