// Times the three passes of convolutions on one CPU thread, in the thread's own time.
//
//   conv_benchmark [--bf16] [SAMPLES,SIZE,CHANNELS,FILTERS,WINDOW,STRIDE,GROUPS[,DILATION[,DEPTH]]
//   ...]
//
// With a depth, the samples are volumes and the window is a cube.
#include <algorithm>
#include <cmath>
#include <ctime>
#include <sstream>

#include "kernels/base/format.h"
#include "kernels/cpu/cpu_device.h"
#include "kernels/mpi/runtime.h"

namespace lockstep {
namespace {

// One or two of each class of shape in the built-in networks.
const std::vector<std::string> kShapes{
    "64,32,16,16,3,1,1",     "64,16,32,32,3,1,1",     "64,8,64,64,3,1,1",
    "64,32,64,64,3,1,1",     "64,16,128,128,3,1,1",   "64,8,256,256,3,1,1",
    "64,4,512,512,3,1,1",    "8,14,256,256,3,1,1",    "8,7,512,512,3,1,1",
    "64,32,3,16,3,1,1",      "8,224,3,64,7,2,1",      "64,32,16,32,3,2,1",
    "64,32,64,128,3,2,1",    "8,14,512,512,3,2,1",    "8,56,64,256,1,1,1",
    "8,56,256,64,1,1,1",     "8,14,1024,256,1,1,1",   "8,7,512,2048,1,1,1",
    "8,28,512,1024,1,2,1",   "4,19,728,728,1,1,1",    "4,19,728,728,3,1,728",
    "4,147,128,128,3,1,128", "2,48,512,256,3,1,1,18", "2,48,728,728,3,1,728,2",
    "1,64,4,32,3,1,1,1,64",  "1,64,32,32,3,1,1,1,64", "1,16,128,128,3,1,1,1,16"};

double thread_seconds() {
  timespec now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return static_cast<double>(now.tv_sec) + 1e-9 * static_cast<double>(now.tv_nsec);
}

double best_seconds(Device& device, const Op& op) {
  const auto kernel = device.prepare(op);
  const auto workspace = device.allocate(kernel->workspace_bytes(), Memory::device);
  double best = INFINITY;
  for (int run = 0; run < 8; ++run) {
    const double start = thread_seconds();
    kernel->launch(Lane::compute, workspace.get());
    best = std::min(best, thread_seconds() - start);
  }
  return best;
}

void measure(Device& device, std::string shape) {
  std::ranges::replace(shape, ',', ' ');
  int samples = 0, size = 0, channels = 0, filters = 0, window = 0, stride = 0, groups = 0;
  int dilation = 1, depth = 0;
  std::istringstream(shape) >> samples >> size >> channels >> filters >> window >> stride >>
      groups >> dilation >> depth;
  if (std::min({samples, size, channels, filters, window, stride, groups, dilation}) < 1 ||
      depth < 0 || channels % groups != 0 || filters % groups != 0) {
    reject("'{}' is not seven to nine positive numbers whose seventh divides channels and filters",
           shape);
  }
  const auto make = [&](Index count, Index slices, Index side, Index values) {
    const Shape image{side, side, values};
    Tensor tensor(DType::f32, (depth > 0 ? image.batched(slices) : image).batched(count));
    device.give_memory(tensor);
    std::fill_n(tensor.data<float>(), tensor.elements(), 0.01F);
    return tensor;
  };
  const Slide slide{window, stride, window / 2 * dilation, window / 2 * dilation, dilation};
  const Window sweep{slide, slide, depth > 0 ? slide : Slide()};
  const Tensor x = make(samples, depth, size, channels);
  const Tensor filter = make(filters, window, window, channels / groups);
  const Tensor y = make(samples, slide.outputs(depth), slide.outputs(size), filters);
  fmt::print("{:24}", shape);
  for (const Op& op : {Op(ConvForward{sweep, groups, x, filter, y}),
                       Op(ConvBackwardData{sweep, groups, y, filter, x}),
                       Op(ConvBackwardFilter{sweep, groups, x, y, filter})}) {
    const double seconds = best_seconds(device, op);
    fmt::print("{:10.3f} {:5.0f}", seconds * 1e3,
               2e-9 * y.shape().rows() * filter.elements() / seconds);
  }
  fmt::print("\n");
}

}  // namespace
}  // namespace lockstep

int main(int argc, char** argv) {
  using namespace lockstep;
  return mpi::run_ranks("conv_benchmark", [&] {
    const mpi::Cluster cluster;
    std::vector<std::string> shapes(argv + 1, argv + argc);
    const cpu::Products products = cpu::choose_products(std::erase(shapes, "--bf16") > 0);
    const auto device = cpu::make_device({.threads = 1}, cluster, products);
    fmt::print(
        "{}, {}; ms and GFLOP/s, counted as for direct convolution\n{:24}{:>16}{:>16}{:>16}\n",
        cpu::library_versions(), cpu::describe(products), "", "forward", "backward data",
        "backward filter");
    for (const auto& shape : shapes.empty() ? kShapes : shapes) measure(*device, shape);
    return ExitCode::finished;
  });
}
