#include "io/shards/shard_writer.h"

#include <algorithm>

#include "io/hdf5/writer.h"

namespace lockstep::io {
namespace {

constexpr Index kPieceBytes = Index{1} << 20;
constexpr std::size_t kFewNameBytes = 1024;

}  // namespace

ShardWriter::ShardWriter(const std::filesystem::path& path, const SplitInfo& form, bool is_first)
    : path_(path),
      entry_{.file = path.filename(), .info = form},
      spool_(File::scratch(path.parent_path())) {
  std::size_t name_bytes = 0;
  for (const std::string& name : form.class_names) name_bytes += name.size() + 1;
  if (is_first || name_bytes <= kFewNameBytes) return;
  entry_.names_hash = hash_of_names(form.class_names);
  entry_.info.class_names = {};
}

void ShardWriter::add(std::span<const std::byte> stored, std::int32_t label,
                      const std::string& source) {
  pending_.insert(pending_.end(), stored.begin(), stored.end());
  labels_.push_back(label);
  checksums_.push_back(sample_checksum(stored, label));
  entry_.checksum = folded(entry_.checksum, checksums_.back(), 1);
  if (entry_.info.encoded) ends_.push_back(spooled_bytes_ + std::ssize(pending_));
  if (!source.empty()) sources_.push_back(source);
  if (std::ssize(pending_) >= kPieceBytes) spill();
}

void ShardWriter::spill() {
  spool_.write_at(spooled_bytes_, pending_);
  spooled_bytes_ += std::ssize(pending_);
  pending_.clear();
}

// Returns the offset that the images belong at.
Index ShardWriter::write_tables() const {
  const SplitInfo& info = entry_.info;
  Index longest_source = 0;
  for (const std::string& source : sources_)
    longest_source = std::max(longest_source, std::ssize(source));
  h5::Writer::Room room{info.size * (16 + longest_source) + 96 * info.channels, spooled_bytes_};
  for (const std::string& name : info.class_names) room.written += 2 * (32 + std::ssize(name));
  h5::Writer writer(path_, room);
  writer.attribute("/", "format_version", kShardFormat);
  writer.attribute("/", kEntryAttribute, to_json({.shards = {entry_}}));
  if (!info.class_names.empty()) writer.attribute("/", "class_names", info.class_names);
  writer.dataset("labels", {info.size}, h5::Number::i32, labels_.data());
  writer.dataset("checksums", {info.size}, h5::Number::u32, checksums_.data());
  if (!sources_.empty()) writer.dataset("sources", sources_);
  if (info.encoded) writer.dataset("ends", {info.size}, h5::Number::i64, ends_.data());
  const Index offset =
      info.encoded
          ? writer.reserve("encoded", {spooled_bytes_}, h5::Number::u8)
          : writer.reserve("images", {info.size, info.height, info.width, info.channels},
                           info.pixel_type == DType::u8 ? h5::Number::u8 : h5::Number::f32);
  writer.close();
  return offset;
}

ShardEntry ShardWriter::finish() {
  spill();
  entry_.info.size = std::ssize(labels_);
  const Index offset = write_tables();
  const File file = File::for_writing(path_);
  file.write_at(offset, spool_);
  file.sync();
  entry_.info.class_names = {};
  return entry_;
}

}  // namespace lockstep::io
