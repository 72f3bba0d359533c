#pragma once

#include "kernels/base/portable.h"

namespace lockstep {

// How a convolution or a pool slides along one axis.
struct Slide {
  int size = 1;  // in taps
  int stride = 1;
  int pad_before = 0;
  int pad_after = 0;
  int dilation = 1;  // from one tap to the next; always 1 in a pool

  // From the first tap to the last.
  LOCKSTEP_SHARED int extent() const { return (size - 1) * dilation + 1; }
  // Zero where the window does not fit.
  LOCKSTEP_SHARED Index outputs(Index inputs) const {
    const Index room = inputs + pad_before + pad_after - extent();
    return room < 0 ? 0 : room / stride + 1;
  }
  bool operator==(const Slide&) const = default;
};

struct Window {
  Slide rows;
  Slide columns;

  bool is_dilated() const { return rows.dilation > 1 || columns.dilation > 1; }
  bool operator==(const Window&) const = default;
};

}  // namespace lockstep
