#include "kernels/cpu/host.h"

#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>

#include "kernels/api/device.h"
#include "kernels/base/error.h"

namespace lockstep::cpu {
namespace {

// From a file of "key : value" lines; empty if the key is not there.
std::string read_field(const char* path, const std::string& key) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (!line.starts_with(key)) continue;
    const auto value = line.find_first_not_of(" \t:", key.size());
    return value == std::string::npos ? "" : line.substr(value);
  }
  return "";
}

// One character for each core, '1' where this process may run.
std::string allowed_cores() {
  constexpr int kSets = 8;  // of 1024 cores each
  std::array<cpu_set_t, kSets> sets{};
  if (sched_getaffinity(0, sizeof(sets), sets.data()) != 0) {
    fail("cannot find out which cores this process may use");
  }
  std::string allowed(kSets * CPU_SETSIZE, '0');
  for (std::size_t core = 0; core < allowed.size(); ++core) {
    if (CPU_ISSET_S(core, sizeof(sets), sets.data())) allowed[core] = '1';
  }
  return allowed;
}

}  // namespace

int share_of_cores(const mpi::Group& machine) {
  const std::string mine = allowed_cores();
  const std::vector<std::string> all = machine.all_gather(mine);
  double share = 1e-6;  // three thirds must make one
  for (std::size_t core = 0; core < mine.size(); ++core) {
    if (mine[core] != '1') continue;
    share += 1.0 / std::ranges::count(all, '1', [&](const auto& cores) { return cores[core]; });
  }
  return std::max(1, static_cast<int>(share));
}

std::string processor_model() {
  const std::string model = read_field("/proc/cpuinfo", "model name");
  return model.empty() ? "CPU" : model;
}

Index available_memory_bytes() {
  const std::string kilobytes = read_field("/proc/meminfo", "MemAvailable");
  if (kilobytes.empty()) fail("/proc/meminfo does not say how much memory is available");
  return std::stoll(kilobytes) * 1024;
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
  void* memory = std::aligned_alloc(alignment, round_up(std::max<Index>(bytes, 1), alignment));
  if (memory == nullptr) {
    fail("cannot allocate {} MiB of memory; use a smaller batch or more ranks", bytes >> 20);
  }
  if (huge) madvise(memory, bytes, MADV_HUGEPAGE);  // only advice: a refusal costs just speed
  return {static_cast<std::byte*>(memory), [](std::byte* start) { std::free(start); }};
}

}  // namespace lockstep::cpu
