// Sums over rows. Blocks of a fixed number of rows are summed in f32, and the blocks' sums in f64,
// so the error does not grow with the batch and the threads do not show in the result.
#include <array>
#include <bit>

#include "kernels/cpu/plan.h"
#include "kernels/cpu/row_kernel.h"
#include "kernels/cpu/team.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/vector/statistics.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/vector/bundles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {
namespace {

// Rows that one bundle of channels goes down at a time: few enough to prefetch side by side.
constexpr Index kStripRows = 4;

// A block's entry in the table has two sums, and the values that they are taken around.
constexpr Index kEntryRows = 3;
constexpr Index kStretchValues = 65536;  // read in rising order, for the prefetchers

// A block should fit the cache, and have many more rows than its entry.
Index block_rows(const Shape& shape) {
  constexpr std::uint64_t kBlockValues = 16384;
  return std::clamp<Index>(std::bit_floor(kBlockValues / shape.channels()), 64, 512);
}

// Fills `sums`, [2, channels], with the sums of what `terms(row, channel, bundle, first, second)`
// adds. Strips hide the order of memory from the processor, so the `inputs` are fetched by hand.
template <std::size_t kInputs, class Terms>
HWY_INLINE void sum_block(Range rows, Index channels, Index joined, float* sums,
                          const std::array<const float*, kInputs>& inputs, const Terms& terms) {
  constexpr Index kLeastLead = 1024;
  alignas(64) float room[2 * kLongestJoinedRow];
  const Index length = joined * channels;
  float* const totals = joined > 1 ? room : sums;
  std::fill_n(totals, 2 * length, 0.0F);
  const auto add_strip = [&](Index top, Index bottom, Index width) LOCKSTEP_INLINED {
    Index ahead = top * channels + std::max(kStripRows * length, kLeastLead);
    for_bundles(width, [&](Index c, auto bundle) LOCKSTEP_INLINED {
      typename decltype(bundle)::Values first, second;
      bundle.load(totals + c, first);
      bundle.load(totals + length + c, second);
      for (Index row = top; row < bottom; row += joined) {
#pragma GCC unroll 16
        for (const float* input : inputs) bundle.fetch(input + ahead);
        ahead += bundle.kCount * bundle.part.count;
        terms(row, c, bundle, first, second);
      }
      bundle.store(first, totals + c);
      bundle.store(second, totals + length + c);
    });
  };
  const Index last = rows.end() - rows.count % joined;
  for (Index top = rows.first; top < rows.end();) {
    const Index bottom = top < last ? std::min(top + kStripRows * joined, last) : rows.end();
    add_strip(top, bottom, std::min(bottom - top, joined) * channels);
    top = bottom;
  }
  for (Index half = 0; joined > 1 && half < 2; ++half) {
    for_vectors(channels, [&](Index c, auto part) LOCKSTEP_INLINED {
      Floats sum = zeros();
      for (Index at = half * length; at < (half + 1) * length; at += channels)
        sum += part.load(totals + at + c);
      part.store(sum, sums + half * channels + c);
    });
  }
}

// `sum(op, rows, sums)` fills one block's entry of a table, and `finish(op, table, channels)`
// merges them.
template <class Request, class Sum, class Finish>
RowKernel sum_by_blocks(const Request& op, const Shape& shape, Sum sum, Finish finish) {
  const Index unit = block_rows(shape), blocks = ceil_div(shape.rows(), unit);
  const Index entry = kEntryRows * shape.channels();
  return {.unit = unit,
          .workspace_bytes = blocks * entry * Index{sizeof(float)},
          .run =
              [=](Range rows, std::byte* workspace) {
                float* sums = reinterpret_cast<float*>(workspace) + rows.first / unit * entry;
                for (Index top = rows.first; top < rows.end(); top += unit, sums += entry)
                  sum(op, {top, std::min(unit, rows.end() - top)}, sums);
              },
          .finish =
              [=](std::byte* workspace) {
                // In whole lines, so that the threads do not decide which channels are vectorised.
                const Index channels = shape.channels();
                share_out(ceil_div(channels, kLine), 4 * blocks * kLine, [&](Range lines) {
                  const Index first = lines.first * kLine;
                  finish(op, reinterpret_cast<float*>(workspace),
                         {first, std::min(lines.count * kLine, channels - first)});
                });
              }};
}

// From the end, which the op before has left in the cache, to the start, where the next begins.
Task sum_at_once(const RowKernel& kernel, const Shape& shape) {
  const Index unit = kernel.unit, rows = shape.rows();
  const Index stretch = ceil_div(kStretchValues, unit * shape.channels());
  return {kernel.workspace_bytes, [=](std::byte* workspace) {
            share_out(ceil_div(rows, unit), unit * shape.channels(), [&](Range blocks) {
              for (Index end = blocks.end(); end > blocks.first; end -= stretch) {
                const Index top = std::max(end - stretch, blocks.first) * unit;
                kernel.run({top, std::min(end * unit, rows) - top}, workspace);
              }
            });
            kernel.finish(workspace);
          }};
}

// Calls `body(first channel, count)` on runs of at most kLine, whose sums fit on the stack. The
// count of whole runs is a constant, so that the compiler vectorises them.
template <class Body>
void for_lines(Range channels, const Body& body) {
  Index first = channels.first;
  for (; first + kLine <= channels.end(); first += kLine)
    body(first, std::integral_constant<Index, kLine>());
  if (first < channels.end()) body(first, channels.end() - first);
}

// Distances from the block's first row stay small wherever the mean is.
void sum_distances(const Moments& op, Range rows, float* sums) {
  const Index channels = op.x.shape().channels(), joined = rows_to_join(channels);
  const float* x = op.x.data<float>();
  std::copy_n(x + rows.first * channels, channels, sums + 2 * channels);
  const Repeated pivots(sums + 2 * channels, channels, joined);
  const float* pivot = pivots.get();
  sum_block(rows, channels, joined, sums, std::array{x},
            [&](Index row, Index c, auto bundle, auto& sum, auto& squares) LOCKSTEP_INLINED {
              bundle.each([&](int i, Index at) LOCKSTEP_INLINED {
                const Floats distance = bundle.part.load(x + row * channels + c + at) -
                                        bundle.part.load(pivot + c + at);
                sum[i] += distance;
                squares[i] = hn::MulAdd(distance, distance, squares[i]);
              });
            });
}

void finish_moments(const Moments& op, const float* table, Range share) {
  const Index channels = op.x.shape().channels();
  const Index rows = op.x.shape().rows(), unit = block_rows(op.x.shape());
  for_lines(share, [&](Index first, auto length) HWY_ATTR {
    double sums[kLine] = {}, squares[kLine] = {};  // of distances from the very first row
    const float* entry = table + first;
    const float* origin = entry + 2 * channels;
    for (Index top = 0; top < rows; top += unit, entry += kEntryRows * channels) {
      const double count = std::min(unit, rows - top);
      for (Index c = 0; c < length; ++c) {
        const double shift = double{entry[2 * channels + c]} - origin[c];
        sums[c] += entry[c] + count * shift;
        squares[c] += entry[channels + c] + shift * (2.0 * entry[c] + count * shift);
      }
    }
    float* moments = op.moments.data<float>() + first;
    for (Index c = 0; c < length; ++c) {
      moments[c] = static_cast<float>(rows);
      moments[channels + c] = static_cast<float>(origin[c] + sums[c] / rows);
      moments[2 * channels + c] =
          static_cast<float>(std::max(squares[c] - sums[c] * sums[c] / rows, 0.0));
    }
  });
}

void sum_gradients(const ChannelSums& op, Range rows, float* sums) {
  const Index channels = op.dy.shape().channels(), joined = rows_to_join(channels);
  const Index mask_bytes = ceil_div(channels, 8);
  const float *dy = op.dy.data<float>(), *x = op.x.data<float>();
  const auto* mask = op.mask.data<std::uint8_t>();
  const Repeated means(op.mean.data<float>(), channels, joined);
  const float* mean = means.get();
  sum_block(rows, channels, joined, sums, std::array{dy, x ? x : dy},
            [&](Index row, Index c, auto bundle, auto& sum, auto& centred) LOCKSTEP_INLINED {
              const Index first = row * channels + c;
              typename decltype(bundle)::Values g;
              bundle.load(dy + first, g);
              if (mask) bundle.apply_mask(mask + row * mask_bytes, c, g);
              bundle.each([&](int i, Index) LOCKSTEP_INLINED { sum[i] += g[i]; });
              if (x == nullptr) return;
              bundle.each([&](int i, Index at) LOCKSTEP_INLINED {
                const Floats distance =
                    bundle.part.load(x + first + at) - bundle.part.load(mean + c + at);
                centred[i] = hn::MulAdd(g[i], distance, centred[i]);
              });
            });
}

void finish_gradients(const ChannelSums& op, const float* table, Range share) {
  const Index channels = op.dy.shape().channels();
  const Index blocks = ceil_div(op.dy.shape().rows(), block_rows(op.dy.shape()));
  for_lines(share, [&](Index first, auto length) HWY_ATTR {
    double sums[kLine] = {}, centred[kLine] = {};
    const float* entry = table + first;
    for (Index block = 0; block < blocks; ++block, entry += kEntryRows * channels) {
      for (Index c = 0; c < length; ++c) {
        sums[c] += entry[c];
        centred[c] += entry[channels + c];
      }
    }
    std::copy_n(sums, Index{length}, op.sum.data<float>() + first);
    if (op.centred_sum) std::copy_n(centred, Index{length}, op.centred_sum.data<float>() + first);
  });
}

RowKernel moments_by_rows(const Moments& op) {
  return sum_by_blocks(op, op.x.shape(), sum_distances, finish_moments);
}

RowKernel channel_sums_by_rows(const ChannelSums& op) {
  return sum_by_blocks(op, op.dy.shape(), sum_gradients, finish_gradients);
}

Task plan_moments(const Moments& op) { return sum_at_once(moments_by_rows(op), op.x.shape()); }

Task plan_channel_sums(const ChannelSums& op) {
  return sum_at_once(channel_sums_by_rows(op), op.dy.shape());
}

}  // namespace
}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::cpu {

LOCKSTEP_DISPATCH(Task, plan, Moments, plan_moments)
LOCKSTEP_DISPATCH(Task, plan, ChannelSums, plan_channel_sums)
LOCKSTEP_DISPATCH(RowKernel, plan_by_rows, Moments, moments_by_rows)
LOCKSTEP_DISPATCH(RowKernel, plan_by_rows, ChannelSums, channel_sums_by_rows)

}  // namespace lockstep::cpu
#endif
