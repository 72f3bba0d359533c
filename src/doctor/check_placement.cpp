#include <fmt/ranges.h>

#include <array>
#include <cstdlib>
#include <fstream>
#include <set>

#include "io/text.h"
#include "kernels/mpi/cores.h"
#include "src/doctor/checks.h"
#include "src/doctor/placement.h"
#include "src/support/number_runs.h"
#include "src/support/number_text.h"

namespace lockstep::doctor {
namespace {

constexpr int kMostRows = 16;

// The first hardware thread of the same physical core.
int first_sibling(int core) {
  std::ifstream list(
      fmt::format("/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", core));
  int first = 0;
  return list >> first ? first : core;
}

std::vector<int> numbers_in(const std::string& text) {
  std::vector<int> numbers;
  for (const std::string& piece : io::pieces_of(text, " ")) numbers.push_back(std::stoi(piece));
  return numbers;
}

std::string own_cores() { return fmt::to_string(fmt::join(mpi::cores_of_this_thread(), " ")); }

// Collective. A core's second thread adds little, so it does not count as idle.
Index count_idle_cores(const mpi::Group& machine) {
  std::set<int> used;
  for (const std::string& cores : machine.all_gather(own_cores())) {
    for (const int core : numbers_in(cores)) used.insert(core);
  }
  std::set<int> busy;
  for (const int core : used) busy.insert(first_sibling(core));
  return std::ranges::count_if(mpi::cores_of_the_job(),
                               [&](int core) { return !busy.contains(first_sibling(core)); });
}

std::vector<Place> collect_places(const Examination& exam, const DeviceFacts& device) {
  const mpi::Cluster& cluster = exam.job.cluster;
  const ByRank cores = exam.collect(own_cores());
  const ByRank models = exam.collect(device.model);
  const ByRank figures = exam.collect(fmt::format(
      "{} {:d} {} {:d} {} {} {}", count_idle_cores(cluster.machine()), cluster.cores_per_rank() < 1,
      device.threads, device.shared, device.idle_gpus, exam.brief.cores.cores(cluster),
      exam.brief.cores.loader_threads(cluster, device)));
  std::vector<Place> places;
  for (int rank = 0; rank < std::ssize(cores); ++rank) {
    const std::vector<int> own = numbers_in(figures[rank]);
    places.push_back({.host = exam.hosts[rank],
                      .node = cluster.topology().node_of_rank[rank],
                      .cores = numbers_in(cores[rank]),
                      .idle_cores = own[0],
                      .shares_computer = own[1] != 0,
                      .device = device.kind,
                      .model = models[rank],
                      .threads = own[2],
                      .shares_gpu = own[3] != 0,
                      .idle_gpus = own[4],
                      .own_cores = own[5],
                      .loader_threads = own[6]});
  }
  return places;
}

}  // namespace

void check_placement(Examination& exam, const BackEnd& back_end) {
  const std::vector<Place> places =
      collect_places(exam, back_end.device ? back_end.device->facts()
                                           : DeviceFacts{.threads = 0, .asynchronous = false});
  const ByRank gpus = exam.collect(back_end.gpu);
  const char* own_gpus = std::getenv("CUDA_VISIBLE_DEVICES");
  const ByRank visible_gpus = exam.collect(own_gpus != nullptr ? own_gpus : "all");
  if (!exam.job.cluster.is_root()) return;
  for (const Finding& finding : judge_placement(places)) exam.report(finding);

  const auto row = [&](const auto&... cells) {
    exam.print(fmt::format("{:>23}  {:16} {:>4}  {:14} {}\n", cells...));
  };
  row("rank", "host", "node", "cores", "device");
  const int rows = exam.brief.lists_all_ranks ? exam.job.world().size() : kMostRows;
  for (int rank = 0; rank < std::ssize(places); ++rank) {
    const Place& place = places[rank];
    JsonObject entry;
    entry.set("rank", rank).set("host", place.host).set("node", place.node);
    entry.set("cores", runs_text(place.cores)).set("threads", place.threads);
    entry.set("loader_threads", place.loader_threads);
    entry.set("device_model", place.model).set("gpu", gpus[rank]);
    entry.set("visible_gpus", visible_gpus[rank]);
    exam.facts.append("placement", entry.set("shares_gpu", place.shares_gpu));
    if (rank >= rows) continue;
    std::string text = "none";
    if (place.device == "cpu") text = "cpu, " + counted(place.threads, "thread");
    if (place.device == "cuda")
      text = fmt::format("{} ({}), {}", place.model, gpus[rank],
                         counted(place.loader_threads, "loader thread"));
    row(rank, place.host, place.node, runs_text(place.cores, 4), text);
  }
  if (std::ssize(places) > rows) {
    exam.print(fmt::format("{:19}and {} more; --log-level debug or --json lists all\n", "",
                           std::ssize(places) - rows));
  }
}

}  // namespace lockstep::doctor
