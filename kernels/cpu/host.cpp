#include "kernels/cpu/host.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <limits>

#include "kernels/api/device.h"
#include "kernels/base/error.h"
#include "kernels/mpi/control_groups.h"

namespace lockstep::cpu {
namespace {

namespace fs = std::filesystem;

// From a file of "key : value" lines; empty if the key is not there.
std::string read_field(const fs::path& path, const std::string& key) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (!line.starts_with(key)) continue;
    const auto value = line.find_first_not_of(" \t:", key.size());
    return value == std::string::npos ? "" : line.substr(value);
  }
  return "";
}

// What a control group's limit leaves. Cached files do not count, since they give way.
Index left_in_group(const fs::path& group) {
  const fs::path statistics = group / "memory.stat";
  const auto count = [&](const char* key) {
    return std::strtoll(read_field(statistics, key).c_str(), nullptr, 10);
  };
  if (const Index limit = count("hierarchical_memory_limit "); limit > 0)  // version 1
    return limit - count("total_rss ") - count("total_shmem ");
  Index limit = 0;
  if (std::ifstream(group / "memory.max") >> limit) return limit - count("anon ") - count("shmem ");
  return std::numeric_limits<Index>::max();
}

}  // namespace

std::string processor_model() {
  const std::string model = read_field("/proc/cpuinfo", "model name");
  return model.empty() ? "CPU" : model;
}

Index available_memory_bytes(const fs::path& root) {
  const std::string kilobytes = read_field(root / "proc/meminfo", "MemAvailable");
  if (kilobytes.empty()) fail("/proc/meminfo does not say how much memory is available");
  Index available = std::stoll(kilobytes) * 1024;
  for (const fs::path& group : mpi::control_groups("memory", root))
    available = std::min(available, left_in_group(group));
  return std::max<Index>(available, 0);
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
