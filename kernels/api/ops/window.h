#pragma once

#include "kernels/base/portable.h"

namespace lockstep {

// How a convolution or a pool slides along one axis.
struct Slide {
  int size = 1;
  int stride = 1;
  int pad_before = 0;
  int pad_after = 0;

  // Zero where the window does not fit.
  LOCKSTEP_SHARED Index outputs(Index inputs) const {
    const Index room = inputs + pad_before + pad_after - size;
    return room < 0 ? 0 : room / stride + 1;
  }
  bool operator==(const Slide&) const = default;
};

struct Window {
  Slide rows;
  Slide columns;

  bool operator==(const Window&) const = default;
};

}  // namespace lockstep
