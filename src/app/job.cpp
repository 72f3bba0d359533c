#include "src/app/job.h"

#include <algorithm>
#include <cstdlib>
#include <limits>
#include <sstream>

#include "io/text.h"
#include "kernels/base/error.h"
#include "kernels/mpi/agreement.h"
#include "src/app/output_guard.h"
#include "src/app/versions.h"
#include "src/runtime/number_text.h"

namespace lockstep {
namespace {

// The doctor's report says what start-up would, in its own form.
LogLevel log_level(const Options& options, CommandBit command) {
  const auto level = options.choice<LogLevel>("log-level");
  return command == kDoctor ? std::min(level, LogLevel::warning) : level;
}

// One line for each option of the command, so that a difference can be named.
std::string shared_options(const Options& options, CommandBit command) {
  std::string lines;
  for (const OptionSpec* spec : all_options()) {
    const bool may_differ =
        spec->role == Role::source ||
        (spec->role == Role::local && !(spec->name == "threads" && options.is_on("reproducible")));
    if (!spec->is_taken_by(command) || may_differ) continue;
    lines += options.has(spec->name)
                 ? fmt::format("--{} {}\n", spec->name, options.text(spec->name))
                 : fmt::format("no --{}\n", spec->name);
  }
  return lines;
}

// The variable may list a number for each level of nesting.
int most_openmp_threads() {
  const char* value = std::getenv("OMP_NUM_THREADS");
  const std::vector<std::string> levels = io::pieces_of(value != nullptr ? value : "", ",");
  const int most = levels.empty() ? 0 : io::number_in<int>(levels[0]).value_or(0);
  return most > 0 ? most : std::numeric_limits<int>::max();
}

}  // namespace

Job::Job(CommandBit command, Options given)
    : options(std::move(given)),
      cluster(static_cast<int>(options.integer("ranks-per-node")), options.real("stall-timeout")),
      log(cluster.is_root() ? log_level(options, command) : LogLevel::error,
          wants_json() ? stderr : stdout) {
  if (world().size() > 1) {
    // Packing waits on the file system for as long as that takes.
    if (find_option("stall-timeout")->is_taken_by(command))
      watchdog_.emplace(cluster, options.real("stall-timeout"));
    // The doctor reports another build, and goes on.
    if (command != kDoctor) require_same("build", hash_of_program());
    require_same("options", shared_options(options, command));
  }
  on_root(world(), [&] { reject_harmful_outputs(options); });
  for (const OptionSpec* spec : all_options()) {
    if (!options.is_typed(spec->name) || options.applies(*spec)) continue;
    const std::string& other = spec->only_with.option;
    log.warning("--{} has no effect with --{} {}", spec->name, other, options.text(other));
  }
}

void Job::print(const std::string& text) const {
  if (!cluster.is_root()) return;
  if (std::fputs(text.c_str(), stdout) < 0 || std::fflush(stdout) != 0)
    fail("cannot write to standard output");
}

BackEnd Job::open_back_end(const std::string& precision) {
  const bool reproducible = options.is_on("reproducible");
  // oneDNN's sums change with the number of threads, so that must not follow from the ranks.
  if (reproducible) options.assume("threads", "1");
  BackEnd back_end = lockstep::open_back_end(
      options.choice<DeviceWish>("device"),
      {.threads =
           static_cast<int>(options.integer("threads", std::min(cores(), most_openmp_threads()))),
       .allow_tf32 = precision == "tf32",
       .reproducible = reproducible,
       .capture_graphs = options.is_on("cuda-graphs"),
       .transport = options.choice<Transport>("transport"),
       .all_to_all = reproducible || options.is_on("shard-classifier")},
      cluster);
  const DeviceFacts facts = back_end.device->facts();
  if (reproducible)
    require_same("device, which --reproducible cannot allow",
                 facts.model + ", " + back_end.libraries);
  const Topology& topology = cluster.topology();
  log.info("device   {} ({}), {}; {} on {}{}", facts.kind, facts.model, precision,
           counted(topology.ranks(), "rank"), counted(topology.nodes(), "node"),
           facts.kind == "cpu" ? ", " + counted(facts.threads, "thread") + " each"
                               : ", through " + facts.transport);
  log.debug("         {}", back_end.libraries);
  return back_end;
}

int Job::cores() const {
  return std::min(cluster.own_cores(),
                  static_cast<int>(options.integer("cores", cluster.own_cores())));
}

int Job::loader_threads(const DeviceFacts& device) const {
  // Only a device that computes elsewhere leaves the rank's cores to the loader.
  return static_cast<int>(options.integer("workers", device.asynchronous ? cores() : 1));
}

bool Job::is_oversubscribed(const DeviceFacts& device) const {
  return world().max(device.shared || device.threads > cluster.cores_per_rank() ? 1 : 0) > 0;
}

void Job::require_same(const std::string& what, const std::string& text) const {
  const std::string first = world().broadcast(text);
  on_every_rank(world(), [&] {
    if (first == text) return;
    std::istringstream first_lines(first);
    std::istringstream own_lines(text);
    std::string theirs;
    std::string ours;
    while (theirs == ours && std::getline(first_lines, theirs)) std::getline(own_lines, ours);
    const int rank = world().rank();
    reject(
        "the ranks differ in their {}: rank 0 on {} has {}, and rank {} on {} has {}. Start all of "
        "them alike",
        what, cluster.host_of(0), theirs, rank, cluster.host_of(rank), ours);
  });
}

}  // namespace lockstep
