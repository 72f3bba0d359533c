// Winograd's convolution turns each tile of the images, and each filter, into values at a few
// points. At every point the convolution is then a matrix product over the channels, and the
// products together give the tile's outputs with fewer multiplications than its windows would take.
// The sweep does this for a block of tiles at a time, so that the points never leave the cache.
#include "kernels/cpu/conv/winograd_sweep.h"

#include "kernels/cpu/conv/frozen.h"
#include "kernels/cpu/team.h"

namespace lockstep::cpu {

FilterSets::FilterSets(const Convolution& op, const Multiplier* packed_for, Index most_in_slab,
                       Index most_in_panel)
    : panels((op.pass == Pass::forward ? op.y : op.x).shape().channels(), most_in_panel, kLine),
      slabs(op.window.slices.size * (op.pass == Pass::forward ? op.x : op.y).shape().channels(),
            most_in_slab, kLine),
      slices(op.window.slices.size),
      multiplier(packed_for),
      lines(multiples_of(1, panels.size)),
      depths(multiples_of(panels.size, slabs.size)) {}

void FilterSets::transform(const TileRule& rule, const float* filters, Index set, float* scratch,
                           const Planes& planes) const {
  const Range columns = columns_of(set);
  const Range rows = rows_of(set);
  const Index channels = slabs.total / slices;
  const Index taps = rule.taps();
  const Index width = panels.size;
  for_each_slice(rows, channels, [&](const SliceRun& run) {
    const float* first =
        filters + (columns.first * slices + run.slice) * taps * channels + run.channels.first;
    for (Index tap = 0; tap < taps; ++tap) {
      transpose_matrix({columns.count, run.channels.count, first + tap * channels,
                        slices * taps * channels, scratch + (run.place * taps + tap) * width,
                        taps * width});
    }
  });
  transform_filters({&rule, scratch, taps * width, width, rows.count, columns.count, planes});
}

const Multiplier* multiplier_for_sweep(const Convolution& op, double tiles) {
  const FilterSets sets(op, nullptr, kPackedDepth);
  return multiplier_for_planes(op, tiles, sets.panels.total, sets.slabs.size);
}

WinogradSweep::WinogradSweep(const Convolution& op, const TileRule& rule, const FilterSets& sets,
                             const Grid& grid, Index block_tiles, WorkspaceLayout& layout)
    : op_(op),
      rule_(&rule),
      source_(Tiled::inputs(op, rule)),
      target_(Tiled::outputs(op.pass == Pass::forward ? op.y : op.x, rule)),
      sets_(sets),
      grid_(grid),
      block_tiles_(block_tiles),
      source_rows_(multiples_of(source_.pitch_for(sets.slabs.size), block_tiles)),
      target_rows_(multiples_of(sets.panels.size, block_tiles)),
      depths_(multiples_of(1, sets.slabs.size)),
      inputs_(rule.points(), grid.members() * sets.slabs.count(), block_tiles,
              source_.pitch_for(sets.slabs.size), layout,
              packed_size(sets.multiplier, block_tiles, sets.slabs.size)),
      outputs_(rule.points(), grid.members(), block_tiles, sets.panels.size, layout) {}

void WinogradSweep::run(std::byte* workspace, const Supply& supply) const {
  Team::run(grid_.members(), [&](int member) {
    const Range share = grid_.rows_of(member, source_.tiles());
    for (Index first = share.first; first < share.end(); first += block_tiles_) {
      run_block({first, std::min(block_tiles_, share.end() - first)}, member, workspace, supply);
    }
  });
}

void WinogradSweep::run_block(Range tiles, int member, std::byte* workspace,
                              const Supply& supply) const {
  const Index slabs = sets_.slabs.count();
  source_.need(tiles);
  for (Index slab = 0; slab < slabs; ++slab) {
    source_.transform(*rule_, tiles, sets_.slabs[slab],
                      inputs_.at(member * slabs + slab, workspace));
    if (sets_.multiplier == nullptr) continue;
    inputs_.pack(member * slabs + slab, workspace, sets_.multiplier->pack_left,
                 {.lines = part_of(source_rows_, {0, tiles.count}),
                  .depths = part_of(depths_, {0, sets_.slabs[slab].count})});
  }
  const Ahead next_pixels = source_.pixels_after(tiles);
  const Ahead targets = target_.pixels_of(tiles);
  const Planes outputs = outputs_.at(member, workspace);
  const Range panels = grid_.panels_of(member, sets_.panels.count());
  const Index steps = panels.count * slabs;
  const bool is_one_line =
      source_.pitch_for(sets_.slabs.size) == kLine && sets_.panels.size == kLine;
  const Ending ending = ending_of(op_, 0);
  for (Index panel = panels.first; panel < panels.end(); ++panel) {
    for (Index slab = 0; slab < slabs; ++slab) {
      const Index number = (panel - panels.first) * slabs + slab;
      Step step{member,
                panel * slabs + slab,
                inputs_.factors_at(member * slabs + slab, workspace),
                {next_pixels.part(number, steps), targets.part(number, steps)}};
      const Planes filters = supply(step);
      multiply_planes(*rule_, op_.pass, sets_.multiplier,
                      {.rows = tiles.count,
                       .columns = sets_.panels[panel].count,
                       .depth = sets_.slabs[slab].count,
                       .a_rows = source_rows_.data(),
                       .a_depths = depths_.data(),
                       .c_rows = target_rows_.data(),
                       .accumulate = slab > 0,
                       .lines = is_one_line ? Lines::rows_of_a : Lines::no,
                       .ahead = step.ahead},
                      step.inputs, filters, outputs);
    }
    restore_outputs(
        {rule_, target_.now(), tiles, sets_.panels[panel], outputs, op_.accumulate, ending});
  }
  target_.note_finished(tiles, sets_.panels.items_in(panels));
}

}  // namespace lockstep::cpu
