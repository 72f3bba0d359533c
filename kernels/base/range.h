#pragma once

#include <algorithm>

#include "kernels/base/portable.h"

namespace lockstep {

struct Range {
  Index first = 0;
  Index count = 0;

  Index end() const { return first + count; }
  bool contains(Index index) const { return first <= index && index < end(); }
  bool overlaps(const Range& other) const { return first < other.end() && other.first < end(); }
  bool operator==(const Range&) const = default;
};

// Cuts `total` items into `parts` runs whose lengths differ by one at most, the longer ones first.
inline Range even_share(Index total, Index parts, Index part) {
  const Index shortest = total / parts;
  const Index longer = total % parts;
  return {part * shortest + std::min(part, longer), shortest + (part < longer ? 1 : 0)};
}

}  // namespace lockstep
