#include "kernels/cuda/gpu_choice.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <span>
#include <vector>

#include "kernels/base/error.h"
#include "kernels/cuda/handles.h"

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
  const int count = count_gpus(cluster.host_of(cluster.topology().rank));
  std::string own;
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    own.append(properties_of(ordinal).uuid.bytes, kUuidBytes);
  }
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

[[noreturn]] void reject_sharing(const mpi::Cluster& cluster, const std::vector<Uuids>& visible,
                                 const std::string& host) {
  std::set<std::string> gpus;
  int ranks = 0;
  for (int rank = 0; rank < cluster.topology().ranks(); ++rank) {
    if (cluster.host_of(rank) != host) continue;
    ++ranks;
    gpus.insert(visible[rank].begin(), visible[rank].end());
  }
  reject(
      "too few GPUs on {}: its {} ranks see {}, and NCCL needs one for each; start fewer ranks "
      "there, or let them share with --transport mpi",
      host, ranks, gpus.size());
}

}  // namespace

Gpu take_gpu(const mpi::Cluster& cluster, Transport transport) {
  const std::vector<Uuids> visible = gather_visible_gpus(cluster);
  const Assignment assignment = assign(visible);
  const auto sharing_with = [&](int rank) {
    return assignment.users.at(visible[rank][assignment.ordinals[rank]]);
  };
  for (int rank = 0; transport != Transport::mpi && rank < cluster.topology().ranks(); ++rank) {
    if (sharing_with(rank) > 1) reject_sharing(cluster, visible, cluster.host_of(rank));
  }

  const int rank = cluster.topology().rank;
  const int ordinal = assignment.ordinals[rank];
  const cudaDeviceProp properties = properties_of(ordinal);
  if (const cudaError_t status = cudaSetDevice(ordinal); status != cudaSuccess) {
    reject("GPU {} on {} cannot be used: {}; see in nvidia-smi whether another job holds it",
           ordinal, cluster.host_of(rank), cudaGetErrorString(status));
  }
  std::string identity = fmt::format("GPU {} of {}, GPU-", ordinal, visible[rank].size());
  for (const char byte : std::span(properties.uuid.bytes, 4))
    identity += fmt::format("{:02x}", static_cast<unsigned char>(byte));
  return {.model = properties.name,
          .identity = identity,
          .generation = properties.major,
          .multiprocessors = properties.multiProcessorCount,
          .total_bytes = static_cast<Index>(properties.totalGlobalMem),
          .sharing_ranks = sharing_with(rank)};
}

}  // namespace lockstep::cuda
