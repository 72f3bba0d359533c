#include <sys/resource.h>

#include <algorithm>

#include "src/app/announcements.h"
#include "src/app/commands/commands.h"
#include "src/app/generated_run.h"
#include "src/app/settings.h"
#include "src/app/tuning.h"
#include "src/runtime/initial_weights.h"
#include "src/train/hooks/hooks.h"

namespace lockstep::commands {
namespace {

class Stopwatch : public Hook {
 public:
  explicit Stopwatch(std::vector<double>& seconds) : seconds_(seconds) {}
  void on_step(const StepMetrics& metrics) override {
    if (metrics.step > Loop::kWarmUpSteps) seconds_.push_back(metrics.seconds);
  }

 private:
  std::vector<double>& seconds_;
};

Index peak_resident_kib() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss;
}

}  // namespace

void bench_step(Job& job) {
  const Options& options = job.options;
  GeneratedRun run(job);
  const Graph& graph = run.graph;
  TrainerOptions& settings = run.settings;
  settings.schedule.total_steps = Loop::kWarmUpSteps + options.integer("steps", 20);
  const DeviceFacts device = run.back_end.device->facts();
  choose_sums(job, *run.back_end.device, graph, run.data, settings);
  Trainer trainer(*run.back_end.device, job.cluster, graph, run.data, nullptr, settings, [&] {
    return TrainingState{.weights = initial_weights(graph, Init::kaiming, settings.seed),
                         .update = first_update_state(options)};
  });
  announce_sums(job, trainer);
  std::vector<double> seconds;
  Loop loop(trainer);
  loop.add(std::make_unique<Stopwatch>(seconds));
  const Accountant& accountant = loop.emplace<Accountant>(job.cluster);
  add_timeline(loop, job);
  loop.run();
  const StepAccount account = accountant.account().value_or(StepAccount());

  std::ranges::sort(seconds);
  const double median = seconds[seconds.size() / 2];
  const double rate = options.real("batch") / median;
  const Index peak_mib = job.world().max(peak_resident_kib()) / 1024;
  if (!job.wants_json()) {
    job.print(fmt::format(
        "{}, batch {}: {:.1f} images/s; the median of {} steps took {:.2f} ms ({:.2f} to {:.2f})\n",
        graph.name, options.text("batch"), rate, seconds.size(), 1e3 * median,
        1e3 * seconds.front(), 1e3 * seconds.back()));
    job.print(fmt::format("The mean step took {}\n", account.text()));
    return;
  }
  JsonObject result;
  result.set("model", graph.name)
      .set("batch", options.integer("batch"))
      .set("ranks", job.world().size());
  result.set("device", device.kind)
      .set("threads", device.threads)
      .set("precision", options.text("precision"));
  result.set("route", name_of(trainer.plan().route)).set("step_time", account.json());
  job.print(
      result.set("images_per_s", rate).set("step_ms", 1e3 * median).set("peak_rss_mb", peak_mib));
}

}  // namespace lockstep::commands
