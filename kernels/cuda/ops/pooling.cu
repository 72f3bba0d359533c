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
  int row, column;

  __device__ __forceinline__ Pixel(Index number, int height, int width)
      : sample(number / (Index{height} * width)),
        row(static_cast<int>(number - sample * height * width) / width),
        column(static_cast<int>(number - (sample * height + row) * width)) {}
};

struct Pool {
  Axis down, across;
  Index channels;

  Pool(const Window& window, const Shape& x, const Shape& y)
      : down{window.rows, static_cast<int>(x[1]), static_cast<int>(y[1])},
        across{window.columns, static_cast<int>(x[2]), static_cast<int>(y[2])},
        channels(x[3]) {}

  __device__ __forceinline__ Index input_at(Index sample, int row, int column) const {
    return ((sample * down.inputs + row) * across.inputs + column) * channels;
  }

  __device__ __forceinline__ Index output_at(Index sample, int row, int column) const {
    return ((sample * down.outputs + row) * across.outputs + column) * channels;
  }

  // Of an input pixel in the window of an output pixel.
  __device__ __forceinline__ int place(int row, int column, int out_row, int out_column) const {
    return (row - down.origin(out_row)) * across.slide.size + column - across.origin(out_column);
  }

  // Calls `visit(values, place)` for each pixel in the window of `out`, row by row.
  template <class T, class Visit>
  __device__ __forceinline__ void read_window(const T* x, const Pixel& out, const Strip& strip,
                                              Visit visit) const {
    const Span rows = down.inputs_of(out.row), columns = across.inputs_of(out.column);
    for (int row = rows.first; row < rows.end; ++row) {
      for (int column = columns.first; column < columns.end; ++column) {
        visit(load(x + input_at(out.sample, row, column) + strip.channel, strip.count),
              place(row, column, out.row, out.column));
      }
    }
  }

  __device__ __forceinline__ float share(int out_row, int out_column) const {
    return 1 /
           static_cast<float>(down.inputs_of(out_row).size() * across.inputs_of(out_column).size());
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
    const Pixel out(strip.row, pool.down.outputs, pool.across.outputs);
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
    const Pixel out(strip.row, pool.down.outputs, pool.across.outputs);
    Floats<> mean;
    pool.read_window(x, out, strip, [&](const Pack<T>& input, int /*place*/) {
#pragma unroll
      for (int i = 0; i < kStrip; ++i) mean[i] += input[i];
    });
    const float share = pool.share(out.row, out.column);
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
    const Pixel in(strip.row, pool.down.inputs, pool.across.inputs);
    const Span rows = pool.down.outputs_of(in.row), columns = pool.across.outputs_of(in.column);
    Floats<> sum;
    for (int row = rows.first; row < rows.end; ++row) {
      for (int column = columns.first; column < columns.end; ++column) {
        const Index at = pool.output_at(in.sample, row, column) + strip.channel;
        const Pack<T> gradient = load(dy + at, strip.count);
        if constexpr (kWinners) {
          const Pack<std::uint8_t> won = load(winners + at, strip.count);
          const int place = pool.place(in.row, in.column, row, column);
#pragma unroll
          for (int i = 0; i < kStrip; ++i) sum[i] += won.bits(i) == place ? gradient[i] : 0;
        } else {
          const float share = pool.share(row, column);
#pragma unroll
          for (int i = 0; i < kStrip; ++i) sum[i] = fmaf(gradient[i], share, sum[i]);
        }
      }
    }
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
