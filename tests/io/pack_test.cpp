// IDX and CIFAR files, and `pack`.

#include "io/pack/pack.h"

#include <sys/resource.h>

#include <algorithm>
#include <barrier>
#include <csignal>
#include <set>
#include <thread>

#include "io/images/codec.h"
#include "io/opening/open.h"
#include "tests/io/fixtures.h"

namespace lockstep::testing {
namespace {

using io::open_data_set;

struct Pack : ::testing::Test {
  void write_idx(Index count = 25) const {
    write_gzip(from / "train-images-idx3-ubyte.gz", idx_bytes({count, 3, 4}, counting(count * 12)));
    write_gzip(from / "train-labels-idx1-ubyte.gz", idx_bytes({count}, counting(count, 0, 10)));
    write_file(from / "t10k-images.idx3-ubyte", idx_bytes({2, 3, 4}, counting(24, 100)));
    write_file(from / "t10k-labels.idx1-ubyte", idx_bytes({2}, {4, 2}));
  }

  void write_photos(int each) const {
    for (int i = 0; i < 2 * each; ++i) {
      write_file(from / fmt::format("{}/{:02}.jpg", i < each ? "a" : "b", i),
                 io::encode_jpeg(smooth_image(20 + i, 40, 3, i), 90));
    }
  }

  io::PackReport pack(io::PackOptions options = {}, const io::Team& team = {}) const {
    options.from = from;
    if (options.out.empty()) options.out = out;
    return io::pack(options, team);
  }

  // Threads stand in for ranks.
  void pack_together(int ranks, const io::PackOptions& options) const {
    std::barrier meeting(ranks);
    Names board(ranks);
    std::vector<std::jthread> threads;
    threads.reserve(ranks);
    for (int rank = 0; rank < ranks; ++rank) {
      const auto all_gather = [&, rank](const std::string& mine) {
        board[rank] = mine;
        meeting.arrive_and_wait();
        Names all = board;
        meeting.arrive_and_wait();
        return all;
      };
      threads.emplace_back([&, rank, all_gather] { pack(options, {rank, ranks, all_gather}); });
    }
  }

  ScratchFolder folder;
  fs::path from = folder / "from";
  fs::path out = folder / "out";
};

std::string cifar_record(const std::string& labels, char red) {
  return labels + std::string(1024, red) + std::string(1024, 2) + std::string(1024, 3);
}

TEST_F(Pack, IdxKeepsEverySampleAndGainsStatistics) {
  write_idx();
  EXPECT_EQ(pack({.shard_samples = 10}).shards, 4);
  EXPECT_EQ(names_in(out), (Names{"index.json", "train-00000.h5", "train-00001.h5",
                                  "train-00002.h5", "val-00000.h5"}));
  const io::ChosenData data = io::open_for_training(out, "", "");
  EXPECT_EQ(data.train->info().shape_text(), "3x4x1 bytes");
  EXPECT_EQ(labels_of(*data.train), counting(25, 0, 10));
  for (Index i = 0; i < 25; ++i) EXPECT_EQ(pixels_of(*data.train, i), counting(12, 12 * i));
  EXPECT_EQ(labels_of(*data.val), (Values{4, 2}));
  EXPECT_DOUBLE_EQ(data.val->info().mean.at(0), 111.5);
  EXPECT_NEAR(data.val->info().deviation.at(0), std::sqrt((24 * 24 - 1) / 12.0), 1e-9);
}

TEST_F(Pack, AnIndexWithoutWholeNumbersIsRefused) {
  write_idx();
  pack();
  const std::string whole = read_file(out / "index.json");
  for (const char* ending : {".5", "e67"}) {
    std::string index = whole;
    index.insert(index.find(',', index.find("\"samples\"")), ending);
    write_file(out / "index.json", index);
    EXPECT_TRUE(says(refusal_of(out), {"index.json", "'samples' is no whole number"}));
  }
}

TEST_F(Pack, AnIndexWithAnUnknownPixelTypeIsRefused) {
  write_idx();
  pack();
  std::string index = read_file(out / "index.json");
  write_file(out / "index.json", index.replace(index.find("u8"), 2, "f16"));
  EXPECT_TRUE(says(refusal_of(out), {"index.json", "the entry of train-00000.h5"}));
}

TEST_F(Pack, ClassNamesInLatin1StayApartAndMatchThemselves) {
  for (const char* name : {"caf\xe8", "caf\xe9", "th\u00e9"})
    write_file(from / name / "0.png", io::encode_png(smooth_image(4, 4)));
  pack();
  const Names names{"caf\\xe8", "caf\\xe9", "th\u00e9"};
  EXPECT_EQ(open_data_set(out).splits[0]->info().class_names, names);
  EXPECT_EQ(labels_of(*open_data_set(from, {.class_names = names}).splits[0]), counting(3));
}

TEST_F(Pack, ALoneTestSetBecomesVal) {
  write_idx();
  from /= "t10k-images.idx3-ubyte";
  pack();
  EXPECT_EQ(names_in(out), (Names{"index.json", "val-00000.h5"}));
  EXPECT_EQ(io::open_for_training(out, "", "").train->info().size, 2);
}

TEST_F(Pack, BrokenIdxIsRefusedByName) {
  write_idx(5000);
  const fs::path images = from / "train-images-idx3-ubyte.gz";
  std::string bytes = read_file(images);
  bytes[bytes.size() - 6] ^= 1;  // in gzip's checksum
  for (const std::string& broken : {bytes, bytes.substr(0, bytes.size() - 20)}) {
    write_file(images, broken);
    EXPECT_TRUE(says(rejection([&] { pack(); }), {"train-images", "cut short or damaged"}));
    EXPECT_FALSE(fs::exists(out));
  }
  write_idx();
  write_file(from / "t10k-labels.idx1-ubyte", idx_bytes({3}, {0, 1, 2}));
  EXPECT_TRUE(says(refusal_of(from), {"t10k-labels", "3 labels", "2 images"}));
  fs::remove(from / "t10k-labels.idx1-ubyte");
  EXPECT_TRUE(says(refusal_of(from), {"t10k-images", "no labels"}));
  write_file(from / "t10k-images.idx3-ubyte", idx_bytes({1 << 27, 1 << 10, 1 << 10}, {}));
  EXPECT_TRUE(says(refusal_of(from), {"t10k-images", "cut short"}));
  write_file(from / "t10k-images.idx3-ubyte", "<html><head>404");
  EXPECT_TRUE(says(refusal_of(from), {"t10k-images", "web page"}));
}

TEST_F(Pack, ChangedIdxIsReadOrRefused) {
  write_idx();
  const fs::path images = from / "t10k-images.idx3-ubyte";
  const std::string whole = read_file(images);
  for (int trial = 0; trial < 200; ++trial) {
    const std::string changed = mutated(whole, Random(2).at(trial));
    write_file(images, changed);
    const bool is_sound =
        changed.size() == whole.size() && changed.starts_with(whole.substr(0, 16));
    EXPECT_EQ(refusal_of(images).empty(), is_sound) << trial;
  }
}

TEST_F(Pack, Cifar10IsInterleavedAndNamed) {
  const fs::path inner = from / "cifar-10-batches-bin";
  write_file(inner / "data_batch_1.bin", cifar_record("\x09", 1) + cifar_record("\x01", 7));
  write_file(inner / "data_batch_2.bin", cifar_record("\x03", 8));
  write_file(inner / "test_batch.bin", cifar_record("\x04", 9));
  write_file(inner / "batches.meta.txt", "a\r\nb\r\nc\r\nd\r\ne\r\nf\r\ng\r\nh\r\ni\r\nj\r\n\r\n");
  pack();
  const io::ChosenData data = io::open_for_training(out, "", "");
  EXPECT_EQ(labels_of(*data.train), (Values{9, 1, 3}));
  EXPECT_EQ(data.val->info().class_name(9), "j");
  const Values pixels = pixels_of(*data.train, 1);
  EXPECT_EQ(Values(pixels.begin(), pixels.begin() + 4), (Values{7, 2, 3, 7}));
  EXPECT_EQ(data.train->info().deviation.at(1), 0);  // a constant channel

  write_file(inner / "test_batch.bin", cifar_record("\x04", 9) + cifar_record("\x0a", 9));
  EXPECT_TRUE(says(refusal_of(from), {"test_batch.bin, row 1", "out of range"}));
  fs::resize_file(inner / "test_batch.bin", 4000);
  EXPECT_TRUE(says(refusal_of(from), {"test_batch.bin", "cut short"}));
}

TEST_F(Pack, Cifar100HasFineAndCoarseLabels) {
  write_file(from / "train.bin", cifar_record("\x13\x63", 1) + cifar_record("\x02\x05", 1));
  EXPECT_EQ(labels_of(*open_data_set(from).splits[0]), (Values{99, 5}));
  EXPECT_EQ(labels_of(*open_data_set(from, {.labels = "coarse"}).splits[0]), (Values{19, 2}));
  EXPECT_EQ(pixels_of(*open_data_set(from).splits[0], 1)[0], 1);
}

TEST_F(Pack, PhotosKeepTheirBytesAndTheClassesAreMixed) {
  write_photos(12);
  pack({.shard_samples = 12});
  const io::SplitPtr split = open_data_set(out).splits.at(0);
  EXPECT_TRUE(split->info().encoded && split->info().varying());
  std::set<std::string> sources;
  std::vector<std::byte> bytes;
  for (Index i = 0; i < 24; ++i) {
    sources.insert(split->source(i));
    split->read_encoded(i, bytes);
    EXPECT_EQ(std::string(reinterpret_cast<char*>(bytes.data()), bytes.size()),
              read_file(from / split->source(i)));
    EXPECT_EQ(split->label(i), split->source(i)[0] - 'a');
  }
  EXPECT_EQ(sources.size(), 24U);
  const Values first_shard = labels_of(*open_data_set(out / "train-00000.h5").splits[0]);
  EXPECT_NEAR(std::ranges::count(first_shard, 0.0), 6, 3);
}

TEST_F(Pack, ResizeShrinksTheShorterSideAndNeverEnlarges) {
  write_file(from / "a/large.jpg", io::encode_jpeg(smooth_image(90, 60), 95));
  write_file(from / "b/small.png", io::encode_png(smooth_image(8, 9)));
  pack({.resize = 30});
  const io::SplitPtr split = open_data_set(out).splits.at(0);
  std::vector<std::byte> bytes;
  for (Index i = 0; i < 2; ++i) {
    split->read_encoded(i, bytes);
    const io::Image expected =
        split->label(i) == 0 ? io::resize(smooth_image(90, 60), 45, 30) : smooth_image(8, 9);
    EXPECT_LT(mean_difference(io::decode(bytes, {3}), expected), 4);
  }
}

TEST_F(Pack, SmallImagesOfOneSizeAreStoredAsPixels) {
  const io::Image image = smooth_image(32, 32);
  write_file(from / "a/1.png", io::encode_png(image));
  EXPECT_EQ(pack().splits.at(0).shape_text(), "32x32x3 bytes");
  EXPECT_EQ(pixels_of(*open_data_set(out).splits[0], 0),
            Values(image.pixels.begin(), image.pixels.end()));
}

TEST_F(Pack, ABadImageIsNamedAndSkippedOnlyWhenAsked) {
  write_photos(2);
  write_file(from / "a/cut.jpg", read_file(from / "a/00.jpg").substr(0, 700));
  fs::create_symlink("nowhere", from / "b/gone.png");
  EXPECT_TRUE(says(rejection([&] { pack(); }), {from.string(), "--skip-bad"}));
  EXPECT_EQ(names_in(out), Names{});
  const io::PackReport report = pack({.shard_samples = 1, .skip_bad = true});
  EXPECT_TRUE(says(report.notes.at(0) + report.notes.at(1), {"a/cut.jpg", "b/gone.png"}));
  EXPECT_EQ(open_data_set(out).splits[0]->info().size, 4);
}

TEST_F(Pack, AnyNumberOfRanksWritesTheSameBytes) {
  write_photos(5);
  pack({.shard_samples = 3});
  for (const int ranks : {2, 7}) {
    const fs::path other = folder / std::to_string(ranks);
    pack_together(ranks, {.out = other, .shard_samples = 3});
    ASSERT_EQ(names_in(other), names_in(out));
    for (const std::string& name : names_in(out)) {
      EXPECT_TRUE(read_file(other / name) == read_file(out / name)) << name;
    }
  }
}

TEST_F(Pack, TheFingerprintFollowsTheSamplesAndNotTheShards) {
  const auto fingerprint = [&](Index count, Index shard_samples) {
    write_idx(count);
    fs::remove_all(out);
    pack({.shard_samples = shard_samples});
    return open_data_set(out).splits[0]->fingerprint();
  };
  EXPECT_EQ(fingerprint(25, 0), fingerprint(25, 7));
  EXPECT_NE(fingerprint(25, 0), fingerprint(24, 0));
}

TEST_F(Pack, ExistingDataIsNeverDestroyed) {
  write_idx();
  write_file(out / "notes.txt", "mine");
  EXPECT_FALSE(pack().already_packed);
  EXPECT_TRUE(pack().already_packed);
  const std::string shard = read_file(out / "train-00000.h5");
  write_idx(24);
  EXPECT_TRUE(says(rejection([&] { pack(); }), {"already holds", "--out"}));
  fs::remove(out / "index.json");
  EXPECT_TRUE(says(rejection([&] { pack(); }), {"already holds"}));
  EXPECT_TRUE(read_file(out / "train-00000.h5") == shard);
  EXPECT_EQ(read_file(out / "notes.txt"), "mine");
  EXPECT_TRUE(says(rejection([&] { io::pack({.from = from, .out = from / "."}); }),
                   {"the folder to pack"}));
}

TEST_F(Pack, AKilledPackNeverLooksWholeAndDoesNotBlockTheNext) {
  write_idx();
  const auto die_late = [](Index done, Index) {
    if (done == 23) _exit(9);
  };
  EXPECT_EXIT(pack({.shard_samples = 5, .progress = die_late}), ::testing::ExitedWithCode(9), "");
  EXPECT_TRUE(says(refusal_of(out), {"incomplete"}));
  EXPECT_EQ(pack({.shard_samples = 10}).shards, 4);

  // As if it was killed while it moved the shards into place.
  fs::create_directory(out / ".packing");
  for (const char* name : {"index.json", "train-00002.h5"}) {
    fs::rename(out / name, out / ".packing" / name);
  }
  EXPECT_TRUE(says(refusal_of(out), {"incomplete"}));
  pack({.shard_samples = 10});
  EXPECT_EQ(open_data_set(out).splits[0]->info().size, 25);
}

TEST_F(Pack, AFullDiskIsAnErrorThatLeavesNothing) {
  write_user_shard(from / "train-0.h5", 0, 100);
  const auto pack_within = [&](rlim_t bytes) {
    signal(SIGXFSZ, SIG_IGN);
    const rlimit room{bytes, bytes};
    setrlimit(RLIMIT_FSIZE, &room);
    try {
      pack();
    } catch (const Error& error) {
      std::exit(says(error.what(), {"cannot write", "too large"}) ? 1 : 9);
    }
  };
  for (const rlim_t bytes : {500, 2000, 5000}) {  // in the images, and in HDF5's tables
    EXPECT_EXIT(pack_within(bytes), ::testing::ExitedWithCode(1), "");
    EXPECT_EQ(names_in(out), Names{});
  }
}

TEST_F(Pack, OpeningALargeSetOpensNoShard) {
  write_idx(40);
  pack({.shard_samples = 1});
  write_file(out / "train-00020.h5", "ruined");
  const io::SplitPtr split = open_data_set(out).splits[0];
  EXPECT_EQ(pixels_of(*split, 3), counting(12, 36));
  EXPECT_TRUE(says(rejection([&] { pixels_of(*split, 20); }), {"train-00020.h5"}));
}

TEST_F(Pack, DamageIsFound) {
  write_idx();
  pack({.shard_samples = 10});
  const std::string whole = read_file(out / "train-00001.h5");
  std::string changed = whole;
  changed[changed.find("\x90\x91\x92\x93")] ^= 1;  // in sample 12
  write_file(out / "train-00001.h5", changed);
  EXPECT_TRUE(says(refusal_of(out), {"train-00001.h5, row 2", "checksum"}));
  write_file(out / "train-00001.h5", read_file(out / "train-00000.h5"));
  EXPECT_TRUE(says(refusal_of(out), {"train-00001.h5", "checksum"}));
  fs::remove(out / "train-00001.h5");
  EXPECT_TRUE(says(refusal_of(out), {"train-00001.h5 is missing"}));
  write_file(out / "train-00001.h5", whole);

  std::string index = read_file(out / "index.json");
  for (int trial = 0; trial < 100; ++trial) {
    write_file(out / "index.json", mutated(index, Random(3).at(trial)));
    if (!refusal_of(out).empty()) continue;
    EXPECT_EQ(pixels_of(*open_data_set(out).splits[0], 0), counting(12));
  }
  write_file(out / "index.json", index.replace(index.find("version\": 2"), 11, "version\": 3"));
  EXPECT_TRUE(says(refusal_of(out), {"format 3", "newer"}));
}

TEST_F(Pack, ManyClassNamesAreStoredOnceAndFoundFromAnyShard) {
  Names names;
  for (int i = 0; i < 2000; ++i) names.push_back(fmt::format("a class with the long name {}", i));
  Hdf5File(from / "train.h5")
      .array("images", {20, 2, 2}, counting(80))
      .array("labels", {20}, counting(20))
      .class_names(names);
  pack({.shard_samples = 2});
  EXPECT_LT(5 * fs::file_size(out / "train-00001.h5"), fs::file_size(out / "train-00000.h5"));
  const auto names_from = [](const fs::path& path) {
    return open_data_set(path).splits[0]->info().class_names;
  };
  EXPECT_EQ(names_from(out / "train-00007.h5"), names);
  fs::remove(out / "index.json");
  EXPECT_EQ(names_from(out), names);
  EXPECT_EQ(names_from(out / "train-00007.h5"), names);
  fs::remove(out / "train-00000.h5");
  EXPECT_TRUE(says(refusal_of(out), {"train-00001.h5", "class names", "train-00000.h5"}));
}

TEST_F(Pack, ShardsWorkWithoutTheIndexAndBesideAUsersOwn) {
  write_user_shard(from / "train-0.h5", 0, 20);
  pack({.shard_samples = 10});
  const io::SplitPtr indexed = open_data_set(out).splits[0];
  write_user_shard(out / "train-00002.h5", 20, 5);
  EXPECT_EQ(labels_of(*open_data_set(out).splits[0]), counting(25, 0, 10));
  fs::remove(out / "train-00002.h5");
  fs::remove(out / "index.json");
  EXPECT_EQ(open_data_set(out).splits[0]->fingerprint(), indexed->fingerprint());
  EXPECT_EQ(open_data_set(out).splits[0]->info().mean, Values{9.5});
}

}  // namespace
}  // namespace lockstep::testing
