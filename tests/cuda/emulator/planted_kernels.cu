#include "kernels/cuda/ops/pack.cuh"
#include "kernels/cuda/ops/reduce.cuh"
#include "tests/cuda/emulator/planted.h"

namespace lockstep::cuda {
namespace {

using Kernel = void (*)(const float* in, float* out, bool bug);

template <Kernel kKernel, int kBlocks = 1>
void run(Bench& bench, bool bug) {
  launch({bench.first.get()}, kBlocks, Bench::kCount, kKernel, Bench::floats(bench.a),
         Bench::floats(bench.b), bug);
}

__global__ void read_past_the_end(const float* in, float* out, bool bug) {
  out[threadIdx.x] = in[threadIdx.x + (bug ? 1 : 0)];
}

__global__ void load_misaligned(const float* in, float* out, bool bug) {
  out[threadIdx.x] = load<true>(in + (bug ? 1 : 4), kStrip)[threadIdx.x % kStrip];
}

__global__ void skip_a_barrier(const float* in, float* out, bool bug) {
  __shared__ float values[Bench::kCount];
  values[threadIdx.x] = in[threadIdx.x];
  if (!bug) __syncthreads();
  // In the order in which the emulator runs threads, the value is there in time.
  out[threadIdx.x] = values[threadIdx.x / 2];
}

__global__ void read_fresh_shared_memory(const float* in, float* out, bool bug) {
  __shared__ float values[Bench::kCount];
  if (!bug || threadIdx.x > 0) values[threadIdx.x] = in[threadIdx.x];
  __syncthreads();
  out[threadIdx.x] = values[Bench::kCount - 1 - threadIdx.x];
}

__global__ void leave_before_a_barrier(const float* /*in*/, float* /*out*/, bool bug) {
  if (bug && threadIdx.x > 40) return;
  __syncthreads();
}

__global__ void leave_before_a_shuffle(const float* in, float* out, bool bug) {
  if (bug && threadIdx.x > 40) return;
  out[threadIdx.x] = warp_sum(in[threadIdx.x]);
}

__global__ void add_without_atomics(const float* in, float* out, bool bug) {
  out[bug ? 0 : threadIdx.x] += in[threadIdx.x];
}

// The second block reads what the first has written.
__global__ void skip_a_fence(const float* in, float* out, bool bug) {
  if (threadIdx.x > 0) return;
  out[blockIdx.x] = in[0];
  if (!bug) __threadfence();
  if (atomicInc(reinterpret_cast<unsigned*>(out + 2), 1) == 1)
    out[3] = __ldcg(out + 1 - blockIdx.x);
}

__global__ void fill_kernel(float* target, float value) { target[threadIdx.x] = value; }

void launch_no_blocks(Bench& bench, bool bug) {
  launch({bench.first.get()}, bug ? 0 : 1, Bench::kCount, fill_kernel, Bench::floats(bench.a),
         1.0F);
}

}  // namespace

void fill(cudaStream_t stream, float* target, float value) {
  launch({stream}, 1, Bench::kCount, fill_kernel, target, value);
}

std::map<std::string, Plant> planted_kernels() {
  return {{"read_past_the_end", run<read_past_the_end>},
          {"misaligned_load", run<load_misaligned>},
          {"missing_barrier", run<skip_a_barrier>},
          {"fresh_shared_memory", run<read_fresh_shared_memory>},
          {"divergent_barrier", run<leave_before_a_barrier>},
          {"divergent_shuffle", run<leave_before_a_shuffle>},
          {"racing_threads", run<add_without_atomics>},
          {"missing_fence", run<skip_a_fence, 2>},
          {"empty_grid", launch_no_blocks}};
}

}  // namespace lockstep::cuda
