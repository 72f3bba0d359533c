// A thread makes one strip of channels of one pixel. The backward passes gather from the windows
// that hold their pixel, so they need neither atomics nor a zeroed target.

#include "kernels/cuda/ops/pack.cuh"

namespace lockstep::cuda {
namespace {

struct Span {
  int first, end;
  __device__ __forceinline__ int size() const { return end - first; }
};

struct Axis {
  Slide slide;
  int inputs, outputs;

  // Where an output's window starts, which may be in the padding.
  __device__ __forceinline__ int origin(int output) const {
    return output * slide.stride - slide.pad_before;
  }

  __device__ __forceinline__ Span inputs_of(int output) const {
    return {max(origin(output), 0), min(origin(output) + slide.size, inputs)};
  }

  __device__ __forceinline__ Span outputs_of(int input) const {
    const int padded = input + slide.pad_before;
    return {padded < slide.size ? 0 : (padded - slide.size) / slide.stride + 1,
            min(padded / slide.stride + 1, outputs)};
  }
};

struct Pixel {
  Index sample;
  int slice, row, column;
};

// The pixel of that number among those of a batch.
__device__ __forceinline__ Pixel pixel_of(Index number, int depth, int height, int width) {
  const Index size = Index{depth} * height * width;
  const Index sample = number / size;
  const int within = static_cast<int>(number - sample * size);
  const int line = within / width;
  return {sample, line / height, line % height, within - line * width};
}

struct Pool {
  Axis deep, down, across;
  Index channels;

  Pool(const Window& window, const Shape& x, const Shape& y)
      : deep{window.slices, static_cast<int>(x.depth()), static_cast<int>(y.depth())},
        down{window.rows, static_cast<int>(x.height()), static_cast<int>(y.height())},
        across{window.columns, static_cast<int>(x.width()), static_cast<int>(y.width())},
        channels(x.channels()) {}

  __device__ __forceinline__ Pixel input(Index number) const {
    return pixel_of(number, deep.inputs, down.inputs, across.inputs);
  }

  __device__ __forceinline__ Pixel output(Index number) const {
    return pixel_of(number, deep.outputs, down.outputs, across.outputs);
  }

  __device__ __forceinline__ Index input_at(const Pixel& in) const {
    return (((in.sample * deep.inputs + in.slice) * down.inputs + in.row) * across.inputs +
            in.column) *
           channels;
  }

  __device__ __forceinline__ Index output_at(const Pixel& out) const {
    return (((out.sample * deep.outputs + out.slice) * down.outputs + out.row) * across.outputs +
            out.column) *
           channels;
  }

  // Of an input pixel in the window of an output pixel.
  __device__ __forceinline__ int place(const Pixel& in, const Pixel& out) const {
    const int row =
        (in.slice - deep.origin(out.slice)) * down.slide.size + in.row - down.origin(out.row);
    return row * across.slide.size + in.column - across.origin(out.column);
  }

  // Calls `visit(values, place)` for each pixel in the window of `out`, row by row.
  template <class T, class Visit>
  __device__ __forceinline__ void read_window(const T* x, const Pixel& out, const Strip& strip,
                                              Visit visit) const {
    for_pixels(out.sample, deep.inputs_of(out.slice), down.inputs_of(out.row),
               across.inputs_of(out.column), [&](const Pixel& in) {
                 visit(load(x + input_at(in) + strip.channel, strip.count), place(in, out));
               });
  }

  template <class Visit>
  __device__ __forceinline__ static void for_pixels(Index sample, Span slices, Span rows,
                                                    Span columns, Visit visit) {
    for (int slice = slices.first; slice < slices.end; ++slice) {
      for (int row = rows.first; row < rows.end; ++row) {
        for (int column = columns.first; column < columns.end; ++column)
          visit(Pixel{sample, slice, row, column});
      }
    }
  }

  __device__ __forceinline__ float share(const Pixel& out) const {
    return 1 /
           static_cast<float>(deep.inputs_of(out.slice).size() * down.inputs_of(out.row).size() *
                              across.inputs_of(out.column).size());
  }
};

template <class T>
struct MaxPoolBody {
  Pool pool;
  const T* x;
  T* y;
  std::uint8_t* winners;

  __device__ __forceinline__ void operator()(Index index) const {
    const Strip strip(index, pool.channels);
    const Pixel out = pool.output(strip.row);
    Floats<> largest;
    int places[kStrip] = {};
    bool first = true;
    pool.read_window(x, out, strip, [&](const Pack<T>& input, int place) {
#pragma unroll
      for (int i = 0; i < kStrip; ++i) {
        if (!first && (input[i] <= largest[i] || isnan(largest[i]))) continue;
        largest[i] = input[i];
        places[i] = place;
      }
      first = false;
    });
    const Index at = strip.row * pool.channels + strip.channel;
    store(y + at, largest, strip.count);
    if (!winners) return;
    Pack<std::uint8_t> packed;
#pragma unroll
    for (int i = 0; i < kStrip; ++i) packed.set_bits(i, places[i]);
    store(winners + at, packed, strip.count);
  }
};

template <class T>
struct AveragePoolBody {
  Pool pool;
  const T* x;
  T* y;

  __device__ __forceinline__ void operator()(Index index) const {
    const Strip strip(index, pool.channels);
    const Pixel out = pool.output(strip.row);
    Floats<> mean;
    pool.read_window(x, out, strip, [&](const Pack<T>& input, int /*place*/) {
#pragma unroll
      for (int i = 0; i < kStrip; ++i) mean[i] += input[i];
    });
    const float share = pool.share(out);
#pragma unroll
    for (int i = 0; i < kStrip; ++i) mean[i] *= share;
    store(y + strip.row * pool.channels + strip.channel, mean, strip.count);
  }
};

// Of a maximum with kWinners, else of an average.
template <class T, bool kWinners>
struct PoolBackwardBody {
  Pool pool;
  bool accumulate;
  const T* dy;
  const std::uint8_t* winners;
  T* dx;

  __device__ __forceinline__ void operator()(Index index) const {
    const Strip strip(index, pool.channels);
    const Pixel in = pool.input(strip.row);
    Floats<> sum;
    const auto gather = [&](const Pixel& out) {
      const Index at = pool.output_at(out) + strip.channel;
      const Pack<T> gradient = load(dy + at, strip.count);
      if constexpr (kWinners) {
        const Pack<std::uint8_t> won = load(winners + at, strip.count);
        const int place = pool.place(in, out);
#pragma unroll
        for (int i = 0; i < kStrip; ++i) sum[i] += won.bits(i) == place ? gradient[i] : 0;
      } else {
        const float share = pool.share(out);
#pragma unroll
        for (int i = 0; i < kStrip; ++i) sum[i] = fmaf(gradient[i], share, sum[i]);
      }
    };
    Pool::for_pixels(in.sample, pool.deep.outputs_of(in.slice), pool.down.outputs_of(in.row),
                     pool.across.outputs_of(in.column), gather);
    deposit(dx + strip.row * pool.channels + strip.channel, sum, strip.count, accumulate);
  }
};

template <bool kWinners>
Launcher pool_backward(const Window& window, const Tensor& dy, const Tensor& winners,
                       const Sink& dx) {
  return with_type(dy.dtype(), [&]<class T>(T) {
    return for_each(
        strips_in(dx.shape()),
        PoolBackwardBody<T, kWinners>{Pool(window, dx.shape(), dy.shape()), dx.accumulate,
                                      dy.data<T>(), winners.data<std::uint8_t>(), dx.data<T>()});
  });
}

}  // namespace

Launcher launcher_for(const MaxPool& op) {
  return with_type(op.x.dtype(), [&]<class T>(T) {
    return for_each(strips_in(op.y.shape()),
                    MaxPoolBody<T>{Pool(op.window, op.x.shape(), op.y.shape()), op.x.data<T>(),
                                   op.y.data<T>(), op.winners.data<std::uint8_t>()});
  });
}

Launcher launcher_for(const AveragePool& op) {
  return with_type(op.x.dtype(), [&]<class T>(T) {
    return for_each(strips_in(op.y.shape()),
                    AveragePoolBody<T>{Pool(op.window, op.x.shape(), op.y.shape()), op.x.data<T>(),
                                       op.y.data<T>()});
  });
}

Launcher launcher_for(const MaxPoolBackward& op) {
  return pool_backward<true>(op.window, op.dy, op.winners, op.dx);
}

Launcher launcher_for(const AveragePoolBackward& op) {
  return pool_backward<false>(op.window, op.dy, {}, op.dx);
}

}  // namespace lockstep::cuda
