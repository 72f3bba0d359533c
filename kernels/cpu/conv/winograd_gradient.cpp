// The filters' gradient by Winograd's method. Tiles of x and of dy go to their points, where a
// matrix product sums over the tiles, and the sums come back as taps.
#include "kernels/cpu/conv/winograd_blocks.h"
#include "kernels/cpu/team.h"

namespace lockstep::cpu {
namespace {

constexpr Index kGradientBlockTiles = 64;

// Each block's sums go straight back to taps, so the points of all filters never exist.
class WinogradFilterGradient {
 public:
  WinogradFilterGradient(const Convolution& op, const TileRule& rule)
      : rule_(&rule),
        x_(Tiled::inputs(op, rule)),
        dy_(Tiled::outputs(op.y, rule)),
        slice_channels_(op.x.shape().channels()),
        channels_(panels_of(x_.channels())),
        pitch_(x_.pitch_for(channels_.size)),
        filters_(dy_.channels(), kPanelWidth, kLine),
        grid_(x_.tiles(), filters_.count(), 0.15, 16),
        multiplier_(multiplier_for_planes(op, filters_.total, channels_.total,
                                          std::min(x_.tiles(), kPackedDepth))),
        block_tiles_(
            Pieces(x_.tiles(),
                   tiles_in_room_of(multiplier_ ? kPackedDepth : kGradientBlockTiles, rule), 8)
                .size),
        lines_(multiples_of(1, kPanelWidth)),
        input_depths_(multiples_of(pitch_, block_tiles_)),
        tile_depths_(multiples_of(filters_.size, block_tiles_)),
        sum_rows_(multiples_of(pitch_, filters_.size)),
        inputs_(rule.points(), grid_.members() * channels_.count(), block_tiles_, pitch_, layout_,
                packed_size(multiplier_, channels_.size, block_tiles_)),
        output_gradients_(rule.points(), grid_.members(), block_tiles_, filters_.size, layout_,
                          packed_size(multiplier_, filters_.size, block_tiles_)),
        sums_(rule.tap_points(), grid_.members(), filters_.size, pitch_, layout_),
        gradients_(op.filter, grid_.row_parts, layout_) {}

  Index workspace_bytes() const { return layout_.bytes(); }

  void run(std::byte* workspace) const {
    Team::run(grid_.members(), [&](int member) {
      const Range share = grid_.rows_of(member, x_.tiles());
      for (Index first = share.first; first < share.end(); first += block_tiles_) {
        run_block({first, std::min(block_tiles_, share.end() - first)}, first > share.first, member,
                  workspace);
      }
    });
    gradients_.add_up(workspace);
  }

 private:
  Factor factor_of(Range channels, const std::vector<Index>& depths, Range tiles) const {
    return {nullptr, part_of(lines_, {0, channels.count}), part_of(depths, {0, tiles.count}),
            Factor::Runs::across_lines};
  }

  void run_block(Range tiles, bool accumulate, int member, std::byte* workspace) const {
    const Index panels = channels_.count();
    x_.need(tiles);
    dy_.need(tiles);
    for (Index panel = 0; panel < panels; ++panel) {
      x_.transform(*rule_, tiles, channels_[panel], inputs_.at(member * panels + panel, workspace));
      if (multiplier_ == nullptr) continue;
      inputs_.pack(member * panels + panel, workspace, multiplier_->pack_right,
                   factor_of(channels_[panel], input_depths_, tiles));
    }
    const Ahead next_x = x_.pixels_after(tiles);
    const Ahead next_dy = dy_.pixels_after(tiles);
    const Planes output_gradients = output_gradients_.factors_at(member, workspace);
    const Planes sums = sums_.at(member, workspace);
    float* gradient = gradients_.part(grid_.row_part(member), workspace);
    const Index filter_size = rule_->taps() * x_.channels();
    const Range groups = grid_.panels_of(member, filters_.count());
    for (Index group = groups.first; group < groups.end(); ++group) {
      const Range filters = filters_[group];
      transform_output_gradients(
          {rule_, dy_.now(), tiles, filters, output_gradients_.at(member, workspace)});
      if (multiplier_ != nullptr) {
        output_gradients_.pack(member, workspace, multiplier_->pack_left,
                               factor_of(filters, tile_depths_, tiles));
      }
      for (Index panel = 0; panel < panels; ++panel) {
        const Range columns = channels_[panel];
        const Index step = (group - groups.first) * panels + panel;
        multiply_planes(
            *rule_, Pass::backward_filter, multiplier_,
            {.rows = filters.count,
             .columns = columns.count,
             .depth = tiles.count,
             .a_rows = lines_.data(),
             .a_depths = tile_depths_.data(),
             .c_rows = sum_rows_.data(),
             .lines = filters_.size == kLine && pitch_ == kLine ? Lines::depths_of_a : Lines::no,
             .ahead = {next_x.part(step, groups.count * panels),
                       next_dy.part(step, groups.count * panels)}},
            output_gradients, inputs_.factors_at(member * panels + panel, workspace), sums);
        for_each_slice(columns, slice_channels_, [&](const SliceRun& run) {
          float* first = gradient + filters.first * filter_size +
                         run.slice * rule_->taps() * slice_channels_ + run.channels.first;
          restore_filter_gradients({rule_, first, filter_size, slice_channels_, filters.count,
                                    run.channels.count, sums.from(0, run.place), accumulate});
        });
      }
    }
  }

  const TileRule* rule_;

  Tiled x_, dy_;
  Index slice_channels_;
  Pieces channels_;  // stacked
  Index pitch_;
  Pieces filters_;
  Grid grid_;
  const Multiplier* multiplier_;
  Index block_tiles_;
  std::vector<Index> lines_, input_depths_, tile_depths_, sum_rows_;
  WorkspaceLayout layout_;
  PlaneSets inputs_, output_gradients_, sums_;
  PartialGradients gradients_;
};

}  // namespace

Task plan_winograd_gradient(const Convolution& op, const TileRule& rule) {
  return task_of(WinogradFilterGradient(op, rule));
}

}  // namespace lockstep::cpu
