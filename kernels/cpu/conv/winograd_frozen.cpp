// The forward pass for inference: the filters are at their points already, and the outputs are
// finished as they are restored.
#include <fmt/core.h>

#include "kernels/cpu/conv/frozen.h"
#include "kernels/cpu/conv/winograd_blocks.h"
#include "kernels/cpu/team.h"

namespace lockstep::cpu {
namespace {

// Tuned with a second-level cache of 1.25 MiB. A slab is a run of source channels.
constexpr Index kSlab = 256;
constexpr Index kCachedFilterValues = 96 << 10;
constexpr Index kBlockTiles = 24;
// Filters that do not stay in the cache are read again for each block.
constexpr Index kStreamingBlockTiles = 96;

class FrozenCorrelation {
 public:
  FrozenCorrelation(const Convolution& op, const TileRule& rule)
      : op_(op),
        rule_(&rule),
        source_(Tiled::inputs(op, rule)),
        target_(Tiled::outputs(op.y, rule)),
        panels_(panels_of(target_.channels())),
        slabs_(source_.channels(), kSlab, kLine),
        set_size_(rule.points() * slabs_.size * panels_.size),
        sets_(panels_.count() * slabs_.count()),
        streams_filters_(sets_ * set_size_ > kCachedFilterValues),
        grid_(source_.tiles(), panels_.count(), 0.3, streams_filters_ ? 16 : 4),
        block_tiles_(
            Pieces(ceil_div(source_.tiles(), grid_.row_parts),
                   tiles_in_room_of(streams_filters_ ? kStreamingBlockTiles : kBlockTiles, rule),
                   panels_.size > 2 * kLine ? 2 : 8)
                .size),
        source_rows_(multiples_of(slabs_.size, block_tiles_)),
        target_rows_(multiples_of(panels_.size, block_tiles_)),
        depths_(multiples_of(1, slabs_.size)),
        inputs_(rule, grid_.members() * slabs_.count(), block_tiles_, slabs_.size, layout_),
        outputs_(rule, grid_.members(), block_tiles_, panels_.size, layout_),
        filters_(pack_once(op, fmt::format("Winograd rule {} ", &rule - kTileRules.data()),
                           sets_ * set_size_,
                           [&](const float* filters, float* packed) { pack(filters, packed); })) {}

  Index workspace_bytes() const { return layout_.bytes(); }

  void run(std::byte* workspace) const {
    Team::run(grid_.members(), [&](int member) {
      const Range share = grid_.rows_of(member, source_.tiles());
      for (Index first = share.first; first < share.end(); first += block_tiles_) {
        run_block({first, std::min(block_tiles_, share.end() - first)}, member, workspace);
      }
    });
  }

 private:
  // Sets follow each other without gaps, in the order in which a block reads them.
  Planes planes_of(float* filters, Index set) const {
    return {filters + set * set_size_, panels_.size, slabs_.size * panels_.size};
  }

  void pack(const float* filters, float* packed) const {
    const Index channels = source_.channels();
    const Index taps = rule_->taps();
    const Index width = panels_.size;
    share_out(sets_, set_size_, [&](Range sets) {
      std::vector<float> transposed(taps * slabs_.size * width);
      for (Index set = sets.first; set < sets.end(); ++set) {
        const Range columns = panels_[set / slabs_.count()];
        const Range rows = slabs_[set % slabs_.count()];
        for (Index tap = 0; tap < taps; ++tap) {
          transpose_matrix({columns.count, rows.count,
                            filters + (columns.first * taps + tap) * channels + rows.first,
                            taps * channels, &transposed[tap * width], taps * width});
        }
        transform_filters({rule_, transposed.data(), taps * width, width, rows.count, columns.count,
                           planes_of(packed, set)});
      }
    });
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
        const Index step = (panel - panels.first) * slabs + slab;
        const Planes inputs = inputs_.at(member * slabs + slab, workspace);
        const Planes filters = planes_of(filters_.get(), panel * slabs + slab);
        // Streams are fetched one point ahead of the arithmetic.
        const std::array ahead =
            streams_filters_ ? std::array{Ahead{filters.start + filters.plane_pitch, set_size_},
                                          Ahead{inputs.start + inputs.plane_pitch,
                                                rule_->points() * inputs.plane_pitch}}
                             : std::array{next_pixels.part(step, panels.count * slabs),
                                          targets.part(step, panels.count * slabs)};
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
             .ahead = ahead},
            inputs, filters, outputs);
      }
      restore_outputs(
          {rule_, target_.now(), tiles, panels_[panel], outputs, false, ending_of(op_, 0)});
    }
  }

  Convolution op_;
  const TileRule* rule_;
  Tiled source_, target_;
  Pieces panels_, slabs_;  // of the target's channels and of the source's
  Index set_size_, sets_;  // a set is the filters of one panel and one slab, at all points
  bool streams_filters_;
  Grid grid_;
  Index block_tiles_;
  std::vector<Index> source_rows_, target_rows_, depths_;
  WorkspaceLayout layout_;
  PlaneSets inputs_, outputs_;
  PackedFilters filters_;
};

}  // namespace

Task plan_frozen_winograd(const Convolution& op, const TileRule& rule) {
  return task_of(FrozenCorrelation(op, rule));
}

}  // namespace lockstep::cpu
