#include <algorithm>

#include "kernels/api/formulas/permute.h"
#include "kernels/cpu/plan.h"
#include "kernels/cpu/team.h"

namespace lockstep::cpu {
namespace {

void pick_line(const PickPixels& op, Index line) {
  const Shape& from = op.source.shape();
  const Shape& to = op.target.shape();
  const Index channels = to[3];
  const Index row = op.rows.source_of(line % to[1], from[1]);
  float* target = op.target.data<float>() + line * to[2] * channels;
  for (Index j = 0; j < to[2]; ++j, target += channels) {
    const Index column = op.columns.source_of(j, from[2]);
    if (row < 0 || column < 0) {
      std::fill_n(target, channels, 0.0F);
    } else {
      const Index pixel = (line / to[1] * from[1] + row) * from[2] + column;
      std::copy_n(op.source.data<float>() + pixel * channels, channels, target);
    }
  }
}

}  // namespace

Task plan(const PickPixels& op) {
  return {.run = [op](std::byte*) {
    const Shape& to = op.target.shape();
    share_out(to[0] * to[1], to[2] * to[3], [&](Range lines) {
      for (Index line = lines.first; line < lines.end(); ++line) pick_line(op, line);
    });
  }};
}

Task plan(const Permute& op) {
  return {.run = [op, map = PermuteMap(op)](std::byte*) {
    share_out(op.target.shape().rows(), map.channels, [&](Range rows) {
      for (Index row = rows.first; row < rows.end(); ++row) {
        const float* source = op.source.data<float>() + map.start_of(row);
        float* target = op.target.data<float>() + row * map.channels;
        for (Index c = 0; c < map.channels; ++c) target[c] = source[c * map.channel_step];
      }
    });
  }};
}

}  // namespace lockstep::cpu
