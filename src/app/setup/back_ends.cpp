#include "src/app/setup/back_ends.h"

#include <dlfcn.h>

#include <cstdlib>
#include <filesystem>

#include "kernels/base/error.h"
#include "kernels/cpu/cpu_device.h"
#include "kernels/cuda/module.h"
#include "kernels/mpi/agreement.h"

namespace lockstep {

namespace fs = std::filesystem;

// Asks the driver's files and not its library, so that a CPU run loads nothing of NVIDIA's.
bool gpu_is_present() {
  if (const char* visible = std::getenv("CUDA_VISIBLE_DEVICES")) {
    const std::string_view list = visible;
    if (list.empty() || list == "-1" || list == "NoDevFiles") return false;
  }
  std::error_code ignored;
  return fs::exists("/dev/nvidiactl", ignored) ||
         fs::exists("/usr/lib/wsl/lib/libcuda.so.1", ignored);
}

namespace {

// Beside the program in a build folder, and in lib/lockstep once installed.
fs::path cuda_module_path() {
  if (const char* chosen = std::getenv("LOCKSTEP_CUDA_MODULE")) return chosen;
  const fs::path name = "liblockstep_cuda.so";
  const fs::path folder = fs::read_symlink("/proc/self/exe").parent_path();
  if (fs::exists(folder / name) || folder.filename() != "bin") return folder / name;
  return folder.parent_path() / "lib/lockstep" / name;
}

// Never unloaded: what it allocated may be freed late.
const cuda::Module& load_cuda_module() {
  const fs::path path = cuda_module_path();
  if (!fs::exists(path)) {
    reject(
        "this build has no CUDA back end ({} is missing). Build where the CUDA toolkit and "
        "cuDNN are found, or give --device cpu",
        path.string());
  }
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* entry = library != nullptr ? dlsym(library, "lockstep_cuda_module") : nullptr;
  if (entry == nullptr) {
    reject(
        "the CUDA back end cannot be loaded: {}. Put CUDA, cuDNN and NCCL on LD_LIBRARY_PATH, "
        "or give --device cpu",
        dlerror());
  }
  return *reinterpret_cast<decltype(&lockstep_cuda_module)>(entry)();
}

BackEnd open_cpu([[maybe_unused]] const DeviceOptions& options,
                 [[maybe_unused]] Precision precision,
                 [[maybe_unused]] const mpi::Cluster& cluster) {
#if LOCKSTEP_HAS_CPU
  if (options.transport == Transport::nccl)
    reject("--transport nccl needs GPUs; the CPU's all-reduces travel through MPI");
  const bool wants_bf16 = precision == Precision::bf16;
  const cpu::Products products = cpu::choose_products(wants_bf16, options.warn);
  // The products round their own factors to bf16, so no other op has to widen and narrow.
  return {
      .device = cpu::make_device(options, cluster, products),
      .libraries = cpu::library_versions() + ", " + cpu::describe(products),
      .activations = wants_bf16 ? DType::f32 : activations_of(precision),
      .caveat = wants_bf16 && !cpu::is_bf16(products)
                    ? "no bf16 instructions are in use on this processor, so it computes in fp32"
                    : ""};
#else
  reject("this build has no CPU back end. Run on a GPU, or build with -DLOCKSTEP_CPU=ON");
#endif
}

}  // namespace

BackEnd open_back_end(DeviceWish wish, const DeviceOptions& options, Precision precision,
                      const mpi::Cluster& cluster) {
  const bool wants_gpu =
      wish == DeviceWish::cuda || (wish == DeviceWish::automatic && gpu_is_present());
  if (cluster.world().max(wants_gpu ? 1 : 0) == 0) return open_cpu(options, precision, cluster);
  const cuda::Module* module = nullptr;
  on_every_rank(cluster.world(), [&] { module = &load_cuda_module(); });
  BackEnd back_end{module->make_device(options, cluster), module->library_versions()};
  back_end.gpu = module->gpu_of(*back_end.device);
  back_end.activations = activations_of(precision);
  return back_end;
}

std::string describe_back_ends() {
#if LOCKSTEP_HAS_CPU
  const std::string cpu =
      cpu::library_versions() + ", " + cpu::describe(cpu::choose_products(true));
#else
  const std::string cpu = "not in this build";
#endif
  std::string cuda;
  try {
    cuda = load_cuda_module().library_versions();
  } catch (const Error& error) {
    cuda = error.what();
  }
  return fmt::format("cpu: {}\ncuda: {}\n", cpu, cuda);
}

}  // namespace lockstep
