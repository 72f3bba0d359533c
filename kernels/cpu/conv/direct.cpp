// Convolution as a product of the matrix of windows and the filters. The matrix is never written
// down: a table says where each of its values lies in the images.
#include "kernels/cpu/conv/frozen.h"
#include "kernels/cpu/conv/phase.h"
#include "kernels/cpu/conv/tiling.h"
#include "kernels/cpu/team.h"

namespace lockstep::cpu {
namespace {

// A slab of one panel of the filters and a chunk of the images share the second-level cache.
constexpr Index kSlabDepth = 768;
constexpr Index kChunkValues = 32768;
constexpr Index kKeptFilterValues = 32768;
constexpr Index kLeastChunkRows = 192;
constexpr Index kMostChunkRows = 1024;

class Correlation : Phase {
 public:
  explicit Correlation(const Phase& phase)
      : Phase(phase),
        panels_(panels_of(target_.shape().channels())),
        slabs_(depth_, kSlabDepth),
        grid_(windows_.lines(), panels_.count(), 0.05, 24.0 / across_.outputs),
        chunk_lines_(std::max<Index>(1, chunk_rows() / across_.outputs)),
        packed_(layout_.add(op_.finish ? 0 : packed_size())) {
    if (op_.finish) {
      frozen_ = pack_once(op_, "direct", packed_size(),
                          [&](const float* filters, float* packed) { pack_all(filters, packed); });
    }
    for (int member = 0; member < grid_.members(); ++member) {
      scratch_.push_back({layout_.add(windows_.scratch_for(chunk_lines_)),
                          layout_.add<Index>(chunk_lines_ * across_.outputs),
                          layout_.add<Index>(chunk_lines_ * across_.outputs)});
    }
  }

  Index workspace_bytes() const { return layout_.bytes(); }

  void run(std::byte* workspace) const {
    if (!frozen_) pack_all(op_.filter.data<float>(), packed_.in(workspace));
    Team::run(grid_.members(), [&](int member) { run_share(member, workspace); });
  }

 private:
  struct Scratch {
    Slot<float> padded;
    Slot<Index> starts, targets;
  };

  Index chunk_rows() const {
    const Index per_row = op_.x.shape().channels() + op_.y.shape().channels();
    return std::clamp<Index>(kChunkValues / per_row, kLeastChunkRows, kMostChunkRows);
  }

  Index packed_size() const { return panels_.count() * depth_ * panels_.size; }

  void pack_all(const float* plain, float* packed) const {
    const Pieces filters(op_.filter.shape()[0], kLine, kLine);
    share_out(filters.count(), op_.filter.elements() / filters.count(), [&](Range share) {
      for (Index i = share.first; i < share.end(); ++i) pack(plain, filters[i], packed);
    });
  }

  // Into [panel][tap][source channel][target channel].
  void pack(const float* plain, Range filters, float* packed) const {
    const Shape& shape = op_.filter.shape();
    const Index pitch = shape.elements() / shape[0];
    const float* from = plain + filters.first * pitch;
    const Index width = panels_.size;
    if (op_.pass == Pass::forward) {
      float* to = packed + filters.first / width * depth_ * width + filters.first % width;
      return transpose_matrix({filters.count, pitch, from, pitch, to, width});
    }
    for (Index tap = 0; tap < taps(); ++tap) {
      for (Index panel = 0; panel < panels_.count(); ++panel) {
        copy_matrix({filters.count, panels_[panel].count,
                     from + place_of_tap(tap) + panels_[panel].first, pitch,
                     packed + (panel * depth_ + tap * shape[0] + filters.first) * width, width});
      }
    }
  }

  void run_share(int member, std::byte* workspace) const {
    const Scratch& scratch = scratch_[member];
    const Range share = grid_.rows_of(member, windows_.lines());
    const Range panels = grid_.panels_of(member, panels_.count());
    const Pieces chunks(share.count, chunk_lines_);
    const Index slabs = std::max<Index>(slabs_.count(), 1);
    const bool keeps_filters = panels.count * depth_ * panels_.size <= kKeptFilterValues;
    const float* packed = frozen_ ? frozen_.get() : packed_.in(workspace);
    for (Index chunk = 0; chunk < chunks.count(); ++chunk) {
      const Range lines{share.first + chunks[chunk].first, chunks[chunk].count};
      const Range next_lines{lines.end(), chunks[chunk + 1].count};
      const Ahead next = windows_.source_of(next_lines);
      const Ahead next_targets = target_.ahead(targets_of(next_lines));
      const float* source =
          windows_.open(lines, scratch.padded.in(workspace), scratch.starts.in(workspace));
      list_targets(lines, scratch.targets.in(workspace));
      for (Index step = 0; step < slabs * panels.count; ++step) {
        const Range slab = slabs_[step / panels.count];
        const Index panel = panels.first + step % panels.count;
        const auto packed_at = [&](Index at) {
          const Range depths = slabs_[at / panels.count % slabs];
          return Ahead{
              packed + ((panels.first + at % panels.count) * depth_ + depths.first) * panels_.size,
              depths.count * panels_.size};
        };
        multiply({.rows = lines.count * across_.outputs,
                  .columns = panels_[panel].count,
                  .depth = slab.count,
                  .a = source,
                  .a_rows = scratch.starts.in(workspace),
                  .a_depths = windows_.offsets().data() + slab.first,
                  .b = packed_at(step).start,
                  .b_pitch = panels_.size,
                  .c = target_.data<float>() + panels_[panel].first,
                  .c_rows = scratch.targets.in(workspace),
                  .accumulate = op_.accumulate || slab.first > 0,
                  .ending = ending_at(slab, panels_[panel].first),
                  .ahead = {next.part(step, slabs * panels.count),
                            keeps_filters ? next_targets.part(step, slabs * panels.count)
                                          : packed_at(step + 1)}});
      }
      target_.note_finished(targets_of(lines), panels_.items_in(panels));
    }
  }

  Pieces panels_, slabs_;
  Grid grid_;
  Index chunk_lines_;
  WorkspaceLayout layout_;
  Slot<float> packed_;
  PackedFilters frozen_;  // in place of packed_
  std::vector<Scratch> scratch_;
};

// Where windows abut across a row, the pixels under one count as a single wide pixel. The input
// gradient then has fewer phases, and each fills whole rows.
bool has_abutting_windows(const Convolution& op) {
  const Slide& across = op.window.columns;
  return across.size > 1 && across == Slide{across.size, across.size} &&
         op.x.shape().width() % across.size == 0;
}

Convolution with_wide_pixels(Convolution op) {
  const auto widened = [size = op.window.columns.size](const Tensor& tensor) {
    const Shape& shape = tensor.shape();
    const Shape image{shape.height(), shape.width() / size, shape.channels() * size};
    return tensor.reshaped(
        (shape.has_depth() ? image.batched(shape.depth()) : image).batched(shape[0]));
  };
  op.x = widened(op.x);  // without its row ops, which a chain then runs at the end
  op.filter = widened(op.filter);
  op.window.columns = Slide();
  return op;
}

}  // namespace

Task plan_direct(const Convolution& op) {
  if (op.pass == Pass::backward_data && has_abutting_windows(op))
    return plan_direct(with_wide_pixels(op));
  if (op.pass == Pass::backward_filter) return plan_direct_gradient(op);
  std::vector<Task> tasks;
  Index workspace_bytes = 0;
  for (const Phase& phase : Phase::all_of(op)) {
    tasks.push_back(phase.suits_multiplier() ? plan_packed(phase) : task_of(Correlation(phase)));
    workspace_bytes = std::max(workspace_bytes, tasks.back().workspace_bytes);
  }
  return {workspace_bytes, [tasks = std::move(tasks)](std::byte* workspace) {
            for (const Task& task : tasks) task.run(workspace);
          }};
}

}  // namespace lockstep::cpu
