#pragma once

#include <algorithm>
#include <span>

#include "kernels/cpu/conv/matrix.h"

// Some processors multiply matrices faster than by plain multiply-adds, once both factors have been
// packed for it. A Multiplier is one such way. Its routines run on the calling thread.
namespace lockstep::cpu {

// The rows of the left factor, or the columns of the right one, are its lines.
struct Factor {
  // Which table counts up by one from each multiple of kLine to the next.
  enum class Runs { along_depths, across_lines };

  const float* start = nullptr;  // a value lies at start[lines[i] + depths[d]]
  std::span<const Index> lines, depths;
  Runs runs = Runs::along_depths;
  bool holds_weights = false;
};

// From one entry of a Factor's table to a later one, or to the last: what packing fetches ahead.
inline Index distance_on(std::span<const Index> table, Index from, Index steps) {
  const Index last = std::ssize(table) - 1;
  return table[std::min(from + steps, last)] - table[std::min(from, last)];
}

struct Multiplier {
  using Pack = void(const Factor& factor, float* packed);

  // In floats. A packed factor may be cut at multiples of kPanelWidth lines.
  Index (*packed_size)(Index lines, Index depth);
  Pack* pack_left;
  Pack* pack_right;
  // `a` and `b` are packed, and have no tables and no repeats. `a` should fit the second-level
  // cache, and there may be any number of columns. `scale` is null, or a factor for each of them.
  void (*multiply)(const Product& product, const float* scale);

  bool rounds_factors;
  bool suits_planes = false;  // of Winograd's convolution
  Index tile_rows, tile_columns;
  Index slab_depth;  // the most that keeps a strip of `b` in the first-level cache
  // In plain multiply-adds: one product, packing one value, and storing one sum.
  double product_cost, packing_cost, storing_cost;

  // The time for a product as a share of the plain kernel's, or 1 where it would gain nothing.
  // `rows` counts all that meet one packing of the right factor, and `columns` likewise.
  double cost(double rows, Index columns, Index depth) const {
    const double share = product_cost * round_up(columns, tile_columns) / columns +
                         packing_cost * (1 / rows + 1.0 / columns) +
                         storing_cost / std::min(depth, slab_depth);
    return std::min(share, 1.0);
  }
};

// Tries it on a small product, which takes about a millisecond.
bool multiplies_rightly(const Multiplier& multiplier);

// For the instruction set in use; null if it has none.
const Multiplier* paired_multiplier();
// Without `native`, Highway's vectors stand in for the instructions.
const Multiplier* bf16_vector_multiplier(bool native);
const Multiplier* bf16_tile_multiplier(bool native);

}  // namespace lockstep::cpu
