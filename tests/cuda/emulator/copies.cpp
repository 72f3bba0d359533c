// Copies and host functions. The host's own accesses to pinned memory cannot be seen, so uploads
// are checked by their contents, and downloads deliver rubbish until the host has waited for them.

#include "tests/cuda/emulator/copies.h"

#include <mpi.h>

#include <cstring>
#include <list>
#include <mutex>
#include <set>
#include <string>
#include <string_view>

#include "tests/cuda/emulator/memory.h"
#include "tests/cuda/emulator/report.h"
#include "tests/cuda/emulator/streams.h"
#include "tests/cuda/emulator/worker.h"

namespace lockstep::emulator {
namespace {

constexpr const char* kHostFunction = "a host function";

struct Upload {
  Epoch epoch;
  std::string_view source;
  std::size_t hash;
};

struct Download {
  Epoch epoch;
  void* target;
  std::string bytes;
};

thread_local bool in_host_function = false;
std::list<Upload> uploads;
std::set<const void*> written_by_streams;  // pinned allocations whose contents change by right
std::mutex downloads_mutex;
std::list<Download> downloads;

std::size_t hash_of(std::string_view bytes) { return std::hash<std::string_view>()(bytes); }

void deliver_downloads(const Clock& ended) {
  const std::scoped_lock lock(downloads_mutex);
  downloads.remove_if([&](const Download& download) {
    if (!ended.covers(download.epoch)) return false;
    std::memcpy(download.target, download.bytes.data(), download.bytes.size());
    return true;
  });
}

void run_copy(void* target, std::string_view source) {
  touch(source.data(), source.size(), Access::read);
  touch(target, source.size(), Access::write);
  deliver_downloads(running().clock);
  if (space_of(target) == Space::device) {
    std::memcpy(target, source.data(), source.size());
    return;
  }
  const std::scoped_lock lock(downloads_mutex);
  downloads.push_back({running().epoch, target, std::string(source)});
  std::memset(target, 0xff, source.size());
}

}  // namespace

void settle_copies(const Clock& seen) {
  uploads.remove_if([&](const Upload& upload) {
    if (!seen.covers(upload.epoch)) return false;
    if (hash_of(upload.source) != upload.hash) {
      violation("the host changed a pinned buffer before it had waited for the copy from it");
    }
    return true;
  });
  deliver_downloads(seen);
}

}  // namespace lockstep::emulator

using namespace lockstep::emulator;

cudaError_t cudaMemcpyAsync(void* dst, const void* src, size_t count, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  if (kind != cudaMemcpyDefault) return cudaErrorNotSupported;
  if (space_of(dst) == Space::host || space_of(src) == Space::host) {
    violation("a copy uses pageable memory, and so makes the host wait");
  }
  const std::string_view source(static_cast<const char*>(src), count);
  const auto* target = static_cast<const char*>(dst);
  if (target < source.data() + count && source.data() < target + count) {
    violation("a copy's source and target overlap");
  }
  const bool from_host = space_of(src) == Space::pinned;
  const bool to_host = space_of(dst) == Space::pinned;
  if (to_host) written_by_streams.insert(origin_of(dst));
  if (from_host && std::string_view(last_work_on(stream)) == kHostFunction)
    written_by_streams.insert(origin_of(src));

  Work work{from_host ? "an upload" : (to_host ? "a download" : "a copy"),
            [=] { run_copy(dst, source); }};
  if (from_host && !written_by_streams.contains(origin_of(src))) {
    work.on_issue = [=](Epoch epoch) { uploads.push_back({epoch, source, hash_of(source)}); };
  }
  submit(stream, std::move(work));
  return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void* devPtr, int value, size_t count, cudaStream_t stream) {
  submit_launch(stream, {"a memset", [=] {
                           touch(devPtr, count, Access::write);
                           std::memset(devPtr, value, count);
                         }});
  return cudaSuccess;
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t fn, void* userData) {
  const auto run = [=] {
    deliver_downloads(running().clock);
    in_host_function = true;
    fn(userData);
    in_host_function = false;
  };
  submit_launch(stream, {kHostFunction, run, [](Epoch) { ++counts().host_functions; }});
  return cudaSuccess;
}

// With this library in LD_PRELOAD, MPI is CUDA-aware: it asks CUDA where each buffer lies.
int MPI_Isend(const void* buf, int count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm,
              MPI_Request* request) {
  if (in_host_function) violation("a host function calls CUDA, through a CUDA-aware MPI");
  ++counts().cuda_aware_sends;
  return PMPI_Isend(buf, count, datatype, dest, tag, comm, request);
}
