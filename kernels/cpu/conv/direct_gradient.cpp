// A filter's gradient is the sum of all windows, each times its output's gradient: one matrix
// product whose depth is the pixels. They come a few lines at a time, while the sums stay in cache.
#include <numeric>

#include "kernels/cpu/conv/convolution.h"
#include "kernels/cpu/conv/tiling.h"
#include "kernels/cpu/conv/windows.h"
#include "kernels/cpu/team.h"

namespace lockstep::cpu {
namespace {

// This many pixels of one panel of dy and of one run of x fill the first-level cache.
constexpr Index kGradientDepth = 96;
constexpr Index kRun = 48;  // channels: whole cache lines, and whole tiles of the product
// More sums than these leave the second-level cache between two chunks.
constexpr Index kCachedSums = 384 << 10;

// Copying x into runs pays once a pixel is wide and several panels read it.
Index run_for(const Convolution& op) {
  const Index channels = op.x.shape().channels();
  return std::min(channels, op.y.shape().channels()) > kPanelWidth ? kRun : channels;
}

// The transposed gradient is the transposed matrix of windows times dy. That way round, vectors
// run along the filters, and are full even where the images have three channels.
class FilterGradient {
 public:
  // If x and dy have changed places, the sums are the gradient as it is stored.
  explicit FilterGradient(const Convolution& op, bool is_exchanged = false)
      : op_(op),
        is_exchanged_(is_exchanged),
        windows_(op.x, op.window,
                 {op.y.shape().depth(), op.y.shape().height(), op.y.shape().width()}, run_for(op)),
        rows_(std::ssize(windows_.offsets())),
        panels_(panels_of(op.y.shape().channels())),
        grid_(windows_.lines(), panels_.count(), 0.1, 48.0 / windows_.per_line()),
        chunk_lines_(std::max<Index>(1, kGradientDepth / windows_.per_line())),
        sum_rows_(multiples_of(panels_.size, rows_)),
        gradients_(op.filter, grid_.row_parts, layout_) {
    const Index pixels = chunk_lines_ * windows_.per_line();
    for (int member = 0; member < grid_.members(); ++member) {
      scratch_.push_back(
          {layout_.add(windows_.scratch_for(chunk_lines_)), layout_.add(pixels * panels_.size),
           layout_.add(grid_.panels_of(member, panels_.count()).count * rows_ * panels_.size),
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
    Slot<float> padded, dy, sums;
    Slot<Index> starts;
  };

  void run_share(int member, std::byte* workspace) const {
    const Scratch& scratch = scratch_[member];
    const Range share = grid_.rows_of(member, windows_.lines());
    const Range panels = grid_.panels_of(member, panels_.count());
    const Pieces chunks(share.count, chunk_lines_);
    const Index filters = panels_.total;
    const Index width = panels_.size;
    const bool streams_sums = panels.count * rows_ * width > kCachedSums;
    float* gradient = gradients_.part(grid_.row_part(member), workspace);
    for (Index chunk = 0; chunk < chunks.count(); ++chunk) {
      const Range lines{share.first + chunks[chunk].first, chunks[chunk].count};
      const Index pixels = lines.count * windows_.per_line();
      const float* x =
          windows_.open(lines, scratch.padded.in(workspace), scratch.starts.in(workspace));
      op_.y.need({lines.first * windows_.per_line(), pixels});
      const float* dy = op_.y.data<float>() + lines.first * windows_.per_line() * filters;
      const Index next_lines = std::max<Index>(chunks[chunk + 1].count, 0);
      const Ahead next_x = windows_.source_of({lines.end(), next_lines});
      const Ahead next_dy =
          op_.y.ahead({lines.end() * windows_.per_line(), next_lines * windows_.per_line()});
      for (Index i = 0; i < panels.count; ++i) {
        const Range columns = panels_[panels.first + i];
        const bool packed_already = filters == width;
        if (!packed_already) {
          copy_matrix({pixels, columns.count, dy + columns.first, filters, scratch.dy.in(workspace),
                       width});
        }
        float* sums = scratch.sums.in(workspace) + i * rows_ * width;
        const Ahead next_sums{scratch.sums.in(workspace) + (i + 1) % panels.count * rows_ * width,
                              rows_ * width};
        multiply({.rows = rows_,
                  .columns = columns.count,
                  .depth = pixels,
                  .a = x,
                  .a_rows = windows_.offsets().data(),
                  .a_depths = scratch.starts.in(workspace),
                  .b = packed_already ? dy : scratch.dy.in(workspace),
                  .b_pitch = width,
                  .c = sums,
                  .c_rows = sum_rows_.data(),
                  .accumulate = chunk > 0,
                  .ahead = {streams_sums ? next_sums : next_x.part(i, panels.count),
                            next_dy.part(i, panels.count)}});
        if (next_lines > 0) continue;
        if (is_exchanged_) {
          copy_matrix({rows_, columns.count, sums, width, gradient + columns.first, filters});
        } else {
          transpose_matrix(
              {rows_, columns.count, sums, width, gradient + columns.first * rows_, rows_});
        }
      }
    }
  }

  Convolution op_;
  bool is_exchanged_;
  Windows windows_;
  Index rows_;
  Pieces panels_;
  Grid grid_;
  Index chunk_lines_;
  std::vector<Index> sum_rows_;
  WorkspaceLayout layout_;
  PartialGradients gradients_;
  std::vector<Scratch> scratch_;
};

// A dense layer over many tokens, whose channels are whole runs.
bool has_many_tokens(const Convolution& op) {
  constexpr Index kLeastTokens = 4 * kGradientDepth;
  const Shape &x = op.x.shape(), &y = op.y.shape();
  return op.window == Window() && x.rows() == x[0] && x[0] >= kLeastTokens &&
         x.channels() % kRun == 0 && y.channels() % kRun == 0;
}

// Runs need lines of several pixels. They are made of the narrower side, which then stays in cache.
Task plan_over_tokens(Convolution op) {
  const Index line = std::gcd(op.x.shape()[0], kLine);
  for (Pixels* side : {&op.x, &op.y})
    *side = side->rearranged({side->shape()[0] / line, 1, line, side->shape().channels()});
  const bool exchanges = op.x.elements() > op.y.elements();
  if (exchanges) std::swap(op.x, op.y);
  return task_of(FilterGradient(op, exchanges));
}

}  // namespace

Task plan_direct_gradient(const Convolution& op) {
  if (packed_cost(op, op.window.taps()) < 1) return plan_packed_gradient(op);
  return has_many_tokens(op) ? plan_over_tokens(op) : task_of(FilterGradient(op));
}

}  // namespace lockstep::cpu
