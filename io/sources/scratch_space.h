#pragma once

#include <memory>

#include "io/files/file.h"

namespace lockstep::io {

// A place in TMPDIR for data that cannot be read in shuffled order as it is stored. All places
// share one nameless file, which goes away with the last of them.
class ScratchSpace {
 public:
  explicit ScratchSpace(Index bytes);

  // Whether that much more would leave room for the other ranks of a node to do the same.
  static bool can_spare(Index bytes);

  void write_at(Index offset, std::span<const std::byte> bytes) const;
  void read_at(Index offset, std::span<std::byte> bytes) const;

 private:
  struct Shared;
  static std::shared_ptr<Shared> shared();

  std::shared_ptr<Shared> shared_;
  Index start_;
};

}  // namespace lockstep::io
