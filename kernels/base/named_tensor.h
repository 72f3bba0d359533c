#pragma once

#include <string>
#include <vector>

#include "kernels/base/shape.h"

namespace lockstep {

// A tensor on the host, under PyTorch's name and in PyTorch's layout: what files hold.
struct NamedTensor {
  std::string name;
  Shape shape;
  std::vector<float> values;

  // If not, the ranks share it: each has the `even_share` of its rows.
  bool is_whole() const { return std::ssize(values) == shape.elements(); }
  bool operator==(const NamedTensor&) const = default;
};

}  // namespace lockstep
