#include "kernels/cuda/gpu_choice.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <span>
#include <vector>

#include "kernels/base/error.h"
#include "kernels/cuda/ops/launchers.h"
#include "kernels/mpi/agreement.h"

namespace lockstep::cuda {
namespace {

// A GPU's number means nothing to another rank: a launcher may show each rank its own GPU 0.
using Uuids = std::vector<std::string>;

cudaDeviceProp properties_of(int ordinal) {
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, ordinal), "asking for a GPU's properties");
  return properties;
}

int count_gpus(const std::string& host) {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaErrorInsufficientDriver || status == cudaErrorStubLibrary) {
    reject(
        "no usable GPU on {}: there is no NVIDIA driver for CUDA {} or later; install one, or use "
        "--device cpu",
        host, CUDART_VERSION / 1000);
  }
  if (status != cudaSuccess || count == 0) {
    reject(
        "no usable GPU on {}: {}; check nvidia-smi, CUDA_VISIBLE_DEVICES and the job's request for "
        "GPUs, or use --device cpu",
        host, cudaGetErrorString(status == cudaSuccess ? cudaErrorNoDevice : status));
  }
  return count;
}

std::vector<Uuids> gather_visible_gpus(const mpi::Cluster& cluster) {
  constexpr std::size_t kUuidBytes = sizeof(cudaUUID_t);
  std::string own;
  on_every_rank(cluster.world(), [&] {
    const int count = count_gpus(cluster.host_of(cluster.topology().rank));
    for (int ordinal = 0; ordinal < count; ++ordinal) {
      own.append(properties_of(ordinal).uuid.bytes, kUuidBytes);
    }
  });
  std::vector<Uuids> visible;
  for (const std::string& joined : cluster.world().all_gather(own)) {
    Uuids& uuids = visible.emplace_back();
    for (std::size_t at = 0; at < joined.size(); at += kUuidBytes) {
      uuids.push_back(joined.substr(at, kUuidBytes));
    }
  }
  return visible;
}

struct Assignment {
  std::vector<int> ordinals;         // by rank
  std::map<std::string, int> users;  // by UUID
};

// Each rank takes the least used GPU that it sees; those with little choice go first.
Assignment assign(const std::vector<Uuids>& visible) {
  std::vector<int> order(visible.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int rank) { return std::pair(visible[rank].size(), rank); });
  Assignment assignment{.ordinals = std::vector<int>(visible.size())};
  for (const int rank : order) {
    const auto taken = std::ranges::min_element(
        visible[rank], {}, [&](const std::string& uuid) { return assignment.users[uuid]; });
    ++assignment.users[*taken];
    assignment.ordinals[rank] = static_cast<int>(taken - visible[rank].begin());
  }
  return assignment;
}

struct Host {
  std::size_t ranks = 0;
  std::set<std::string> seen, taken;  // UUIDs
};

std::map<std::string, Host> hosts_of(const mpi::Cluster& cluster, const std::vector<Uuids>& visible,
                                     const Assignment& assignment) {
  std::map<std::string, Host> hosts;
  for (int rank = 0; rank < cluster.topology().ranks(); ++rank) {
    Host& host = hosts[cluster.host_of(rank)];
    ++host.ranks;
    host.seen.insert(visible[rank].begin(), visible[rank].end());
    host.taken.insert(visible[rank][assignment.ordinals[rank]]);
  }
  return hosts;
}

// Before cuDNN and NCCL start, which take long and would fail in their own words.
void require_kernels(const cudaDeviceProp& gpu, const std::string& host) {
  const cudaError_t status = try_loading_kernels();
  if (status == cudaSuccess) return;
  const int capability = 10 * gpu.major + gpu.minor;
  const bool needs_older_cuda = CUDART_VERSION >= 13000 && capability < 75;
  reject(
      "this build's kernels do not run on the {} of {}: {}. Build again with {}"
      "-DCMAKE_CUDA_ARCHITECTURES={}, or ask for another kind of GPU",
      gpu.name, host, cudaGetErrorString(status),
      needs_older_cuda
          ? "CUDA 12 (later ones cannot compile for it), a cuDNN 9 that supports it, and "
          : "",
      capability);
}

Gpu open_gpu(int ordinal, std::size_t visible, const std::string& host) {
  const cudaDeviceProp properties = properties_of(ordinal);
  if (const cudaError_t status = cudaSetDevice(ordinal); status != cudaSuccess) {
    reject("GPU {} on {} cannot be used: {}; see in nvidia-smi whether another job holds it",
           ordinal, host, cudaGetErrorString(status));
  }
  require_kernels(properties, host);
  std::string identity = fmt::format("GPU {} of {}, GPU-", ordinal, visible);
  for (const char byte : std::span(properties.uuid.bytes, 4))
    identity += fmt::format("{:02x}", static_cast<unsigned char>(byte));
  return {.model = properties.name,
          .identity = identity,
          .generation = properties.major,
          .multiprocessors = properties.multiProcessorCount,
          .total_bytes = static_cast<Index>(properties.totalGlobalMem)};
}

}  // namespace

Gpu take_gpu(const mpi::Cluster& cluster, bool ranks_may_share) {
  const std::vector<Uuids> visible = gather_visible_gpus(cluster);
  const Assignment assignment = assign(visible);
  const std::map<std::string, Host> hosts = hosts_of(cluster, visible, assignment);
  const auto sharing_with = [&](int rank) {
    return assignment.users.at(visible[rank][assignment.ordinals[rank]]);
  };
  const int rank = cluster.topology().rank;
  const Host& host = hosts.at(cluster.host_of(rank));
  Gpu gpu;
  on_every_rank(cluster.world(), [&] {
    if (!ranks_may_share && sharing_with(rank) > 1) {
      reject(
          "too few GPUs on {}: its {} ranks see {}, and NCCL needs one for each; start fewer ranks "
          "there, or let them share with --transport mpi",
          cluster.host_of(rank), host.ranks, host.seen.size());
    }
    gpu = open_gpu(assignment.ordinals[rank], visible[rank].size(), cluster.host_of(rank));
  });
  gpu.sharing_ranks = sharing_with(rank);
  gpu.idle_on_host = static_cast<int>(host.seen.size() - host.taken.size());
  const bool misses_a_peer = std::ranges::any_of(host.taken, [&](const std::string& uuid) {
    return std::ranges::count(visible[rank], uuid) == 0;
  });
  gpu.some_rank_misses_a_peer = cluster.world().max(misses_a_peer ? 1 : 0) > 0;
  return gpu;
}

}  // namespace lockstep::cuda
