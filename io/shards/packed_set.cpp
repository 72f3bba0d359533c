#include "io/shards/packed_set.h"

#include <algorithm>
#include <atomic>
#include <deque>
#include <mutex>
#include <set>

#include "io/files/file.h"
#include "io/files/hash.h"
#include "io/hdf5/reader.h"
#include "io/limits.h"
#include "io/sources/parts.h"
#include "io/sources/split_names.h"
#include "io/text.h"
#include "kernels/base/error.h"

namespace lockstep::io {
namespace fs = std::filesystem;
namespace {

// A set this small is opened whole at once, so that damage shows before training starts.
constexpr std::size_t kFewShards = 32;

// HDF5 is asked once for a shard's tables and for where its images lie; they are then read without
// it, and so without its lock.
class Shard {
 public:
  Shard(const fs::path& folder, ShardEntry entry)
      : path_(folder / entry.file), entry_(std::move(entry)), file_(path_) {}

  const fs::path& path() const { return path_; }
  std::int32_t label(Index row) { return loaded().labels_[row]; }

  void read_pixels(Index row, std::span<std::byte> pixels) {
    file_.read_at(loaded().offset_ + row * std::ssize(pixels), pixels);
    verify(row, pixels);
  }

  void read_encoded(Index row, std::vector<std::byte>& bytes) {
    const Index begin = row == 0 ? 0 : loaded().ends_[row - 1];
    bytes.resize(loaded().ends_[row] - begin);
    file_.read_at(offset_ + begin, bytes);
    verify(row, bytes);
  }

  std::string source(Index row) {
    if (!loaded().sources_ || sources_->offset < 0) return source_of_row(path_, row);
    std::string name(sources_->element_bytes, '\0');
    file_.read_at(sources_->offset + row * std::ssize(name),
                  std::as_writable_bytes(std::span(name)));
    return name.substr(0, name.find('\0'));
  }

  Shard& loaded() {
    if (is_loaded_) return *this;
    const std::lock_guard lock(mutex_);
    if (!is_loaded_) load();
    is_loaded_ = true;
    return *this;
  }

 private:
  [[noreturn]] void reject_as_changed(const std::string& place, const std::string& how) const {
    reject(
        "{}: {}, so the shard is damaged or was changed after packing; copy or pack it again "
        "(to keep a change, remove {} and the shard's attribute '{}')",
        place, how, kIndexName, kEntryAttribute);
  }

  void verify(Index row, std::span<const std::byte> stored) const {
    if (sample_checksum(stored, labels_[row]) == checksums_[row]) return;
    reject_as_changed(place_of_row(path_, row), "the checksum is wrong");
  }

  template <class Value>
  std::vector<Value> table(const h5::Reader& reader, const char* name, h5::Number number) const {
    const h5::Dataset dataset = reader.get(name);
    if (dataset.extents != std::vector{entry_.info.size}) {
      reject_as_changed(
          path_, fmt::format("it has {} for {} samples", dataset.description(), entry_.info.size));
    }
    std::vector<Value> values(entry_.info.size);
    reader.read(dataset, {0, entry_.info.size}, number, values.data());
    return values;
  }

  void load() {
    const SplitInfo& info = entry_.info;
    const h5::Reader reader(path_);
    labels_ = table<std::int32_t>(reader, "labels", h5::Number::i32);
    for (Index row = 0; row < info.size; ++row) {
      if (labels_[row] >= 0 && labels_[row] < info.classes) continue;
      reject_as_changed(
          place_of_row(path_, row),
          fmt::format("the label {} is out of range for {} classes", labels_[row], info.classes));
    }
    checksums_ = table<std::uint32_t>(reader, "checksums", h5::Number::u32);
    std::uint64_t checksum = 0;
    for (const std::uint32_t next : checksums_) checksum = folded(checksum, next, 1);
    if (checksum != entry_.checksum) reject_as_changed(path_, "its checksum is wrong");

    std::vector<Index> extents{info.size, info.height, info.width, info.channels};
    if (info.encoded) {
      ends_ = table<Index>(reader, "ends", h5::Number::i64);
      extents = {ends_.back()};
    }
    const h5::Dataset images = reader.get(info.encoded ? "encoded" : "images");
    if (images.offset < 0 || images.extents != extents || !std::ranges::is_sorted(ends_) ||
        (info.encoded && ends_[0] < 0)) {
      reject_as_changed(path_, images.description() + " is not as it was stored");
    }
    offset_ = images.offset;
    sources_ = reader.find("sources");
  }

  fs::path path_;
  ShardEntry entry_;
  PooledFile file_;
  std::mutex mutex_;
  std::atomic<bool> is_loaded_ = false;
  Index offset_ = 0;
  std::vector<std::int32_t> labels_;
  std::vector<std::uint32_t> checksums_;
  std::vector<Index> ends_;
  std::optional<h5::Dataset> sources_;
};

class PackedSplit final : public Split {
 public:
  PackedSplit(const SplitInfo& info, const fs::path& folder, const PackIndex& index) : Split(info) {
    for (const ShardEntry& entry : index.shards) {
      if (entry.info.name != info.name) continue;
      Shard& shard = shards_.emplace_back(folder, entry);
      if (index.shards.size() <= kFewShards) shard.loaded();
      runs_.add(entry.info.size);
      checksum_ = folded(checksum_, entry.checksum, entry.info.size);
    }
  }

  std::int32_t label(Index sample) const override {
    const auto [shard, row] = runs_.locate(sample);
    return shards_[shard].label(row);
  }

  std::string source(Index sample) const override {
    const auto [shard, row] = runs_.locate(sample);
    return shards_[shard].source(row);
  }

  std::string place(Index sample) const override {
    const auto [shard, row] = runs_.locate(sample);
    return place_of_row(shards_[shard].path(), row);
  }

  // Checkpoints keep it, so the wording that it covers is part of their format.
  std::uint64_t fingerprint() const override {
    std::string form = info().shape_text();
    constexpr std::string_view kFiles = "image files";
    if (const std::size_t at = form.find(kFiles); at != std::string::npos)
      form.replace(at, kFiles.size(), "JPEG or PNG");
    return hash_of(form, checksum_);
  }
  bool fingerprint_covers_all() const override { return true; }

  void read_pixels(Index sample, std::span<std::byte> pixels) const override {
    const auto [shard, row] = runs_.locate(sample);
    shards_[shard].read_pixels(row, pixels);
  }

  void read_encoded(Index sample, std::vector<std::byte>& file) const override {
    const auto [shard, row] = runs_.locate(sample);
    shards_[shard].read_encoded(row, file);
  }

 private:
  mutable std::deque<Shard> shards_;
  RunFinder runs_;
  std::uint64_t checksum_ = 0;
};

DataSet set_of(const fs::path& folder, const PackIndex& index) {
  DataSet data{.description = "packed shards"};
  for (const SplitInfo& info : splits_of(index)) {
    data.splits.push_back(std::make_shared<PackedSplit>(info, folder, index));
  }
  return data;
}

std::vector<std::string> names_kept_beside(const fs::path& shard, const ShardEntry& entry) {
  const fs::path index = shard.parent_path() / kIndexName;
  const fs::path first = shard.parent_path() / shard_name(entry.info.name, 0);
  std::vector<std::string> names;
  if (fs::exists(index))
    names = index_from_json(read_whole_file(index, kMaxTextBytes), index).class_names;
  if (hash_of_names(names) != entry.names_hash && fs::exists(first))
    names = h5::Reader(first).attribute_texts("/", "class_names").value_or(names);
  if (hash_of_names(names) == entry.names_hash) return names;
  reject("{} leaves its class names to {} or {}; put one of them beside it", shard.string(),
         kIndexName, first.filename().string());
}

}  // namespace

std::vector<SplitInfo> splits_of(const PackIndex& index) {
  std::vector<SplitInfo> splits;
  for (const ShardEntry& first : index.shards) {
    if (std::ranges::count(splits, first.info.name, &SplitInfo::name) > 0) continue;
    SplitInfo& info = splits.emplace_back(first.info);
    Moments moments;
    for (const ShardEntry& entry : index.shards) {
      if (entry.info.name != info.name) continue;
      if (entry.info.shape_text() != info.shape_text()) {
        reject("{} holds images of {}, but {} of {}; the shards of a split must agree", entry.file,
               entry.info.shape_text(), first.file, info.shape_text());
      }
      info.classes = std::max(info.classes, entry.info.classes);
      moments.add(entry.moments);
    }
    info.size = moments.images;
    info.checksummed = true;
    info.class_names = index.class_names;
    info.mean = moments.mean();
    info.deviation = moments.deviation();
  }
  return splits;
}

std::optional<DataSet> open_indexed(const fs::path& folder, const Paths& files) {
  const fs::path path = folder / kIndexName;
  if (!fs::exists(path)) {
    if (!fs::exists(folder / kStagingName)) return std::nullopt;
    reject(
        "{} is incomplete: `trainer pack` is still writing it, or was stopped; let it finish, or "
        "run it again",
        folder.string());
  }
  const std::string text = read_whole_file(path, kMaxTextBytes);
  const bool is_ours = text.find("\"format_version\"") != std::string::npos &&
                       text.find("\"shards\"") != std::string::npos;
  if (!is_ours) return std::nullopt;
  const PackIndex index = index_from_json(text, path);
  std::set<std::string> unlisted;
  for (const fs::path& file : files) unlisted.insert(file.filename());
  for (const ShardEntry& entry : index.shards) {
    if (unlisted.erase(entry.file) > 0) continue;
    reject(
        "{} is missing; copy or pack the set again, or remove {} to use the shards that are left",
        (folder / entry.file).string(), kIndexName);
  }
  // The user has added shards. (Other files may be what was packed.)
  if (std::ranges::any_of(unlisted, has_shard_name)) return std::nullopt;
  DataSet data = set_of(folder, index);
  for (const std::string& name : unlisted) {
    add_note(data, fmt::format("{} is left out, as it is no shard of this set", name));
  }
  return data;
}

std::optional<DataSet> open_packed(const Paths& files) {
  Paths ordered = files;
  std::ranges::sort(ordered, in_natural_order);
  PackIndex index;
  for (const fs::path& path : ordered) {
    const h5::Reader reader(path);
    const auto text = reader.attribute_texts("/", kEntryAttribute);
    if (!text || text->size() != 1) return std::nullopt;
    PackIndex own = index_from_json(text->front(), path);
    own.class_names = reader.attribute_texts("/", "class_names").value_or(own.class_names);
    if (own.shards.size() == 1 && own.class_names.empty() && own.shards[0].names_hash != 0) {
      const bool are_known = hash_of_names(index.class_names) == own.shards[0].names_hash;
      own.class_names = are_known ? index.class_names : names_kept_beside(path, own.shards[0]);
    }
    if (index.shards.empty()) index.class_names = own.class_names;
    if (own.shards.size() != 1 || own.class_names != index.class_names ||
        (!own.class_names.empty() && std::ssize(own.class_names) != own.shards[0].info.classes)) {
      return std::nullopt;  // the reader of plain HDF5 matches classes by name
    }
    ShardEntry& entry = index.shards.emplace_back(std::move(own.shards[0]));
    entry.file = path.filename();
    // The file's name decides, so that a user can move a shard to another split.
    const std::string split = split_named_in(path.stem().string());
    if (!split.empty()) entry.info.name = split;
  }
  return set_of(files[0].parent_path(), index);
}

}  // namespace lockstep::io
