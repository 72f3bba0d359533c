// Direct convolution through a Multiplier. A block of the left factor is packed just before its use
// and stays in the second-level cache, while all of the right factor streams past it.
#include <cmath>
#include <numeric>

#include "kernels/cpu/conv/frozen.h"
#include "kernels/cpu/conv/phase.h"
#include "kernels/cpu/conv/tiling.h"
#include "kernels/cpu/multipliers/multiplier.h"
#include "kernels/cpu/team.h"

namespace lockstep::cpu {
namespace {

constexpr Index kBlockRows = 160;  // of the left factor

// The channels that a member of the grid makes.
Range channels_of(const Grid& grid, int member, Index channels) {
  const Range panels = grid.panels_of(member, ceil_div(channels, kPanelWidth));
  const Index first = panels.first * kPanelWidth;
  return {first, std::min(panels.count * kPanelWidth, channels - first)};
}

// The windows are on the left, and the filters on the right.
class PackedCorrelation : Phase {
 public:
  explicit PackedCorrelation(const Phase& phase)
      : Phase(phase),
        multiplier_(*op_.multiplier),
        columns_(target_.shape().channels()),
        slabs_(depth_, multiplier_.slab_depth, 2 * kLine),
        slab_size_(multiplier_.packed_size(columns_, slabs_.size)),
        grid_(windows_.lines(), ceil_div(columns_, kPanelWidth), 0.1, 24.0 / across_.outputs),
        chunk_lines_(
            std::max(whole_tiles(), kBlockRows / across_.outputs / whole_tiles() * whole_tiles())),
        packed_(layout_.add(op_.finish ? 0 : slabs_.count() * slab_size_)) {
    list_filters();
    if (op_.finish) freeze();
    const Index rows = chunk_lines_ * across_.outputs;
    for (int member = 0; member < grid_.members(); ++member) {
      scratch_.push_back({layout_.add(windows_.scratch_for(chunk_lines_)),
                          layout_.add(multiplier_.packed_size(rows, slabs_.size)),
                          layout_.add<Index>(rows), layout_.add<Index>(rows)});
    }
  }

  Index workspace_bytes() const { return layout_.bytes(); }

  void run(std::byte* workspace) const {
    if (!frozen_) pack_filters(op_.filter.data<float>(), packed_.in(workspace));
    Team::run(grid_.members(), [&](int member) { run_share(member, workspace); });
  }

 private:
  struct Scratch {
    Slot<float> padded, left;
    Slot<Index> starts, targets;
  };

  // So many lines end with a whole tile, unless that takes too many rows.
  Index whole_tiles() const {
    const Index lines = multiplier_.tile_rows / std::gcd(multiplier_.tile_rows, across_.outputs);
    return lines * across_.outputs <= 2 * kBlockRows ? lines : 1;
  }

  void list_filters() {
    const Index filters = op_.filter.shape()[0], pitch = op_.filter.elements() / filters;
    filter_lines_ = multiples_of(op_.pass == Pass::forward ? pitch : 1, columns_);
    if (op_.pass == Pass::forward) {
      filter_depths_ = multiples_of(1, depth_);
      return;
    }
    for (Index tap = 0; tap < taps(); ++tap) {
      const Index place = place_of_tap(tap);
      for (Index k = 0; k < filters; ++k) filter_depths_.push_back(k * pitch + place);
    }
  }

  // The scale is applied to the sums, so that 16-bit filters are not rounded a second time.
  void freeze() {
    Convolution unscaled = op_;
    unscaled.finish = Finish();
    frozen_ = pack_once(
        unscaled, multiplier_.rounds_factors ? "bf16" : "paired", slabs_.count() * slab_size_,
        [&](const float* filters, float* packed) { pack_filters(filters, packed); });
  }

  Index place_of(Index slab, Index column) const {
    return slab * slab_size_ + multiplier_.packed_size(column, slabs_[slab].count);
  }

  void pack_filters(const float* plain, float* packed) const {
    const Pieces panels(columns_, kPanelWidth, kPanelWidth);
    const auto runs =
        op_.pass == Pass::forward ? Factor::Runs::along_depths : Factor::Runs::across_lines;
    share_out(slabs_.count() * panels.count(), slabs_.size * panels.size, [&](Range share) {
      for (Index piece = share.first; piece < share.end(); ++piece) {
        const Index slab = piece / panels.count();
        const Range columns = panels[piece % panels.count()];
        multiplier_.pack_right({plain, part_of(filter_lines_, columns),
                                part_of(filter_depths_, slabs_[slab]), runs, true},
                               packed + place_of(slab, columns.first));
      }
    });
  }

  void run_share(int member, std::byte* workspace) const {
    const Scratch& scratch = scratch_[member];
    const Range share = grid_.rows_of(member, windows_.lines());
    const Range columns = channels_of(grid_, member, columns_);
    const Pieces chunks(share.count, chunk_lines_, whole_tiles());
    const float* packed = frozen_ ? frozen_.get() : packed_.in(workspace);
    const float* scale =
        op_.finish && op_.finish->scale ? op_.finish->scale.data<float>() + columns.first : nullptr;
    Index* starts = scratch.starts.in(workspace);
    for (Index chunk = 0; chunk < chunks.count(); ++chunk) {
      const Range lines{share.first + chunks[chunk].first, chunks[chunk].count};
      const Index rows = lines.count * across_.outputs;
      const Ahead next = windows_.source_of({lines.end(), chunks[chunk + 1].count});
      // The multiplier fetches the target itself.
      const Ahead beside_targets = target_.ahead(targets_of(lines)).without_first();
      const float* source = windows_.open(lines, scratch.padded.in(workspace), starts);
      list_targets(lines, scratch.targets.in(workspace));
      for (Index slab = 0; slab < slabs_.count(); ++slab) {
        multiplier_.pack_left(
            {source, {starts, starts + rows}, part_of(windows_.offsets(), slabs_[slab])},
            scratch.left.in(workspace));
        multiplier_.multiply(
            {.rows = rows,
             .columns = columns.count,
             .depth = slabs_[slab].count,
             .a = scratch.left.in(workspace),
             .b = packed + place_of(slab, columns.first),
             .c = target_.data<float>() + columns.first,
             .c_rows = scratch.targets.in(workspace),
             .accumulate = op_.accumulate || slab > 0,
             .ending = ending_at(slabs_[slab], columns.first),
             .ahead = {next.part(slab, slabs_.count()), beside_targets.part(slab, slabs_.count())}},
            scale);
      }
      target_.note_finished(targets_of(lines), columns.count);
    }
  }

  Multiplier multiplier_;
  Index columns_;
  Pieces slabs_;
  Index slab_size_;  // of the packed filters
  Grid grid_;
  Index chunk_lines_;
  std::vector<Index> filter_lines_, filter_depths_;
  WorkspaceLayout layout_;
  Slot<float> packed_;
  PackedFilters frozen_;  // in place of packed_
  std::vector<Scratch> scratch_;
};

// With dy on the left and the windows on the right, the sums are the gradient as it is stored. The
// depth is the pixels, a few lines at a time.
class PackedGradient {
 public:
  explicit PackedGradient(const Convolution& op)
      : dy_(op.y),
        multiplier_(*op.multiplier),
        windows_(op.x, op.window, {dy_.shape().depth(), dy_.shape().height(), dy_.shape().width()},
                 op.x.shape().channels()),
        filters_(dy_.shape().channels()),
        columns_(std::ssize(windows_.offsets())),
        grid_(windows_.lines(), ceil_div(filters_, kPanelWidth), 0.1, 48.0 / windows_.per_line()),
        chunk_lines_(std::max<Index>(1, multiplier_.slab_depth / windows_.per_line())),
        dy_lines_(multiples_of(1, filters_)),
        dy_depths_(multiples_of(filters_, chunk_lines_ * windows_.per_line())),
        gradient_rows_(multiples_of(columns_, filters_)),
        gradients_(op.filter, grid_.row_parts, layout_) {
    const Index pixels = std::ssize(dy_depths_);
    for (int member = 0; member < grid_.members(); ++member) {
      scratch_.push_back({layout_.add(windows_.scratch_for(chunk_lines_)),
                          layout_.add(multiplier_.packed_size(kBlockRows, pixels)),
                          layout_.add(multiplier_.packed_size(columns_, pixels)),
                          layout_.add<Index>(pixels)});
    }
  }

  Index workspace_bytes() const { return layout_.bytes(); }

  void run(std::byte* workspace) const {
    Team::run(grid_.members(), [&](int member) { run_share(member, workspace); });
    gradients_.add_up(workspace);
  }

 private:
  struct Scratch {
    Slot<float> padded, left, right;
    Slot<Index> starts;
  };

  void run_share(int member, std::byte* workspace) const {
    constexpr auto kAcross = Factor::Runs::across_lines;
    const Scratch& scratch = scratch_[member];
    const Range share = grid_.rows_of(member, windows_.lines());
    const Range own = channels_of(grid_, member, filters_);
    const Pieces chunks(share.count, chunk_lines_), blocks(own.count, kBlockRows, 2 * kLine);
    Index* starts = scratch.starts.in(workspace);
    for (Index chunk = 0; chunk < chunks.count(); ++chunk) {
      const Range lines{share.first + chunks[chunk].first, chunks[chunk].count};
      const Index pixels = lines.count * windows_.per_line();
      const float* x = windows_.open(lines, scratch.padded.in(workspace), starts);
      multiplier_.pack_right({x, windows_.offsets(), {starts, starts + pixels}, kAcross},
                             scratch.right.in(workspace));
      dy_.need({lines.first * windows_.per_line(), pixels});
      const float* dy = dy_.data<float>() + lines.first * windows_.per_line() * filters_;
      const Index next_lines = std::max<Index>(chunks[chunk + 1].count, 0);
      const Ahead next_x = windows_.source_of({lines.end(), next_lines});
      const Ahead next_dy =
          dy_.ahead({lines.end() * windows_.per_line(), next_lines * windows_.per_line()});
      for (Index block = 0; block < blocks.count(); ++block) {
        const Range rows{own.first + blocks[block].first, blocks[block].count};
        multiplier_.pack_left(
            {dy, part_of(dy_lines_, rows), part_of(dy_depths_, {0, pixels}), kAcross},
            scratch.left.in(workspace));
        multiplier_.multiply(
            {.rows = rows.count,
             .columns = columns_,
             .depth = pixels,
             .a = scratch.left.in(workspace),
             .b = scratch.right.in(workspace),
             .c = gradients_.part(grid_.row_part(member), workspace),
             .c_rows = gradient_rows_.data() + rows.first,
             .accumulate = chunk > 0,
             .ahead = {next_x.part(block, blocks.count()), next_dy.part(block, blocks.count())}},
            nullptr);
      }
    }
  }

  Pixels dy_;
  Multiplier multiplier_;
  Windows windows_;
  Index filters_, columns_;
  Grid grid_;
  Index chunk_lines_;
  std::vector<Index> dy_lines_, dy_depths_, gradient_rows_;
  WorkspaceLayout layout_;
  PartialGradients gradients_;
  std::vector<Scratch> scratch_;
};

}  // namespace

double packed_cost(const Convolution& op, Index taps) {
  const Index sources = (op.pass == Pass::backward_data ? op.y : op.x).shape().channels();
  const Index targets = (op.pass == Pass::backward_data ? op.x : op.y).shape().channels();
  // A Factor's runs must not cross from one tap to the next.
  if (op.multiplier == nullptr || (taps > 1 && sources % kLine != 0)) return 1;
  const Index pixels = op.y.shape().rows() / op.y.shape()[0] * op.deciding_samples();
  // Frozen filters are packed only once.
  return op.pass == Pass::backward_filter
             ? op.multiplier->cost(targets, taps * sources, pixels)
             : op.multiplier->cost(op.finish ? INFINITY : pixels, targets, taps * sources);
}

Task plan_packed(const Phase& phase) { return task_of(PackedCorrelation(phase)); }

Task plan_packed_gradient(const Convolution& op) { return task_of(PackedGradient(op)); }

}  // namespace lockstep::cpu
