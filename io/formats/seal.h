#pragma once

#include <filesystem>
#include <vector>

#include "io/files/file.h"
#include "kernels/base/range.h"

// HDF5 leaves a file's first 512 bytes to its user, and ignores what follows its own end. With the
// checksums there, damage is found before the library, which trusts what it reads, sees the file.
namespace lockstep::io {

constexpr Index kSealBytes = 512;
constexpr Index kCheckpointVersion = 2;

// `by_class` are the bytes of the tensors of which a rank may want only some rows.
void seal_checkpoint(const File& file, const std::vector<Range>& by_class);
bool starts_as_checkpoint(const File& file);

// Each piece of the file has a checksum of its own. Damage throws DamagedCheckpoint.
class SealedFile {
 public:
  // Checks only the seal and the table of checksums.
  explicit SealedFile(const std::filesystem::path& path);

  const std::vector<Range>& by_class() const { return by_class_; }
  void check_all_but_classes() const;
  // Checks the pieces that hold these bytes.
  void read(Index offset, std::span<std::byte> bytes) const;

 private:
  [[noreturn]] void damaged(const std::string& how) const;
  Range read_piece(Index number, std::vector<std::byte>& piece) const;

  std::filesystem::path path_;
  File file_;
  Index body_bytes_ = 0;
  std::vector<std::uint64_t> checksums_;
  std::vector<Range> by_class_;
};

}  // namespace lockstep::io
