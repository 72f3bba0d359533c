#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "io/samples/data_set.h"

namespace lockstep::io {

// The processes that pack together. The default is one on its own.
struct Team {
  int rank = 0;
  int size = 1;
  // Every rank's bytes, in the order of the ranks, on every rank.
  std::function<std::vector<std::string>(const std::string&)> all_gather =
      [](const std::string& mine) { return std::vector{mine}; };
};

struct PackOptions {
  std::filesystem::path from;
  std::filesystem::path out;
  std::filesystem::path val;  // --val: becomes the `val` split
  DataOptions data;
  std::string split;        // --split: packs only this one
  Index shard_samples = 0;  // --shard-samples; 0 chooses by the size of the samples
  Index resize = 0;         // --resize: shrinks images whose shorter side is longer than this
  bool skip_bad = false;    // --skip-bad: leaves out images that cannot be decoded
  // Called often, with this rank's samples so far and in all.
  std::function<void(Index done, Index total)> progress;
};

// The same on every rank.
struct PackReport {
  std::string description;         // of the source
  std::vector<std::string> notes;  // what was detected, and which images were skipped
  std::vector<SplitInfo> splits;
  Index shards = 0;
  bool already_packed = false;  // `out` held this very set, so nothing was written
};

// Every rank of the team calls it. The shards do not depend on the number of ranks.
PackReport pack(const PackOptions& options, const Team& team = {});

}  // namespace lockstep::io
