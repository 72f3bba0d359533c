#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "kernels/base/error.h"
#include "kernels/base/named_tensor.h"

namespace lockstep::io {

struct CheckpointFile {
  std::map<std::string, std::string> metadata;
  // Such as "weights" and "momentum". Tensors keep their order. No name may hold a '/'.
  std::map<std::string, std::vector<NamedTensor>> groups;

  bool operator==(const CheckpointFile&) const = default;
};

// The file is cut short or its bits have changed: an older checkpoint may stand in for it.
class DamagedCheckpoint : public Error {
 public:
  explicit DamagedCheckpoint(const std::string& message) : Error(ExitCode::bad_input, message) {}
};

// Atomically and durably, from any thread. A failure, such as a full disk, leaves nothing behind.
void write_checkpoint(const std::filesystem::path& path, const CheckpointFile& contents);

// Throws DamagedCheckpoint; a plain Error for a missing file or one of a newer format.
CheckpointFile read_checkpoint(const std::filesystem::path& path);

// Whether the file starts as a checkpoint does, which tells it from other HDF5 files.
bool is_checkpoint(const std::filesystem::path& path);

}  // namespace lockstep::io
