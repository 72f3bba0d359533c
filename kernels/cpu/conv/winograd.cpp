// Winograd's convolution in training, where the filters change with each step and must go to their
// points every time: all at once if many tiles will read them, or else piece by piece.
#include "kernels/cpu/conv/winograd_sweep.h"
#include "kernels/cpu/team.h"

namespace lockstep::cpu {
namespace {

// Tuned with a second-level cache of 1 MiB. A slab is a run of source channels.
constexpr Index kMostTilesInOneBlock = 144;
constexpr Index kKeptSlab = 256;
constexpr Index kPassingSlab = 32;
constexpr Index kBlockTiles = 24;

bool keeps_filters(const Convolution& op, Index tiles) {
  return op.ignores_batch || tiles > kMostTilesInOneBlock;
}

FilterSets sets_for(const Convolution& op, Index tiles) {
  const Index deciding_tiles = tiles / op.y.shape()[0] * op.deciding_samples();
  const Multiplier* multiplier = multiplier_for_sweep(op, deciding_tiles);
  if (keeps_filters(op, tiles)) return {op, multiplier, kKeptSlab};
  if (multiplier == nullptr) return {op, nullptr, kPassingSlab};
  return {op, multiplier, kPackedDepth, kPanelWidth / 2};
}

// Packing needs more tiles to pay, and so does starting a block that has one line of channels.
Index block_tiles_for(const FilterSets& sets) {
  const bool is_narrow = std::max(sets.panels.total, sets.slabs.total) <= kLine;
  return sets.multiplier != nullptr || is_narrow ? 2 * kBlockTiles : kBlockTiles;
}

// The forward pass, or the backward pass as a convolution of dy with the filters turned round.
class WinogradCorrelation {
 public:
  WinogradCorrelation(const Convolution& op, const TileRule& rule)
      : WinogradCorrelation(op, rule, Tiled::inputs(op, rule)) {}

  Index workspace_bytes() const { return layout_.bytes(); }

  void run(std::byte* workspace) const {
    if (keeps_filters_) {
      const int members =
          members_for(sets_.count(), rule_->tap_points() * sets_.values_per_point());
      Team::run(members, [&](int member) {
        const Range share = even_share(sets_.count(), members, member);
        for (Index set = share.first; set < share.end(); ++set) {
          prepare_filters(set, set, member, workspace);
        }
      });
    }
    sweep_.run(workspace, [&](WinogradSweep::Step& step) {
      if (keeps_filters_) return filters_.factors_at(step.set, workspace);
      prepare_filters(step.set, step.member, step.member, workspace);
      step.ahead[0] = filters_after(step.set);
      return filters_.factors_at(step.member, workspace);
    });
  }

 private:
  WinogradCorrelation(const Convolution& op, const TileRule& rule, const Tiled& source)
      : op_(op),
        rule_(&rule),
        keeps_filters_(keeps_filters(op, source.tiles())),
        sets_(sets_for(op, source.tiles())),
        grid_(source.tiles(), sets_.panels.count(), 0.1, keeps_filters_ ? 4 : 16),
        filters_(rule.tap_points(), keeps_filters_ ? sets_.count() : grid_.members(),
                 sets_.slabs.size, sets_.panels.size, layout_, sets_.packed_per_point()),
        sweep_(op, rule, sets_, grid_,
               keeps_filters_ ? tiles_in_room_of(block_tiles_for(sets_), rule) : source.tiles(),
               layout_),
        transposed_(layout_.add(Team::size() * transposed_size())) {}

  Index transposed_size() const { return rule_->taps() * sets_.values_per_point(); }

  void prepare_filters(Index set, Index place, int member, std::byte* workspace) const {
    transform(set, filters_.at(place, workspace), member, workspace);
    if (sets_.multiplier != nullptr)
      filters_.pack(place, workspace, sets_.multiplier->pack_right, sets_.factor_of(set));
  }

  void transform(Index set, const Planes& planes, int member, std::byte* workspace) const {
    float* filter = op_.filter.data<float>();
    if (op_.pass == Pass::forward) {
      float* scratch = transposed_.in(workspace) + member * transposed_size();
      return sets_.transform(*rule_, filter, set, scratch, planes);
    }
    const Range columns = sets_.columns_of(set);
    const Shape& shape = op_.filter.shape();
    const Index channels = shape.channels();
    const Index taps = sets_.slices * rule_->taps();
    for_each_slice(sets_.rows_of(set), shape[0], [&](const SliceRun& run) {
      const Index last_tap = (run.channels.first + 1) * taps - run.slice * rule_->taps() - 1;
      transform_filters({rule_, filter + last_tap * channels + columns.first, taps * channels,
                         -channels, run.channels.count, columns.count, planes.from(run.place, 0)});
    });
  }

  // The filters that `prepare_filters` reads next. In the backward pass a panel's lie scattered, so
  // the first panel fetches those of all.
  Ahead filters_after(Index set) const {
    const Index slabs = sets_.slabs.count();
    const Index panel = set / slabs;
    const Index slab = set % slabs;
    const bool forward = op_.pass == Pass::forward;
    const Range rows = forward ? sets_.panels[panel + 1] : sets_.slabs[slab + 1];
    if (rows.count <= 0 || (!forward && panel > 0)) return {};
    // Backward, a row is one slice of a filter, and the slabs together fetch every row once.
    const Index row_size =
        (forward ? sets_.slices : 1) * rule_->taps() * op_.filter.shape().channels();
    const Ahead filters{op_.filter.data<float>() + rows.first * row_size, rows.count * row_size};
    return forward ? filters.part(slab, slabs) : filters;
  }

  Convolution op_;
  const TileRule* rule_;
  // With few tiles, each piece of the filters is transformed just before its only use.
  bool keeps_filters_;
  FilterSets sets_;
  Grid grid_;
  WorkspaceLayout layout_;
  PlaneSets filters_;
  WinogradSweep sweep_;
  Slot<float> transposed_;
};

}  // namespace

Task plan_winograd(const Convolution& op, const TileRule& rule) {
  if (op.pass == Pass::backward_filter) return plan_winograd_gradient(op, rule);
  if (op.finish) return plan_frozen_winograd(op, rule);
  return task_of(WinogradCorrelation(op, rule));
}

}  // namespace lockstep::cpu
