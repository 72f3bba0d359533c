#include "kernels/cpu/conv/winograd_blocks.h"
#include "kernels/cpu/team.h"

namespace lockstep::cpu {
namespace {

// Tuned with a second-level cache of 1 MiB. A slab is a run of source channels.
constexpr Index kMostTilesInOneBlock = 144;
constexpr Index kKeptSlab = 256;
constexpr Index kPassingSlab = 32;
constexpr Index kBlockTiles = 24;

// The forward pass, or the backward pass as a convolution of dy with the filters turned round.
class Correlation {
 public:
  Correlation(const Convolution& op, const TileRule& rule)
      : op_(op),
        rule_(&rule),
        source_(Tiled::inputs(op, rule)),
        target_(Tiled::outputs(op.pass == Pass::forward ? op.y : op.x, rule)),
        keeps_filters_(source_.tiles() > kMostTilesInOneBlock),
        panels_(panels_of(target_.channels())),
        slabs_(source_.channels(), keeps_filters_ ? kKeptSlab : kPassingSlab, kLine),
        grid_(source_.tiles(), panels_.count(), 0.1, keeps_filters_ ? 4 : 16),
        block_tiles_(keeps_filters_ ? tiles_in_room_of(kBlockTiles, rule) : source_.tiles()),
        source_rows_(multiples_of(slabs_.size, block_tiles_)),
        target_rows_(multiples_of(panels_.size, block_tiles_)),
        depths_(multiples_of(1, slabs_.size)),
        filters_(rule, keeps_filters_ ? panels_.count() * slabs_.count() : grid_.members(),
                 slabs_.size, panels_.size, layout_),
        inputs_(rule, grid_.members() * slabs_.count(), block_tiles_, slabs_.size, layout_),
        outputs_(rule, grid_.members(), block_tiles_, panels_.size, layout_),
        transposed_(layout_.add(Team::size() * transposed_size())) {}

  Index workspace_bytes() const { return layout_.bytes(); }

  void run(std::byte* workspace) const {
    if (keeps_filters_) {
      const Index sets = panels_.count() * slabs_.count();
      const int members = members_for(sets, rule_->points() * slabs_.size * panels_.size);
      Team::run(members, [&](int member) {
        const Range share = even_share(sets, members, member);
        for (Index set = share.first; set < share.end(); ++set) {
          prepare_filters(set, filters_.at(set, workspace), member, workspace);
        }
      });
    }
    Team::run(grid_.members(), [&](int member) {
      const Range share = grid_.rows_of(member, source_.tiles());
      for (Index first = share.first; first < share.end(); first += block_tiles_) {
        run_block({first, std::min(block_tiles_, share.end() - first)}, member, workspace);
      }
    });
  }

 private:
  Index transposed_size() const { return rule_->taps() * slabs_.size * panels_.size; }

  void prepare_filters(Index set, const Planes& planes, int member, std::byte* workspace) const {
    const Range columns = panels_[set / slabs_.count()];
    const Range rows = slabs_[set % slabs_.count()];
    const Index channels = op_.filter.shape()[3];
    const Index taps = rule_->taps();
    float* filter = op_.filter.data<float>();
    if (op_.pass == Pass::backward_data) {
      float* last_tap = filter + (rows.first * taps + taps - 1) * channels + columns.first;
      return transform_filters(
          {rule_, last_tap, taps * channels, -channels, rows.count, columns.count, planes});
    }
    float* transposed = transposed_.in(workspace) + member * transposed_size();
    const Index width = panels_.size;
    for (Index tap = 0; tap < taps; ++tap) {
      transpose_matrix({columns.count, rows.count,
                        filter + (columns.first * taps + tap) * channels + rows.first,
                        taps * channels, transposed + tap * width, taps * width});
    }
    transform_filters({rule_, transposed, taps * width, width, rows.count, columns.count, planes});
  }

  // The filters that `prepare_filters` reads next. In the backward pass a panel's lie scattered, so
  // the first panel fetches those of all.
  Ahead filters_after(Index panel, Index slab) const {
    const bool forward = op_.pass == Pass::forward;
    const Range rows = forward ? panels_[panel + 1] : slabs_[slab + 1];
    if (rows.count <= 0 || (!forward && panel > 0)) return {};
    const Index row_size = rule_->taps() * op_.filter.shape()[3];
    const Ahead filters{op_.filter.data<float>() + rows.first * row_size, rows.count * row_size};
    return forward ? filters.part(slab, slabs_.count()) : filters;
  }

  void run_block(Range tiles, int member, std::byte* workspace) const {
    const Index slabs = slabs_.count();
    for (Index slab = 0; slab < slabs; ++slab) {
      transform_inputs({rule_, source_.now(), tiles, slabs_[slab],
                        inputs_.at(member * slabs + slab, workspace)});
    }
    const Ahead next_pixels = source_.pixels_after(tiles);
    const Ahead targets = target_.pixels_of(tiles);
    const Planes outputs = outputs_.at(member, workspace);
    const Range panels = grid_.panels_of(member, panels_.count());
    for (Index panel = panels.first; panel < panels.end(); ++panel) {
      for (Index slab = 0; slab < slabs; ++slab) {
        const Index set = panel * slabs + slab;
        const Index step = set - panels.first * slabs;
        const std::array images_ahead{next_pixels.part(step, panels.count * slabs),
                                      targets.part(step, panels.count * slabs)};
        const Planes filters = filters_.at(keeps_filters_ ? set : member, workspace);
        if (!keeps_filters_) prepare_filters(set, filters, member, workspace);
        multiply_planes(
            {.rows = tiles.count,
             .columns = panels_[panel].count,
             .depth = slabs_[slab].count,
             .a_rows = source_rows_.data(),
             .a_depths = depths_.data(),
             .c_rows = target_rows_.data(),
             .accumulate = slab > 0,
             .repeats = rule_->points(),
             .lines = slabs_.size == kLine && panels_.size == kLine ? Lines::rows_of_a : Lines::no,
             .ahead = keeps_filters_ ? images_ahead
                                     : std::array{filters_after(panel, slab), images_ahead[1]}},
            inputs_.at(member * slabs + slab, workspace), filters, outputs);
      }
      restore_outputs({rule_, target_.now(), tiles, panels_[panel], outputs, op_.accumulate});
    }
  }

  Convolution op_;
  const TileRule* rule_;

  Tiled source_, target_;
  // With few tiles, each piece of the filters is transformed just before its only use.
  bool keeps_filters_;
  Pieces panels_, slabs_;  // of the target's channels and of the source's
  Grid grid_;
  Index block_tiles_;
  std::vector<Index> source_rows_, target_rows_, depths_;
  WorkspaceLayout layout_;
  PlaneSets filters_, inputs_, outputs_;
  Slot<float> transposed_;
};

}  // namespace

Task plan_winograd(const Convolution& op, const TileRule& rule) {
  if (op.pass == Pass::backward_filter) return plan_winograd_gradient(op, rule);
  if (op.finish) return plan_frozen_winograd(op, rule);
  return task_of(Correlation(op, rule));
}

}  // namespace lockstep::cpu
