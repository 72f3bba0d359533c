// Sums over rows. Blocks of a fixed number of rows are summed in f32, and the blocks' sums in f64,
// so the error does not grow with the batch and the threads do not show in the result.
#include <array>

#include "kernels/cpu/plan.h"
#include "kernels/cpu/team.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/vector/statistics.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/vector/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {
namespace {

constexpr Index kBlockRows = 256;
// Rows that one vector of channels goes down at a time: few enough to prefetch side by side.
constexpr Index kStripRows = 8;

constexpr Index kStretchValues = 65536;  // read in rising order, for the prefetchers

Range rows_of_block(const Shape& shape, Index block) {
  return {block * kBlockRows, std::min(kBlockRows, shape.rows() - block * kBlockRows)};
}

// Fills `sums`, [2, channels], by calling `add(row, channel, part, first_sum, second_sum)`. Strips
// hide the order of memory from the processor, so the two `inputs` are fetched ahead by hand.
template <class Add>
HWY_INLINE void sum_block(Range rows, Index channels, float* sums,
                          std::array<const float*, 2> inputs, const Add& add) {
  constexpr Index kLeastLead = 1024;
  std::fill_n(sums, 2 * channels, 0.0F);
  for (Index top = rows.first; top < rows.end(); top += kStripRows) {
    const Index bottom = std::min(top + kStripRows, rows.end());
    Index ahead = top * channels + std::max(kStripRows * channels, kLeastLead);
    for_vectors(channels, [&](Index c, auto part) LOCKSTEP_INLINED {
      Floats first = zeros();
      Floats second = zeros();
      for (Index row = top; row < bottom; ++row, ahead += part.count) {
        if (inputs[0]) __builtin_prefetch(inputs[0] + ahead, 0, 2);
        if (inputs[1]) __builtin_prefetch(inputs[1] + ahead, 0, 2);
        add(row, c, part, first, second);
      }
      part.store(first + part.load(sums + c), sums + c);
      part.store(second + part.load(sums + channels + c), sums + channels + c);
    });
  }
}

// `sum(op, rows, sums)` fills one block's entry of a table, and `finish(op, table, channels)`
// merges them.
template <class Request, class Sum, class Finish>
Task plan_sums(const Request& op, const Shape& shape, Sum sum, Finish finish) {
  const Index blocks = ceil_div(shape.rows(), kBlockRows);
  const Index entry = 2 * shape.channels();
  const Index stretch = ceil_div(kStretchValues, kBlockRows * shape.channels());
  return {blocks * entry * Index{sizeof(float)}, [=](std::byte* workspace) {
            auto* table = reinterpret_cast<float*>(workspace);
            share_out(blocks, kBlockRows * shape.channels(), [&](Range share) {
              // From the end, which the op before has left in the cache, to the start, where the
              // next begins.
              for (Index end = share.end(); end > share.first; end -= stretch) {
                for (Index block = std::max(end - stretch, share.first); block < end; ++block) {
                  sum(op, rows_of_block(shape, block), table + block * entry);
                }
              }
            });
            share_out(shape.channels(), 4 * blocks, [&](Range share) { finish(op, table, share); });
          }};
}

// Distances from the block's first row stay small wherever the mean is.
void sum_distances(const Moments& op, Range rows, float* sums) {
  const Index channels = op.x.shape().channels();
  const float* x = op.x.data<float>();
  const float* pivot = x + rows.first * channels;
  sum_block(rows, channels, sums, {x, nullptr},
            [&](Index row, Index c, auto part, Floats& sum, Floats& squares) LOCKSTEP_INLINED {
              const Floats distance = part.load(x + row * channels + c) - part.load(pivot + c);
              sum += distance;
              squares = hn::MulAdd(distance, distance, squares);
            });
}

void finish_moments(const Moments& op, const float* table, Range share) {
  const Index channels = op.x.shape().channels();
  const Index rows = op.x.shape().rows();
  const float* x = op.x.data<float>();
  float* moments = op.moments.data<float>();
  for (Index c = share.first; c < share.end(); ++c) {
    double sum = 0;  // of distances from the very first row
    double squares = 0;
    const float* entry = table + c;
    for (Index top = 0; top < rows; top += kBlockRows, entry += 2 * channels) {
      const double shift = double{x[top * channels + c]} - x[c];
      const double moved = std::min(kBlockRows, rows - top) * shift;
      sum += entry[0] + moved;
      squares += entry[channels] + shift * (2.0 * entry[0] + moved);
    }
    moments[c] = static_cast<float>(rows);
    moments[channels + c] = static_cast<float>(x[c] + sum / rows);
    moments[2 * channels + c] = static_cast<float>(std::max(squares - sum * sum / rows, 0.0));
  }
}

void sum_gradients(const ChannelSums& op, Range rows, float* sums) {
  const Index channels = op.dy.shape().channels();
  const Index mask_bytes = ceil_div(channels, 8);
  const float* dy = op.dy.data<float>();
  const auto* mask = op.mask.data<std::uint8_t>();
  const float* x = op.x.data<float>();
  const float* mean = op.mean.data<float>();
  sum_block(rows, channels, sums, {dy, x},
            [&](Index row, Index c, auto part, Floats& sum, Floats& centred) LOCKSTEP_INLINED {
              const Index at = row * channels + c;
              Floats g = part.load(dy + at);
              if (mask) g = hn::IfThenElseZero(load_flags(mask + row * mask_bytes, c, part), g);
              sum += g;
              if (x) centred = hn::MulAdd(g, part.load(x + at) - part.load(mean + c), centred);
            });
}

void finish_gradients(const ChannelSums& op, const float* table, Range share) {
  const Index channels = op.dy.shape().channels();
  const Index blocks = ceil_div(op.dy.shape().rows(), kBlockRows);
  for (Index c = share.first; c < share.end(); ++c) {
    double sum = 0;
    double centred = 0;
    for (Index block = 0; block < blocks; ++block) {
      sum += table[2 * block * channels + c];
      centred += table[(2 * block + 1) * channels + c];
    }
    op.sum.data<float>()[c] = static_cast<float>(sum);
    if (op.centred_sum) op.centred_sum.data<float>()[c] = static_cast<float>(centred);
  }
}

Task plan_moments(const Moments& op) {
  return plan_sums(op, op.x.shape(), sum_distances, finish_moments);
}

Task plan_channel_sums(const ChannelSums& op) {
  return plan_sums(op, op.dy.shape(), sum_gradients, finish_gradients);
}

}  // namespace
}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::cpu {

LOCKSTEP_DISPATCH(Task, plan, Moments, plan_moments)
LOCKSTEP_DISPATCH(Task, plan, ChannelSums, plan_channel_sums)

}  // namespace lockstep::cpu
#endif
