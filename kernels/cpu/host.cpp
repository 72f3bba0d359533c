#include "kernels/cpu/host.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "kernels/api/device.h"
#include "kernels/base/error.h"
#include "kernels/mpi/control_groups.h"

namespace lockstep::cpu {

std::string processor_model() {
  const std::string model = mpi::read_field("/proc/cpuinfo", "model name");
  return model.empty() ? "CPU" : model;
}

Index second_level_cache_bytes() {
  constexpr Index kUsual = Index{1} << 20;  // Arm's glibc does not tell
  const Index bytes = sysconf(_SC_LEVEL2_CACHE_SIZE);
  return bytes > 0 ? bytes : kUsual;
}

std::shared_ptr<std::byte> allocate_host_memory(Index bytes) {
  constexpr Index kHugePage = Index{2} << 20;
  const bool huge = bytes >= kHugePage;
  const Index alignment = huge ? kHugePage : Device::kAlignment;
  // glibc's aligned_alloc cannot reuse a block that it gave for the same size, so a buffer that is
  // taken again and again would wander through the heap and make all of it resident.
  const Index size = round_up(std::max<Index>(bytes, 1), alignment);
  std::size_t room = size + alignment;
  void* const block = std::malloc(room);
  void* memory = block;
  if (memory == nullptr) {
    fail("cannot allocate {} MiB of memory; use a smaller batch or more ranks", bytes >> 20);
  }
  std::align(alignment, size, memory, room);
  if (huge) madvise(memory, bytes, MADV_HUGEPAGE);  // only advice: a refusal costs just speed
  return {static_cast<std::byte*>(memory), [block](std::byte*) { std::free(block); }};
}

}  // namespace lockstep::cpu
