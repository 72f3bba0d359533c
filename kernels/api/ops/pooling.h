#pragma once

#include "kernels/api/ops/operand.h"
#include "kernels/api/ops/window.h"

// Padding takes no part in a maximum or an average. Every window holds at least one pixel.
namespace lockstep {

// The first of equal maxima wins, in the order of memory, and NaN wins over any number.
struct MaxPool {
  static constexpr auto kName = "max-pool";
  Window window;  // of 256 places at most
  In x;
  Out y;
  Out winners;  // optional; u8 like y: the maximum's place in the window, in that order
  auto operands() { return std::tie(x, y, winners); }
};

struct MaxPoolBackward {
  static constexpr auto kName = "max-pool-backward";
  Window window;
  In dy, winners;
  Sink dx;
  auto operands() { return std::tie(dy, winners, dx); }
};

struct AveragePool {
  static constexpr auto kName = "average-pool";
  Window window;
  In x;
  Out y;
  auto operands() { return std::tie(x, y); }
};

struct AveragePoolBackward {
  static constexpr auto kName = "average-pool-backward";
  Window window;
  In dy;
  Sink dx;
  auto operands() { return std::tie(dy, dx); }
};

}  // namespace lockstep
