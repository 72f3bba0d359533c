#pragma once

#include <span>
#include <vector>

#include "kernels/base/range.h"
#include "kernels/cpu/conv/matrix.h"
#include "kernels/cpu/task.h"

// How convolutions cut their work, for the caches and for the threads.
namespace lockstep::cpu {

// [0, total) in pieces of one size, which is a multiple of `unit`; only the last may be shorter.
struct Pieces {
  Index total = 0, size = 1;

  // As few as keep the size within `most`, or at one unit, and as even as may be.
  Pieces(Index items, Index most, Index unit = 1);

  Index count() const { return ceil_div(total, size); }
  Range operator[](Index piece) const {
    return {piece * size, std::min(size, total - piece * size)};
  }
  Index items_in(Range pieces) const {
    return std::min(pieces.end() * size, total) - pieces.first * size;
  }
};

inline Pieces panels_of(Index channels) { return {channels, kPanelWidth, kLine}; }

// Rows this far apart fall into different cache sets.
inline Index odd_lines(Index floats) { return (ceil_div(floats, kLine) | 1) * kLine; }

// 0, step, 2 * step and so on.
std::vector<Index> multiples_of(Index step, Index count);

inline std::span<const Index> part_of(std::span<const Index> table, Range part) {
  return table.subspan(part.first, part.count);
}

// Gives each member of the team a share of the rows and a share of the panels. Members that share
// rows each prepare them, and likewise for panels, so that none waits for another's packing.
struct Grid {
  int row_parts = 1, panel_parts = 1;

  // The costs are those of preparing one row and one panel, relative to multiplying the two.
  Grid(Index rows, Index panels, double row_cost, double panel_cost);

  int members() const { return row_parts * panel_parts; }
  int row_part(int member) const { return member / panel_parts; }
  Range rows_of(int member, Index rows) const {
    return even_share(rows, row_parts, row_part(member));
  }
  Range panels_of(int member, Index panels) const {
    return even_share(panels, panel_parts, member % panel_parts);
  }
};

// A filter gradient that several threads each sum a part of. The first writes the real one.
class PartialGradients {
 public:
  PartialGradients(Tensor gradient, int parts, WorkspaceLayout& layout);

  float* part(int index, std::byte* workspace) const;
  void add_up(std::byte* workspace) const;

 private:
  Tensor gradient_;
  int parts_;
  Slot<float> others_;
};

}  // namespace lockstep::cpu
