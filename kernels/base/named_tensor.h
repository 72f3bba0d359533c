#pragma once

#include <string>
#include <vector>

#include "kernels/base/shape.h"

namespace lockstep {

// A whole tensor on the host, under PyTorch's name and in PyTorch's layout: what files hold.
struct NamedTensor {
  std::string name;
  Shape shape;
  std::vector<float> values;

  bool operator==(const NamedTensor&) const = default;
};

}  // namespace lockstep
