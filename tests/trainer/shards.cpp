#include "tests/trainer/shards.h"

#include "kernels/base/error.h"
#include "kernels/base/random.h"
#include "tests/trainer/harness.h"

namespace lockstep::testing {
namespace {

std::string idx_header(std::initializer_list<Index> extents) {
  std::string bytes{0, 0, 8, static_cast<char>(extents.size())};
  for (const Index extent : extents) {
    for (const int shift : {24, 16, 8, 0}) bytes += static_cast<char>(extent >> shift);
  }
  return bytes;
}

void write_split(const std::filesystem::path& folder, const std::string& name, Index count,
                 Index classes, Random random) {
  if (count == 0) return;
  std::string images = idx_header({count, 8, 8});
  std::string labels = idx_header({count});
  for (Index sample = 0; sample < count; ++sample) {
    labels += static_cast<char>(sample % classes);
    for (Index pixel = 0; pixel < 64; ++pixel) {
      images += static_cast<char>(random.at(sample).at(pixel).below(200) +
                                  (pixel * classes / 64 == sample % classes ? 55 : 0));
    }
  }
  write_text(folder / (name + "-images-idx3-ubyte"), images);
  write_text(folder / (name + "-labels-idx1-ubyte"), labels);
}

}  // namespace

std::string small_data(const std::filesystem::path& folder, const SmallSet& set,
                       const std::string& pack_options) {
  std::filesystem::create_directories(folder / "idx");
  write_split(folder / "idx", "train", set.train, set.classes, Random(set.seed).at(0));
  write_split(folder / "idx", "t10k", set.val, set.classes, Random(set.seed).at(1));
  const std::string shards = folder / "shards";
  const Outcome packed = trainer(
      fmt::format("pack --from {} --out {} {}", (folder / "idx").string(), shards, pack_options));
  if (packed.code != 0) fail("cannot pack: {}", packed.err);
  return "--data " + shards;
}

}  // namespace lockstep::testing
