#pragma once

#include "io/files/file.h"
#include "io/shards/index.h"

namespace lockstep::io {

// Takes one shard's samples, and writes it. The images wait in a scratch file, not in memory, since
// HDF5 must know their total size before it can give them one plain place.
class ShardWriter {
 public:
  // `form` describes the split as it is stored. Only its first shard gets a long list of names.
  ShardWriter(const std::filesystem::path& path, const SplitInfo& form, bool is_first);

  // `source` is empty for every sample or for none.
  void add(std::span<const std::byte> stored, std::int32_t label, const std::string& source);
  Moments& moments() { return entry_.moments; }
  bool empty() const { return labels_.empty(); }

  ShardEntry finish();  // the file is then whole, and synced

 private:
  void spill();
  Index write_tables() const;

  std::filesystem::path path_;
  ShardEntry entry_;
  File spool_;
  Index spooled_bytes_ = 0;
  std::vector<std::byte> pending_;
  std::vector<std::int32_t> labels_;
  std::vector<std::uint32_t> checksums_;
  std::vector<Index> ends_;
  std::vector<std::string> sources_;
};

}  // namespace lockstep::io
