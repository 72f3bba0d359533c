// A thread makes one strip of channels of one pixel of the target.

#include "kernels/api/formulas/permute.h"
#include "kernels/cuda/ops/pack.cuh"

namespace lockstep::cuda {
namespace {

template <class T>
struct PickPixelsBody {
  Picks rows, columns;
  Index source_height, source_width, height, width, channels;
  const T* source;
  T* target;

  __device__ __forceinline__ void operator()(Index index) const {
    const Strip strip(index, channels);
    const Index row = rows.source_of(strip.row / width % height, source_height);
    const Index column = columns.source_of(strip.row % width, source_width);
    const Index pixel =
        (strip.row / (height * width) * source_height + row) * source_width + column;
    Pack<T> values;
    if (row >= 0 && column >= 0)
      values = load(source + pixel * channels + strip.channel, strip.count);
    store(target + strip.row * channels + strip.channel, values, strip.count);
  }
};

template <class T>
struct PermuteBody {
  PermuteMap map;
  const T* source;
  T* target;

  __device__ __forceinline__ void operator()(Index index) const {
    const Strip strip(index, map.channels);
    const T* first = source + map.start_of(strip.row);
    Floats<> values;
#pragma unroll
    for (int i = 0; i < kStrip; ++i) {
      if (i < strip.count) values[i] = first[(strip.channel + i) * map.channel_step];
    }
    store(target + strip.row * map.channels + strip.channel, values, strip.count);
  }
};

}  // namespace

Launcher launcher_for(const PickPixels& op) {
  const Shape& from = op.source.shape();
  const Shape& to = op.target.shape();
  return with_type(op.source.dtype(), [&]<class T>(T) {
    return for_each(strips_in(to),
                    PickPixelsBody<T>{op.rows, op.columns, from[1], from[2], to[1], to[2], to[3],
                                      op.source.data<T>(), op.target.data<T>()});
  });
}

Launcher launcher_for(const Permute& op) {
  return with_type(op.source.dtype(), [&]<class T>(T) {
    return for_each(strips_in(op.target.shape()),
                    PermuteBody<T>{PermuteMap(op), op.source.data<T>(), op.target.data<T>()});
  });
}

}  // namespace lockstep::cuda
