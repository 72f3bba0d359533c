// Depthwise 3x3 convolution. Vectors run along the channels of a few neighbouring pixels, whose
// windows share their loads. With a dilation, the pixels that do so lie that far apart.
#include "kernels/cpu/conv/frozen.h"
#include "kernels/cpu/conv/tiling.h"
#include "kernels/cpu/team.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/conv/depthwise.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/vector/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {
namespace {

constexpr int kTaps = 9;
constexpr int kRun = 4;  // pixels at a time

// The columns under the windows of a run, whose stride is kStride.
template <int kStride>
constexpr int kColumns = (kRun - 1) * kStride + 3;

template <int kStride>
struct Run {
  const float* rows[3];              // of the source; those in the padding are a line of zeros
  Index columns[kColumns<kStride>];  // where each starts in a row, or -1 in the padding
  Index first_other, other_step;     // where the run's pixels start in the other tensor
  int count;                         // of them
};

// One window lies over the source for each pixel of the other tensor. Backward, the source is
// spread out by the stride, with padding between its pixels.
class Overlay {
 public:
  explicit Overlay(const Convolution& op)
      : source_(op.x),
        other_(op.y),
        writes_other_(op.pass != Pass::backward_filter),
        pad_top_(op.window.rows.pad_before),
        pad_left_(op.window.columns.pad_before),
        down_(op.window.rows.dilation),
        across_(op.window.columns.dilation) {
    if (op.pass != Pass::backward_data) return;
    std::swap(source_, other_);
    pad_top_ = 2 * down_ - pad_top_;
    pad_left_ = 2 * across_ - pad_left_;
    spread_ = op.window.rows.stride - 1;
  }

  Index lines() const { return other_.shape()[0] * other_.shape().height(); }
  Index line_size() const { return other_.shape().width() * other_.shape().channels(); }
  Index source_line_size() const { return source_.shape().width() * source_.shape().channels(); }
  float* other() const { return other_.data<float>(); }

  template <int kStride, class Body>
  HWY_INLINE void for_runs(Range lines, const float* line_of_zeros, const Body& body) const {
    const Index source_height = source_.shape().height(), source_width = source_.shape().width();
    const Index height = other_.shape().height(), width = other_.shape().width();
    const Index channels = other_.shape().channels();
    const Index across = across_, spread = spread_;
    const auto place_of = [spread](Index spread_out, Index extent) -> Index {
      const Index place = spread_out >> spread;
      return (spread_out & spread) == 0 && place >= 0 && place < extent ? place : -1;
    };
    Run<kStride> run;
    run.other_step = across * channels;
    for (Index line = lines.first; line < lines.end(); ++line) {
      for (int i = 0; i < 3; ++i) {
        const Index row = place_of(line % height * kStride - pad_top_ + i * down_, source_height);
        const Index first = (line / height * source_height + row) * source_width;
        if (row >= 0) source_.need({first, source_width});
        run.rows[i] = row < 0 ? line_of_zeros : source_.data<float>() + first * channels;
      }
      if (!writes_other_) other_.need({line * width, width});
      for (Index phase = 0; phase < across; ++phase) {
        for (Index first = phase; first < width; first += kRun * across) {
#pragma GCC unroll 16
          for (int j = 0; j < kColumns<kStride>; ++j)
            run.columns[j] =
                place_of(first * kStride + j * across - pad_left_, source_width) * channels;
          run.first_other = (line * width + first) * channels;
          run.count = kRun;
          while (first + (run.count - 1) * across >= width) --run.count;
          body(run);
        }
      }
      if (writes_other_) other_.note_finished({line * width, width}, channels);
    }
  }

 private:
  Pixels source_, other_;
  bool writes_other_;
  Index pad_top_, pad_left_;
  Index down_, across_;  // between taps
  Index spread_ = 0;     // 1 for a stride of 2
};

// Calls `body(pixel, tap, value)` with the value that each pixel of the run has under each tap.
template <int kStride, class Part, class Body>
HWY_INLINE void for_taps(const Run<kStride>& run, Index channel, Part part, const Body& body) {
#pragma GCC unroll 16
  for (int j = 0; j < kColumns<kStride>; ++j) {
    const Index column = run.columns[j];
    if (HWY_UNLIKELY(column < 0)) continue;
#pragma GCC unroll 16
    for (int i = 0; i < 3; ++i) {
      const float* from = run.rows[i] + channel + column;
      // The rows that the line before has not read.
      if (i >= 3 - kStride && j >= 3 - kStride)
        __builtin_prefetch(from + 2 * kRun * kStride * run.other_step, 0, 2);
      const Floats value = part.load(from);
#pragma GCC unroll 16
      for (int pixel = 0; pixel < kRun; ++pixel) {
        const int tap = j - pixel * kStride;
        if (tap >= 0 && tap < 3) body(pixel, 3 * i + tap, value);
      }
    }
  }
}

void pack_taps(const Convolution& op, const float* filters, float* taps, Index pitch) {
  const bool reversed = op.pass == Pass::backward_data;
  transpose_matrix({op.groups, kTaps, filters, kTaps, reversed ? taps + (kTaps - 1) * pitch : taps,
                    reversed ? -pitch : pitch});
}

// A member's scratch has a row for each tap, and then a line of zeros. `taps` are packed already,
// if there are any.
template <int kStride>
void convolve(const Convolution& op, const Overlay& overlay, Range lines, float* scratch,
              Index pitch, const float* taps) {
  const Index channels = op.groups;
  if (taps == nullptr) {
    pack_taps(op, op.filter.data<float>(), scratch, pitch);
    taps = scratch;
  }
  const Ending ending = ending_of(op, 0);
  float* target = overlay.other();
  const float* addend = op.accumulate ? target : ending.residual;
  overlay.for_runs<kStride>(
      lines, scratch + kTaps * pitch, [&](const Run<kStride>& run) LOCKSTEP_INLINED {
        for_vectors(channels, [&](Index c, auto part) LOCKSTEP_INLINED {
          Floats sums[kRun], weights[kTaps];
#pragma GCC unroll 16
          for (Floats& sum : sums) sum = ending.shift ? part.load(ending.shift + c) : zeros();
#pragma GCC unroll 16
          for (int tap = 0; tap < kTaps; ++tap) weights[tap] = Whole{}.load(taps + tap * pitch + c);
          for_taps(run, c, part, [&](int pixel, int tap, Floats value) LOCKSTEP_INLINED {
            sums[pixel] = hn::MulAdd(value, weights[tap], sums[pixel]);
          });
          Index at = run.first_other + c;
#pragma GCC unroll 16
          for (int j = 0; j < kRun; ++j, at += run.other_step) {
            if (HWY_UNLIKELY(j == run.count)) break;
            __builtin_prefetch(target + at + 2 * kRun * run.other_step, 0, 2);
            if (addend != nullptr) sums[j] += part.load(addend + at);
            part.store(ending.relu ? rectify(sums[j], ending.ceiling) : sums[j], target + at);
          }
        });
      });
}

template <int kStride>
void sum_gradient(const Convolution& op, const Overlay& overlay, Range lines, float* scratch,
                  Index pitch) {
  const Index channels = op.groups;
  const float* other = overlay.other();
  overlay.for_runs<kStride>(
      lines, scratch + kTaps * pitch, [&](const Run<kStride>& run) LOCKSTEP_INLINED {
        for_vectors(channels, [&](Index c, auto part) LOCKSTEP_INLINED {
          Floats dy[kRun], sums[kTaps];
          const float* from = other + run.first_other + c;
#pragma GCC unroll 16
          for (int j = 0; j < kRun; ++j, from += run.other_step) {
            __builtin_prefetch(from + 2 * kRun * run.other_step, 0, 2);
            dy[j] = HWY_LIKELY(j < run.count) ? part.load(from) : zeros();
          }
#pragma GCC unroll 16
          for (Floats& sum : sums) sum = zeros();
          for_taps(run, c, part, [&](int pixel, int tap, Floats value) LOCKSTEP_INLINED {
            sums[tap] = hn::MulAdd(value, dy[pixel], sums[tap]);
          });
#pragma GCC unroll 16
          for (int tap = 0; tap < kTaps; ++tap) {
            float* total = scratch + tap * pitch + c;
            Whole{}.store(sums[tap] + Whole{}.load(total), total);
          }
        });
      });
}

Task plan_pass(const Convolution& op) {
  const Overlay overlay(op);
  const int members = members_for(overlay.lines(), overlay.line_size());
  const Index pitch = odd_lines(op.groups);
  const Index size = kTaps * pitch + round_up(overlay.source_line_size(), kLine);
  const bool gradient = op.pass == Pass::backward_filter;
  const bool strides = op.window.rows.stride == 2 && op.pass != Pass::backward_data;
  const auto pack = [&](const float* filters, float* taps) { pack_taps(op, filters, taps, pitch); };
  const PackedFilters frozen =
      op.finish ? pack_once(op, "depthwise", kTaps * pitch, pack) : nullptr;
  return {members * size * Index{sizeof(float)}, [=](std::byte* workspace) {
            auto* scratch = reinterpret_cast<float*>(workspace);
            Team::run(members, [&](int member) {
              float* own = scratch + member * size;
              std::fill_n(own, size, 0.0F);
              const Range lines = even_share(overlay.lines(), members, member);
              if (gradient)
                return (strides ? sum_gradient<2> : sum_gradient<1>)(op, overlay, lines, own,
                                                                     pitch);
              (strides ? convolve<2> : convolve<1>)(op, overlay, lines, own, pitch, frozen.get());
            });
            if (!gradient) return;
            copy_matrix({members - 1, kTaps * pitch, scratch + size, size, scratch, 0, true});
            transpose_matrix({kTaps, op.groups, scratch, pitch, op.filter.data<float>(), kTaps});
          }};
}

}  // namespace
}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::cpu {

LOCKSTEP_DISPATCH(Task, plan_depthwise, Convolution, plan_pass)

}  // namespace lockstep::cpu
#endif
