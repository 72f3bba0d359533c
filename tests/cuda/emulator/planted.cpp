// `planted NAME` runs a small program, first sound and then with its bug. A test passes if the
// emulator lets the first through and stops the second.

#include "tests/cuda/emulator/planted.h"

#include <nccl.h>

#include <cstdio>

#include "kernels/base/error.h"
#include "kernels/mpi/cluster.h"
#include "kernels/mpi/runtime.h"

namespace lockstep::cuda {

Bench::Bench() {
  fill(first.get(), floats(a), 0);
  fill(first.get(), floats(b), 0);
  cudaStreamSynchronize(first.get());
}

namespace {

constexpr Index kBytes = Bench::kBytes;

void order(Bench& bench, const OwnedStream& earlier, const OwnedStream& later) {
  cudaEventRecord(bench.event.get(), earlier.get());
  cudaStreamWaitEvent(later.get(), bench.event.get());
}

void expect_downloaded(const Bench& bench, float expected) {
  const float value = *Bench::floats(bench.pinned);
  if (value != expected) fail("wrong result: {}, not {}", value, expected);
}

void missing_event_wait(Bench& bench, bool bug) {
  fill(bench.first.get(), Bench::floats(bench.a), 1);
  if (!bug) order(bench, bench.first, bench.second);
  copy(bench.second.get(), bench.b.get(), bench.a.get(), kBytes);
}

void overwrite_while_read(Bench& bench, bool bug) {
  copy(bench.first.get(), bench.b.get(), bench.a.get(), kBytes);
  if (!bug) order(bench, bench.first, bench.second);
  fill(bench.second.get(), Bench::floats(bench.a), 1);
}

void wait_before_record(Bench& bench, bool bug) {
  fill(bench.first.get(), Bench::floats(bench.a), 1);
  if (!bug) cudaEventRecord(bench.event.get(), bench.first.get());
  cudaStreamWaitEvent(bench.second.get(), bench.event.get());
  cudaEventRecord(bench.event.get(), bench.first.get());
  fill(bench.second.get(), Bench::floats(bench.a), 2);
}

void uninitialised_memory(Bench& bench, bool bug) {
  const auto fresh = allocate(kBytes, Memory::device);
  cudaMemsetAsync(fresh.get(), 0, kBytes - (bug ? 1 : 0), bench.first.get());
  copy(bench.first.get(), bench.a.get(), fresh.get(), kBytes);
}

void use_after_free(Bench& bench, bool bug) {
  float* address = Bench::floats(bench.a);
  if (bug) bench.a.reset();
  fill(bench.first.get(), address, 1);
}

void host_pointer(Bench& bench, bool bug) {
  static std::array<float, Bench::kCount> on_host;
  fill(bench.first.get(), bug ? on_host.data() : Bench::floats(bench.a), 1);
}

void pinned_buffer_reused(Bench& bench, bool bug) {
  copy(bench.first.get(), bench.a.get(), bench.pinned.get(), kBytes);
  if (!bug) cudaStreamSynchronize(bench.first.get());
  *Bench::floats(bench.pinned) += 1;
}

void download_read_early(Bench& bench, bool bug) {
  fill(bench.first.get(), Bench::floats(bench.a), 1);
  copy(bench.first.get(), bench.pinned.get(), bench.a.get(), kBytes);
  cudaStreamSynchronize((bug ? bench.second : bench.first).get());
  expect_downloaded(bench, 1);
}

using Graph = Owned<cudaGraphExec_t, cudaGraphExecDestroy>;

Graph record(Bench& bench, const std::function<void()>& enqueue) {
  cudaStreamBeginCapture(bench.first.get(), cudaStreamCaptureModeThreadLocal);
  enqueue();
  cudaGraph_t nodes = nullptr;
  cudaStreamEndCapture(bench.first.get(), &nodes);
  cudaGraphExec_t graph = nullptr;
  cudaGraphInstantiateWithFlags(&graph, nodes);
  cudaGraphDestroy(nodes);
  return Graph(graph);
}

// The rate reaches the graph through device memory, or wrongly as a launch's argument.
void rate_frozen_by_capture(Bench& bench, bool bug) {
  float rate = 1;
  const Graph graph = record(bench, [&] {
    if (bug) return fill(bench.first.get(), Bench::floats(bench.b), rate);
    copy(bench.first.get(), bench.b.get(), bench.a.get(), kBytes);
  });
  rate = 2;
  fill(bench.first.get(), Bench::floats(bench.a), rate);
  cudaGraphLaunch(graph.get(), bench.first.get());
  copy(bench.first.get(), bench.pinned.get(), bench.b.get(), kBytes);
  cudaStreamSynchronize(bench.first.get());
  expect_downloaded(bench, rate);
}

void allocation_in_capture(Bench& bench, bool bug) {
  record(bench, [&] {
    if (bug) bench.b = allocate(kBytes, Memory::device);
    fill(bench.first.get(), Bench::floats(bench.b), 1);
  });
}

void unjoined_capture(Bench& bench, bool bug) {
  record(bench, [&] {
    order(bench, bench.first, bench.second);
    fill(bench.second.get(), Bench::floats(bench.a), 1);
    if (!bug) order(bench, bench.second, bench.first);
  });
}

void outside_event_in_capture(Bench& bench, bool bug) {
  cudaEventRecord(bench.event.get(), bench.second.get());
  if (!bug) cudaStreamWaitEvent(bench.first.get(), bench.event.get());
  record(bench, [&] {
    if (bug) cudaStreamWaitEvent(bench.first.get(), bench.event.get());
  });
}

void race_inside_graph(Bench& bench, bool bug) {
  const Graph graph = record(bench, [&] {
    order(bench, bench.first, bench.second);
    fill(bench.first.get(), Bench::floats(bench.a), 1);
    fill(bench.second.get(), Bench::floats(bug ? bench.a : bench.b), 2);
    order(bench, bench.second, bench.first);
  });
  cudaGraphLaunch(graph.get(), bench.first.get());
}

// For two ranks.
struct Pair {
  Pair() {
    ncclUniqueId id;
    ncclGetUniqueId(&id);
    ncclCommInitRank(&comm, 2, id, rank);
  }

  void all_reduce(float* values, int count, const OwnedStream& stream) const {
    ncclAllReduce(values, values, count, ncclFloat, ncclSum, comm, stream.get());
  }

  int rank = mpi::Cluster().topology().rank;
  ncclComm_t comm = nullptr;
};

void wrong_in_place_offset(Bench& bench, bool bug) {
  const Pair pair;
  float* whole = Bench::floats(bench.a);
  ncclReduceScatter(whole, whole + (bug ? 0 : 32 * pair.rank), 32, ncclFloat, ncclSum, pair.comm,
                    bench.first.get());
}

void mismatched_counts(Bench& bench, bool bug) {
  const Pair pair;
  pair.all_reduce(Bench::floats(bench.a), bug ? 8 + pair.rank : 8, bench.first);
}

void unordered_communicators(Bench& bench, bool bug) {
  const Pair one, other;
  one.all_reduce(Bench::floats(bench.a), 8, bench.first);
  other.all_reduce(Bench::floats(bench.b), 8, bug ? bench.second : bench.first);
}

void serial_aborts(Bench& /*bench*/, bool bug) {
  const Pair one, other;
  if (!bug) ncclGroupStart();
  ncclCommAbort(one.comm);
  ncclCommAbort(other.comm);
  if (!bug) ncclGroupEnd();
}

std::map<std::string, Plant> plants() {
  std::map<std::string, Plant> plants{{"missing_event_wait", missing_event_wait},
                                      {"overwrite_while_read", overwrite_while_read},
                                      {"wait_before_record", wait_before_record},
                                      {"uninitialised_memory", uninitialised_memory},
                                      {"use_after_free", use_after_free},
                                      {"host_pointer", host_pointer},
                                      {"pinned_buffer_reused", pinned_buffer_reused},
                                      {"download_read_early", download_read_early},
                                      {"rate_frozen_by_capture", rate_frozen_by_capture},
                                      {"allocation_in_capture", allocation_in_capture},
                                      {"unjoined_capture", unjoined_capture},
                                      {"outside_event_in_capture", outside_event_in_capture},
                                      {"race_inside_graph", race_inside_graph},
                                      {"wrong_in_place_offset", wrong_in_place_offset},
                                      {"mismatched_counts", mismatched_counts},
                                      {"serial_aborts", serial_aborts},
                                      {"unordered_communicators", unordered_communicators}};
  plants.merge(planted_kernels());
  return plants;
}

ExitCode run(const std::string& name) {
  const mpi::Cluster cluster;
  cudaSetDevice(cluster.topology().rank);
  for (const bool bug : {false, true}) {
    Bench bench;
    plants().at(name)(bench, bug);
    cudaDeviceSynchronize();
    cluster.world().barrier();
    std::fputs(bug ? "the bug went unnoticed\n" : "the sound version passes\n", stderr);
  }
  return ExitCode::failure;
}

}  // namespace
}  // namespace lockstep::cuda

int main(int argc, char** argv) {
  return lockstep::mpi::run_ranks("planted", [&] { return lockstep::cuda::run(argv[argc - 1]); });
}
