// Moments and ChannelSums are one kernel: two sums for each channel, over all rows, of terms that
// are measured from a centre. The channels are cut into tiles, and several blocks share a tile's
// rows. The last of them to finish adds up what they found.

#include <algorithm>
#include <bit>

#include "kernels/api/formulas/batch_norm.h"
#include "kernels/cuda/ops/pack.cuh"
#include "kernels/cuda/ops/reduce.cuh"

namespace lockstep::cuda {
namespace {

constexpr int kThreads = 512;
constexpr int kWarps = kThreads / kWarp;
constexpr int kBlocksPerMultiprocessor = 2;
constexpr int kMostTileStrips = 8;  // a cache line of 16-bit channels
constexpr int kTileChannels = kMostTileStrips * kStrip;
constexpr int kTileSums = 2 * kTileChannels;  // all first sums, then all second ones
static_assert(kTileSums == 4 * kWarp, "a warp reads a block's sums as one float4 a lane");

template <class T, bool kWhole>
struct MomentTerms {
  static constexpr int kRowsAtOnce = 8 / sizeof(T);
  using Row = Pack<T>;

  Index rows, channels;
  const T* x;
  float* moments;

  __device__ __forceinline__ Row read(Index row, Index channel, int count) const {
    return load<kWhole>(x + row * channels + channel, count);
  }

  // A rough mean, the same in every thread. Sums around it do not cancel, however far the true
  // mean lies from zero.
  __device__ __forceinline__ Floats<> centre(Index channel, int count) const {
    Row samples[4];
#pragma unroll
    for (int s = 0; s < 4; ++s) samples[s] = read(rows * (2 * s + 1) / 9, channel, count);
    Floats<> centre;
#pragma unroll
    for (int i = 0; i < kStrip; ++i) {
      centre[i] = ((samples[0][i] + samples[1][i]) + (samples[2][i] + samples[3][i])) / 4;
    }
    return centre;
  }

  __device__ __forceinline__ void add(const Row& row, int i, float centre, float& sum,
                                      float& squares) const {
    const float distance = row[i] - centre;
    sum += distance;
    squares = fmaf(distance, distance, squares);
  }

  __device__ __forceinline__ void finish(Index channel, float centre, float sum,
                                         float squares) const {
    const double distance = static_cast<double>(sum) / static_cast<double>(rows);
    const double spread = squares - distance * sum;
    moments[channel] = static_cast<float>(rows);
    moments[channels + channel] = static_cast<float>(centre + distance);
    moments[2 * channels + channel] = static_cast<float>(spread < 0 ? 0 : spread);
  }
};

template <class T, bool kWhole>
struct GradientTerms {
  static constexpr int kRowsAtOnce = 4 / sizeof(T);
  struct Row {
    Pack<T> dy, x;
    unsigned mask = 0xff;
  };

  Index rows, channels;
  const T *dy, *x;
  const std::uint8_t* mask;
  const float* mean;
  float *sums, *centred_sums;

  __device__ __forceinline__ Row read(Index row, Index channel, int count) const {
    Row read{load<kWhole>(dy + row * channels + channel, count)};
    if (x) read.x = load<kWhole>(x + row * channels + channel, count);
    if (mask) read.mask = mask[row * ceil_div(channels, kStrip) + channel / kStrip];
    return read;
  }

  __device__ __forceinline__ Floats<> centre(Index channel, int count) const {
    Floats<> centre;
#pragma unroll
    for (int i = 0; i < kStrip; ++i) centre[i] = mean && i < count ? mean[channel + i] : 0;
    return centre;
  }

  __device__ __forceinline__ void add(const Row& row, int i, float centre, float& sum,
                                      float& centred_sum) const {
    const float gradient = masked(row.dy, row.mask, i);
    sum += gradient;
    centred_sum = fmaf(gradient, row.x[i] - centre, centred_sum);
  }

  __device__ __forceinline__ void finish(Index channel, float /*centre*/, float sum,
                                         float centred_sum) const {
    sums[channel] = sum;
    if (centred_sums) centred_sums[channel] = centred_sum;
  }
};

// Adds every `step`-th row from `row` down. Going backwards starts with what the op before wrote
// last and ends with what the op after reads first, both of which the L2 cache then holds.
template <class Terms>
__device__ __forceinline__ void add_rows(const Terms& terms, Index row, Index step, Index channel,
                                         const Floats<>& centre, Floats<>& first,
                                         Floats<>& second) {
  constexpr int kRows = Terms::kRowsAtOnce;
  const int count = count_below(channel, terms.channels);
  for (; row >= 0; row -= kRows * step) {
    typename Terms::Row rows[kRows];
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      if (row >= r * step) rows[r] = terms.read(row - r * step, channel, count);
    }
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      if (row < r * step) break;
#pragma unroll
      for (int i = 0; i < kStrip; ++i) terms.add(rows[r], i, centre[i], first[i], second[i]);
    }
  }
}

using WarpSums = float[kWarps][kTileSums];

__device__ __forceinline__ float add_warps(const WarpSums& of_warps, unsigned which) {
  float sum = 0;
#pragma unroll
  for (const auto& of_warp : of_warps) sum += of_warp[which];
  return sum;
}

// Replaces this block's sums by those of all blocks of its tile, if it is the last of them.
__device__ __forceinline__ bool gather_blocks(WarpSums& of_warps, float* partials,
                                              unsigned* tickets) {
  float* of_blocks = partials + Index{blockIdx.x} * gridDim.y * kTileSums;
  if (threadIdx.x < kTileSums) {
    of_blocks[blockIdx.y * kTileSums + threadIdx.x] = add_warps(of_warps, threadIdx.x);
  }
  if (!is_last_block(tickets + blockIdx.x, gridDim.y)) return false;
  const unsigned warp = threadIdx.x / kWarp, lane = threadIdx.x % kWarp;
  float4 sum{};
#pragma unroll 6
  for (unsigned block = warp; block < gridDim.y; block += kWarps) {
    const float4 part = __ldcg(reinterpret_cast<const float4*>(of_blocks) + block * kWarp + lane);
    sum = {sum.x + part.x, sum.y + part.y, sum.z + part.z, sum.w + part.w};
  }
  reinterpret_cast<float4*>(of_warps[warp])[lane] = sum;
  __syncthreads();
  return true;
}

// The grid is tiles x blocks of a tile. `tile_strips` is a power of two.
template <class Terms>
__global__ void __launch_bounds__(kThreads, kBlocksPerMultiprocessor)
    sum_tile(Terms terms, int tile_strips, float* partials, unsigned* tickets) {
  __shared__ __align__(16) WarpSums of_warps;
  __shared__ float centres[kTileChannels];
  const int thread = static_cast<int>(threadIdx.x);
  const int warp = thread / kWarp, lane = thread % kWarp;
  const Index tile_start = Index{blockIdx.x} * tile_strips * kStrip;
  const Index channel = tile_start + thread % tile_strips * kStrip;
  const Index block_rows = kThreads / tile_strips;

  Floats<> centre, first, second;
  if (channel < terms.channels) {
    centre = terms.centre(channel, count_below(channel, terms.channels));
    const Index row = terms.rows - 1 - (blockIdx.y * block_rows + thread / tile_strips);
    add_rows(terms, row, gridDim.y * block_rows, channel, centre, first, second);
  }
  for (int distance = kWarp / 2; distance >= tile_strips; distance /= 2) {
#pragma unroll
    for (int i = 0; i < kStrip; ++i) {
      first[i] += __shfl_xor_sync(kAllLanes, first[i], distance);
      second[i] += __shfl_xor_sync(kAllLanes, second[i], distance);
    }
  }
#pragma unroll
  for (int i = 0; i < kStrip; ++i) {
    if (lane >= kMostTileStrips) break;
    of_warps[warp][lane * kStrip + i] = first[i];
    of_warps[warp][kTileChannels + lane * kStrip + i] = second[i];
    if (warp == 0) centres[lane * kStrip + i] = centre[i];
  }
  __syncthreads();
  if (gridDim.y > 1 && !gather_blocks(of_warps, partials, tickets)) return;
  if (thread < tile_strips * kStrip && tile_start + thread < terms.channels) {
    terms.finish(tile_start + thread, centres[thread], add_warps(of_warps, thread),
                 add_warps(of_warps, kTileChannels + thread));
  }
}

// One wave of blocks at most, so that none waits for a multiprocessor.
template <class Terms>
Launcher sum_columns(const Terms& terms, const Gpu& gpu) {
  const Index strips = ceil_div(terms.channels, kStrip);
  const auto tile_strips =
      static_cast<int>(std::bit_ceil<unsigned>(std::min<Index>(strips, kMostTileStrips)));
  const Index tiles = ceil_div(strips, tile_strips);
  const Index wave = std::min(gpu.multiprocessors * kBlocksPerMultiprocessor, Queue::kTickets);
  const Index useful = ceil_div(terms.rows, kThreads / tile_strips * Terms::kRowsAtOnce);
  const Index blocks = std::clamp<Index>(wave / tiles, 1, useful);
  const auto enqueue = [=](const Queue& queue) {
    launch(queue, dim3(tiles, blocks), kThreads, sum_tile<Terms>, terms, tile_strips,
           reinterpret_cast<float*>(queue.workspace), queue.tickets);
  };
  return {enqueue, blocks > 1 ? tiles * blocks * kTileSums * Index{sizeof(float)} : 0};
}

}  // namespace

Launcher launcher_for(const Moments& op, const Gpu& gpu) {
  return with_strips(op.x, [&]<class T, bool kWhole>(T, std::bool_constant<kWhole>) {
    const Shape& shape = op.x.shape();
    return sum_columns(MomentTerms<T, kWhole>{shape.rows(), shape.channels(), op.x.data<T>(),
                                              op.moments.data<float>()},
                       gpu);
  });
}

Launcher launcher_for(const ChannelSums& op, const Gpu& gpu) {
  return with_strips(op.dy, [&]<class T, bool kWhole>(T, std::bool_constant<kWhole>) {
    const Shape& shape = op.dy.shape();
    return sum_columns(
        GradientTerms<T, kWhole>{shape.rows(), shape.channels(), op.dy.data<T>(), op.x.data<T>(),
                                 op.mask.data<std::uint8_t>(), op.mean.data<float>(),
                                 op.sum.data<float>(), op.centred_sum.data<float>()},
        gpu);
  });
}

Launcher launcher_for(const BatchNormCoefficients& op) {
  return for_each(BatchNormCoefficientsFormula(op));
}

Launcher launcher_for(const BatchNormGradients& op) {
  return for_each(BatchNormGradientsFormula(op));
}

Launcher launcher_for(const FrozenCoefficients& op) {
  return for_each(FrozenCoefficientsFormula(op));
}

Launcher launcher_for(const TrackStatistics& op) { return for_each(TrackStatisticsFormula(op)); }

}  // namespace lockstep::cuda
