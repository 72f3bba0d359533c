// The machine has the GPUs that CUDA_VISIBLE_DEVICES lists, or else eight. They have only a few
// multiprocessors, or LOCKSTEP_EMULATED_MULTIPROCESSORS, so that small shapes already fill them.
// LOCKSTEP_EMULATED_CAPABILITY=70 makes them V100s.

#include "tests/cuda/emulator/devices.h"

#include <cuda_runtime_api.h>

#include <algorithm>
#include <cstring>
#include <sstream>
#include <vector>

#include "tests/cuda/emulator/memory.h"
#include "tests/cuda/emulator/report.h"
#include "tests/cuda/emulator/streams.h"

using namespace lockstep::emulator;

namespace {

constexpr std::size_t kDeviceBytes = std::size_t{16} << 30;

std::vector<int> visible_gpus() {
  std::vector<int> gpus;
  std::istringstream list(setting("CUDA_VISIBLE_DEVICES", "0,1,2,3,4,5,6,7"));
  for (std::string number; std::getline(list, number, ',');) gpus.push_back(std::stoi(number));
  return gpus;
}

// The usual one needs only a small workspace for cuBLAS.
int capability() { return std::stoi(setting("LOCKSTEP_EMULATED_CAPABILITY", "80")); }

cudaError_t allocate_in(Space space, void** address, std::size_t bytes) {
  forbid_during_capture("an allocation");
  if (counts().gpu < 0) violation("memory is allocated before cudaSetDevice, and so on GPU 0");
  if (allocated_device_bytes() + bytes > kDeviceBytes) return cudaErrorMemoryAllocation;
  ++counts().allocations;
  *address = allocate(bytes, space);
  return cudaSuccess;
}

cudaError_t release_from(Space space, void* address) {
  synchronise_device();
  release(address, space);
  return cudaSuccess;
}

}  // namespace

bool lockstep::emulator::is_visible(int gpu) { return std::ranges::count(visible_gpus(), gpu) > 0; }

bool lockstep::emulator::is_too_old() { return capability() < 75; }

cudaError_t cudaGetDeviceCount(int* count) {
  if (visible_gpus().empty()) return cudaErrorNoDevice;
  *count = static_cast<int>(visible_gpus().size());
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* prop, int device) {
  *prop = {};
  std::strcpy(prop->name, "emulated GPU");
  prop->uuid.bytes[0] = static_cast<char>(visible_gpus().at(device));
  prop->major = capability() / 10;
  prop->minor = capability() % 10;
  prop->multiProcessorCount = std::stoi(setting("LOCKSTEP_EMULATED_MULTIPROCESSORS", "3"));
  prop->totalGlobalMem = kDeviceBytes;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  counts().gpu = visible_gpus().at(device);
  return cudaSuccess;
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  *total = kDeviceBytes;
  *free = kDeviceBytes - allocated_device_bytes();
  return cudaSuccess;
}

cudaError_t cudaMalloc(void** devPtr, size_t size) {
  return allocate_in(Space::device, devPtr, size);
}

cudaError_t cudaHostAlloc(void** pHost, size_t size, unsigned /*flags*/) {
  return allocate_in(Space::pinned, pHost, size);
}

cudaError_t cudaFree(void* devPtr) { return release_from(Space::device, devPtr); }

cudaError_t cudaFreeHost(void* ptr) { return release_from(Space::pinned, ptr); }

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* /*attr*/, const void* /*func*/) {
  return is_too_old() ? cudaErrorNoKernelImageForDevice : cudaSuccess;
}

const char* cudaGetErrorString(cudaError_t error) {
  return error == cudaErrorNoDevice ? "no CUDA-capable device is detected" : "an emulated error";
}
