#pragma once

#include "io/shards/index.h"
#include "io/sources/sources.h"

namespace lockstep::io {

// The set in `folder`, whose HDF5 files are `files`, if it has an index that lists them all.
// Refuses a set that is half-written or lacks a shard.
std::optional<DataSet> open_indexed(const std::filesystem::path& folder, const Paths& files);

// The shards as a set, if `pack` wrote them all.
std::optional<DataSet> open_packed(const Paths& files);

// Each split as a whole, with its statistics.
std::vector<SplitInfo> splits_of(const PackIndex& index);

}  // namespace lockstep::io
