#pragma once

#include <filesystem>
#include <string>

#include "kernels/base/portable.h"

namespace lockstep::testing {

struct SmallSet {
  Index train = 96;
  Index val = 31;
  Index classes = 4;
  int seed = 0;
};

// Writes IDX files of noisy 8x8 images whose brightest rows tell the class, and packs them into
// `folder`/shards. Returns the option "--data PATH".
std::string small_data(const std::filesystem::path& folder, const SmallSet& set = {},
                       const std::string& pack_options = "");

}  // namespace lockstep::testing
