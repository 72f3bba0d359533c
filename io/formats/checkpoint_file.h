#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "kernels/base/error.h"
#include "kernels/base/named_tensor.h"

namespace lockstep::io {

constexpr auto kWeightsGroup = "weights";

struct CheckpointFile {
  std::map<std::string, std::string> metadata;
  // Such as "weights" and "first_slot"; a group's name has no '/'. Tensors keep their order.
  std::map<std::string, std::vector<NamedTensor>> groups;
  // Names of tensors with a row for each class, which can be written and read in parts.
  std::set<std::string> by_class;

  bool operator==(const CheckpointFile&) const = default;
};

// The file is cut short or its bits have changed: an older checkpoint may stand in for it.
class DamagedCheckpoint : public Error {
 public:
  explicit DamagedCheckpoint(const std::string& message) : Error(ExitCode::bad_input, message) {}
};

// Hands `take` the rest of a tensor of which the caller has only the first rows, piece by piece.
using OtherRows = std::function<void(const std::string& group, const std::string& name,
                                     const std::function<void(std::span<const std::byte>)>& take)>;

// Atomically and durably, from any thread. A failure, such as a full disk, leaves nothing behind.
void write_checkpoint(const std::filesystem::path& path, const CheckpointFile& contents,
                      const OtherRows& other_rows = {});

// These throw DamagedCheckpoint; a plain Error for a missing file or one of a newer format.
CheckpointFile read_checkpoint(const std::filesystem::path& path);
CheckpointFile read_without_tensors(const std::filesystem::path& path);
// Of the tensors `by_class`, only the first `even_share` of `parts`.
CheckpointFile read_first_part(const std::filesystem::path& path, Index parts);
// The same for another part, with nothing else: values in the order of groups and tensors.
std::vector<std::vector<float>> read_class_rows(const std::filesystem::path& path, Index classes,
                                                Index parts, Index part);

using ReadCheckpoint = std::function<CheckpointFile(const std::filesystem::path&)>;

// Whether the file starts as a checkpoint does, which tells it from other HDF5 files.
bool is_checkpoint(const std::filesystem::path& path);

}  // namespace lockstep::io
