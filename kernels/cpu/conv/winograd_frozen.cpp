// The forward pass for inference: the filters are at their points already, and the outputs are
// finished as they are restored.
#include <cmath>

#include "kernels/base/format.h"
#include "kernels/cpu/conv/frozen.h"
#include "kernels/cpu/conv/winograd_sweep.h"
#include "kernels/cpu/team.h"

namespace lockstep::cpu {
namespace {

// Tuned with a second-level cache of 1.25 MiB. A slab is a run of source channels.
constexpr Index kSlab = 256;
constexpr Index kCachedFilterValues = 96 << 10;
constexpr Index kCachedBlockTiles = 24;
// Filters that do not stay in the cache are read again for each block.
constexpr Index kStreamingBlockTiles = 96;

class FrozenCorrelation {
 public:
  FrozenCorrelation(const Convolution& op, const TileRule& rule)
      : rule_(&rule),
        sets_(op, multiplier_for_sweep(op, INFINITY), kSlab),
        plane_size_(std::max(sets_.values_per_point(), sets_.packed_per_point())),
        set_size_(rule.tap_points() * plane_size_),
        streams_filters_(sets_.count() * set_size_ > kCachedFilterValues),
        sweep_(plan_sweep(op)),
        filters_(pack_once(
            op, fmt::format("Winograd rule {} in {} ", &rule - kTileRules.data(), plane_size_),
            sets_.count() * set_size_,
            [&](const float* filters, float* packed) { pack(filters, packed); })) {}

  Index workspace_bytes() const { return layout_.bytes(); }

  void run(std::byte* workspace) const {
    sweep_.run(workspace, [&](WinogradSweep::Step& step) {
      const Planes filters = planes_of(filters_.get(), step.set);
      // Streams are fetched one point ahead of the arithmetic, as a multiplier does by itself.
      if (streams_filters_ && sets_.multiplier == nullptr) {
        const Planes& inputs = step.inputs;
        step.ahead = {
            Ahead{filters.start + filters.plane_pitch, set_size_},
            Ahead{inputs.start + inputs.plane_pitch, rule_->points() * inputs.plane_pitch}};
      }
      return filters;
    });
  }

 private:
  WinogradSweep plan_sweep(const Convolution& op) {
    const Index tiles = Tiled::inputs(op, *rule_).tiles();
    const Grid grid(tiles, sets_.panels.count(), 0.3, streams_filters_ ? 16 : 4);
    const Pieces blocks(
        ceil_div(tiles, grid.row_parts),
        tiles_in_room_of(streams_filters_ ? kStreamingBlockTiles : kCachedBlockTiles, *rule_),
        sets_.multiplier != nullptr     ? sets_.multiplier->tile_rows
        : sets_.panels.size > 2 * kLine ? 2
                                        : 8);
    return {op, *rule_, sets_, grid, blocks.size, layout_};
  }

  // Sets follow each other without gaps, in the order in which a block reads them.
  Planes planes_of(float* filters, Index set) const {
    return {filters + set * set_size_, sets_.panels.size, plane_size_};
  }

  void pack(const float* filters, float* packed) const {
    share_out(sets_.count(), set_size_, [&](Range sets) {
      std::vector<float> scratch(rule_->taps() * sets_.values_per_point());
      std::vector<float> plane(plane_size_);
      for (Index set = sets.first; set < sets.end(); ++set) {
        const Planes planes = planes_of(packed, set);
        sets_.transform(*rule_, filters, set, scratch.data(), planes);
        if (sets_.multiplier == nullptr) continue;
        for (float* at = planes.start; at != planes.start + set_size_; at += plane_size_) {
          std::copy_n(at, plane_size_, plane.data());
          sets_.multiplier->pack_right(sets_.factor_of(set, plane.data()), at);
        }
      }
    });
  }

  const TileRule* rule_;
  FilterSets sets_;
  Index plane_size_, set_size_;  // at one point, and at all
  bool streams_filters_;
  WorkspaceLayout layout_;
  WinogradSweep sweep_;
  PackedFilters filters_;
};

}  // namespace

Task plan_frozen_winograd(const Convolution& op, const TileRule& rule) {
  return task_of(FrozenCorrelation(op, rule));
}

}  // namespace lockstep::cpu
