#pragma once

#include <map>

#include "io/formats/checkpoint_file.h"
#include "kernels/mpi/group.h"

namespace lockstep {

// Rank 0 reads for all, so that the file system serves one reader. Only of a classifier that is to
// be split does each rank read its own rows. Both calls are collective.
class CheckpointReader {
 public:
  CheckpointReader(const mpi::Group& ranks, bool splits_classifier)
      : ranks_(ranks), parts_(splits_classifier ? ranks.size() : 1) {}

  // Runs `work` on rank 0. A checkpoint that it reads counts as damaged if any rank finds it so.
  void on_root(const std::function<void(const io::ReadCheckpoint&)>& work);
  // Gives every rank rank 0's `file`, with its own rows where that came from `on_root`.
  void broadcast(io::CheckpointFile& file);

 private:
  const mpi::Group& ranks_;
  int parts_;
  std::map<std::string, std::vector<std::vector<float>>> own_rows_;  // by path
};

}  // namespace lockstep
