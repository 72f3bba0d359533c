// Work is a table of rows of pixels by panels of channels. It is cut into even pieces that fit the
// caches, and each thread gets a rectangle of its own.
#include "kernels/cpu/conv/tiling.h"

#include <cmath>

#include "kernels/cpu/team.h"

namespace lockstep::cpu {

Pieces::Pieces(Index items, Index most, Index unit) : total(items) {
  const Index units = std::max<Index>(ceil_div(items, unit), 1);
  size = ceil_div(units, ceil_div(units, std::max<Index>(most / unit, 1))) * unit;
}

std::vector<Index> multiples_of(Index step, Index count) {
  std::vector<Index> multiples(count);
  for (Index i = 0; i < count; ++i) multiples[i] = i * step;
  return multiples;
}

// Tries each way to share out the panels, and keeps the one whose busiest member does least.
Grid::Grid(Index rows, Index panels, double row_cost, double panel_cost) {
  double least = INFINITY;
  for (int across = 1; across <= std::min<Index>(Team::size(), panels); ++across) {
    const Index down = std::min<Index>(Team::size() / across, rows);
    const double cost = (ceil_div(rows, down) + panel_cost) * (ceil_div(panels, across) + row_cost);
    if (cost >= least) continue;
    least = cost;
    row_parts = static_cast<int>(down);
    panel_parts = across;
  }
}

PartialGradients::PartialGradients(Tensor gradient, int parts, WorkspaceLayout& layout)
    : gradient_(std::move(gradient)),
      parts_(parts),
      others_(layout.add((parts - 1) * gradient_.elements())) {}

float* PartialGradients::part(int index, std::byte* workspace) const {
  return index == 0 ? gradient_.data<float>()
                    : others_.in(workspace) + (index - 1) * gradient_.elements();
}

void PartialGradients::add_up(std::byte* workspace) const {
  if (parts_ == 1) return;
  share_out(gradient_.elements(), parts_, [&](Range share) {
    for (int other = 1; other < parts_; ++other) {
      copy_matrix({.rows = 1,
                   .columns = share.count,
                   .from = part(other, workspace) + share.first,
                   .to = part(0, workspace) + share.first,
                   .accumulate = true});
    }
  });
}

}  // namespace lockstep::cpu
