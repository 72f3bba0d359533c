// Depthwise 5x5 and 7x7 convolution. The windows of all channels would overflow the first-level
// cache, so a band of rows goes one cache line of channels at a time, through a padded copy. A row
// of the filter and the sums of seven pixels then stay in registers.
#include "kernels/cpu/conv/frozen.h"
#include "kernels/cpu/conv/tiling.h"
#include "kernels/cpu/team.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/conv/wide_depthwise.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/vector/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {
namespace {

constexpr Index kRun = 7;  // pixels at a time
constexpr Index kBandRows = 28;

// Calls `body(pixel, tap, value)` for one row of the windows of a run.
template <Index kSide, Index kStride, class Body>
HWY_INLINE void for_row(const float* padded, const Body& body) {
#pragma GCC unroll 16
  for (Index column = 0; column < (kRun - 1) * kStride + kSide; ++column) {
    const Floats value = Whole{}.load(padded + column * kLine);
#pragma GCC unroll 16
    for (Index tap = 0; tap < kSide; ++tap) {
      const Index start = column - tap;
      if (start >= 0 && start % kStride == 0 && start < kRun * kStride)
        body(start / kStride, tap, value);
    }
  }
}

// Backward, the stride is 1 here, and the copy spreads the source out by the real one.
template <Index kSide, Index kStride>
class WideDepthwise {
 public:
  explicit WideDepthwise(const Convolution& op)
      : op_(op),
        is_reversed_(op.pass == Pass::backward_data),
        source_(is_reversed_ ? op.y : op.x),
        other_(is_reversed_ ? op.x : op.y),
        top_(is_reversed_ ? kSide - 1 - op.window.rows.pad_before : op.window.rows.pad_before),
        left_(is_reversed_ ? kSide - 1 - op.window.columns.pad_before
                           : op.window.columns.pad_before),
        channels_(op.groups),
        width_(other_.shape().width()),
        pitch_((round_up(width_, kRun) * kStride + kSide - 1) * kLine),
        bands_(other_.shape().height(), kBandRows / kStride),
        strips_(ceil_div(channels_, kLine)),
        members_(members_for(strips_, other_.elements() / strips_)),
        padded_(layout_.add((bands_.size * kStride + kSide - 1) * pitch_)),
        dy_(layout_.add(bands_.size * pitch_)) {
    if (!op.finish) return;
    frozen_ = pack_once(op, "plain", op.filter.elements(), [&](const float* filters, float* copy) {
      std::copy_n(filters, op.filter.elements(), copy);
    });
  }

  Index workspace_bytes() const { return members_ * layout_.bytes(); }

  // Threads share out the channels, so they do not show in the filters' gradient.
  void run(std::byte* workspace) const {
    if (members_ > 1) {  // or all would wait for the same rows
      source_.need_all();
      if (op_.pass == Pass::backward_filter) other_.need_all();
    }
    Team::run(members_, [&](int member) {
      const Range strips = even_share(strips_, members_, member);
      std::byte* scratch = workspace + member * layout_.bytes();
      for (Index band = 0; band < other_.shape()[0] * bands_.count(); ++band) {
        for (Index strip = strips.first; strip < strips.end(); ++strip) {
          const Piece piece{band / bands_.count(),
                            bands_[band % bands_.count()],
                            {strip * kLine, std::min(kLine, channels_ - strip * kLine)}};
          const Range rows{piece.rows.first * kStride - top_,
                           (piece.rows.count - 1) * kStride + kSide};
          copy_padded(source_, piece, rows, left_, is_reversed_ ? op_.window.rows.stride : 1,
                      padded_.in(scratch));
          if (op_.pass != Pass::backward_filter) {
            convolve(piece, padded_.in(scratch));
            const Index line = piece.sample * other_.shape().height() + piece.rows.first;
            other_.note_finished({line * width_, piece.rows.count * width_}, piece.channels.count);
            continue;
          }
          copy_padded(other_, piece, piece.rows, 0, 1, dy_.in(scratch));
          sum_gradient(piece, padded_.in(scratch), dy_.in(scratch), band > 0);
        }
      }
    });
  }

 private:
  static constexpr Index kTaps = kSide * kSide;

  struct Piece {
    Index sample;
    Range rows, channels;
  };

  void copy_padded(const Pixels& images, const Piece& piece, Range rows, Index left, Index spread,
                   float* to) const {
    const Index height = images.shape().height(), width = images.shape().width();
    const Index channels = channels_, pitch = pitch_;
    const float* image = images.data<float>() + piece.sample * height * width * channels;
    const Index fitting = std::min(width, ceil_div(pitch / kLine - left, spread));
    for (Index at_row = rows.first; at_row < rows.end(); ++at_row, to += pitch) {
      const Index row = at_row / spread;
      const Index count = at_row < 0 || row >= height || at_row % spread != 0 ? 0 : fitting;
      if (count > 0) images.need({(piece.sample * height + row) * width, width});
      const auto clear = [&](Index first, Index end) LOCKSTEP_INLINED {
        for (Index at = first; at < end; at += kWidth) Whole{}.store(zeros(), to + at);
      };
      clear(0, left * kLine);
      clear((spread == 1 ? left + count : left) * kLine, pitch);
      for_vectors(piece.channels.count, [&](Index c, auto part) LOCKSTEP_INLINED {
        for (Index column = 0; column < count; ++column) {
          const float* from = image + (row * width + column) * channels + piece.channels.first + c;
          __builtin_prefetch(from + kLine, 0, 2);
          Whole{}.store(part.load(from), to + (left + column * spread) * kLine + c);
        }
      });
    }
  }

  void convolve(const Piece& piece, const float* padded) const {
    float taps[kTaps * kLine] = {};
    const float* filters = frozen_ ? frozen_.get() : op_.filter.data<float>();
    transpose_matrix({piece.channels.count, kTaps, filters + piece.channels.first * kTaps, kTaps,
                      is_reversed_ ? taps + (kTaps - 1) * kLine : taps,
                      is_reversed_ ? -kLine : kLine});
    const Ending ending = ending_of(op_, piece.channels.first);
    const Index channels = channels_, pitch = pitch_, width = width_;
    float* target = other_.data<float>() + piece.channels.first;
    const float* addend = op_.accumulate ? target : ending.residual;
    const Index first_line = piece.sample * other_.shape().height() + piece.rows.first;
    for (Index row = 0; row < piece.rows.count; ++row) {
      for (Index first = 0; first < width; first += kRun) {
        for_vectors(piece.channels.count, [&](Index c, auto part) LOCKSTEP_INLINED {
          Floats sums[kRun];
          convolve_run(padded + (row * pitch + first * kLine) * kStride + c, pitch, taps + c, sums);
#pragma GCC unroll 16
          for (Index j = 0; j < kRun; ++j) {
            if (first + j >= width) break;
            const Index at = ((first_line + row) * width + first + j) * channels + c;
            if (addend != nullptr) sums[j] += part.load(addend + at);
            if (ending.shift != nullptr) sums[j] += part.load(ending.shift + c);
            __builtin_prefetch(target + at + kLine, 0, 2);
            part.store(ending.relu ? rectify(sums[j], ending.ceiling) : sums[j], target + at);
          }
        });
      }
    }
  }

  static HWY_INLINE void convolve_run(const float* padded, Index pitch, const float* taps,
                                      Floats (&sums)[kRun]) {
#pragma GCC unroll 16
    for (Floats& sum : sums) sum = zeros();
    for (Index i = 0; i < kSide; ++i, padded += pitch, taps += kSide * kLine) {
      Floats weights[kSide];
#pragma GCC unroll 16
      for (Index tap = 0; tap < kSide; ++tap) weights[tap] = Whole{}.load(taps + tap * kLine);
      for_row<kSide, kStride>(padded, [&](Index pixel, Index tap, Floats value) LOCKSTEP_INLINED {
        sums[pixel] = hn::MulAdd(value, weights[tap], sums[pixel]);
      });
    }
  }

  void sum_gradient(const Piece& piece, const float* padded, const float* dy, bool adds) const {
    float taps[kTaps * kLine] = {};
    const Index pitch = pitch_, width = width_;
    for (Index row = 0; row < piece.rows.count; row += kSide) {
      const Index end = std::min(row + kSide, piece.rows.count) * pitch;
      for (Index c = 0; c < piece.channels.count; c += kWidth) {
        for (Index i = 0; i < kSide; ++i) {
          Floats sums[kSide];
          float* totals = taps + i * kSide * kLine + c;
#pragma GCC unroll 16
          for (Index tap = 0; tap < kSide; ++tap) sums[tap] = Whole{}.load(totals + tap * kLine);
          for (Index line = row * pitch + c; line < end; line += pitch) {
            for (Index at = line; at < line + width * kLine; at += kRun * kLine) {
              Floats slopes[kRun];
#pragma GCC unroll 16
              for (Index j = 0; j < kRun; ++j) slopes[j] = Whole{}.load(dy + at + j * kLine);
              for_row<kSide, kStride>(padded + (at - c) * kStride + c + i * pitch,
                                      [&](Index pixel, Index tap, Floats value) LOCKSTEP_INLINED {
                                        sums[tap] = hn::MulAdd(value, slopes[pixel], sums[tap]);
                                      });
            }
          }
#pragma GCC unroll 16
          for (Index tap = 0; tap < kSide; ++tap) Whole{}.store(sums[tap], totals + tap * kLine);
        }
      }
    }
    transpose_matrix({kTaps, piece.channels.count, taps, kLine,
                      op_.filter.data<float>() + piece.channels.first * kTaps, kTaps, adds});
  }

  Convolution op_;
  bool is_reversed_;
  Pixels source_, other_;  // a window lies over the first for each pixel of the second
  Index top_, left_, channels_, width_;
  Index pitch_;  // of the rows of a padded copy
  Pieces bands_;
  Index strips_;
  int members_;
  WorkspaceLayout layout_;  // of one member
  Slot<float> padded_, dy_;
  PackedFilters frozen_;
};

Task plan_pass(const Convolution& op) {
  if (op.window.rows.size == 7) return task_of(WideDepthwise<7, 1>(op));
  const bool strides = op.window.rows.stride == 2 && op.pass != Pass::backward_data;
  return strides ? task_of(WideDepthwise<5, 2>(op)) : task_of(WideDepthwise<5, 1>(op));
}

}  // namespace
}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::cpu {

LOCKSTEP_DISPATCH(Task, plan_wide_depthwise, Convolution, plan_pass)

}  // namespace lockstep::cpu
#endif
