#pragma once

#include <array>

#include "kernels/api/ops/operand.h"

// Ops that only move the values of tensors with four axes.
namespace lockstep {

// Place i of the target takes place (first + i * step) / spread of the source.
struct Picks {
  int first = 0;
  int step = 1;
  int spread = 1;

  // -1 where that is no whole number, or lies outside the source.
  LOCKSTEP_SHARED Index source_of(Index place, Index sources) const {
    const Index scaled = first + place * step;
    return scaled < 0 || scaled % spread != 0 || scaled / spread >= sources ? -1 : scaled / spread;
  }
};

// Pads, crops, spreads out or thins out rows and columns. Pixels without a source become zero.
struct PickPixels {
  static constexpr auto kName = "pick-pixels";
  Picks rows, columns;
  In source;
  Out target;
  auto operands() { return std::tie(source, target); }
};

// Axis i of each sample of the target is axis order[i] of the source's sample.
struct Permute {
  static constexpr auto kName = "permute";
  std::array<int, 3> order{0, 1, 2};
  In source;
  Out target;
  auto operands() { return std::tie(source, target); }
};

}  // namespace lockstep
