#include <sys/resource.h>

#include <algorithm>

#include "src/app/commands/commands.h"
#include "src/app/model_choice.h"
#include "src/app/settings.h"
#include "src/train/loop.h"

namespace lockstep::commands {
namespace {

constexpr Index kWarmUpSteps = 3;

class Stopwatch : public Hook {
 public:
  explicit Stopwatch(std::vector<double>& seconds) : seconds_(seconds) {}
  void on_step(const StepMetrics& metrics) override {
    if (metrics.step > kWarmUpSteps) seconds_.push_back(metrics.seconds);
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
  Options& options = job.options;
  if (options.is_typed("data")) reject("bench step runs on generated data, and takes no --data");
  assume_dependent_defaults(options);
  const io::SplitPtr data =
      generated_data_for(card_for_training(job, nullptr, nullptr).network, options.integer("batch"))
          .train;
  const ModelCard card = card_for_training(job, &data->info(), nullptr);
  const Graph graph = build_network(card.network);
  TrainerOptions settings = trainer_options(options, data->info(), card.normalization);
  settings.schedule.total_steps = kWarmUpSteps + options.integer("steps", 20);

  const BackEnd back_end = job.open_back_end();
  const DeviceFacts device = back_end.device->facts();
  settings.workers = static_cast<int>(options.integer("workers", device.asynchronous ? 4 : 1));
  Trainer trainer(*back_end.device, job.cluster, graph, data, nullptr, settings, [&] {
    return TrainingState{.weights = initial_weights(graph, Init::kaiming, settings.seed),
                         .update = first_update_state(options)};
  });
  std::vector<double> seconds;
  Loop loop(trainer);
  loop.add(std::make_unique<Stopwatch>(seconds));
  loop.run();

  std::ranges::sort(seconds);
  const double median = seconds[seconds.size() / 2];
  const double rate = options.real("batch") / median;
  const Index peak_mib = job.world().max(peak_resident_kib()) / 1024;
  if (!job.wants_json()) {
    job.print(fmt::format(
        "{}, batch {}: {:.1f} images/s; the median of {} steps took {:.2f} ms ({:.2f} to {:.2f})\n",
        graph.name, options.text("batch"), rate, seconds.size(), 1e3 * median,
        1e3 * seconds.front(), 1e3 * seconds.back()));
    return;
  }
  JsonObject result;
  result.set("model", graph.name)
      .set("batch", options.integer("batch"))
      .set("ranks", job.world().size());
  result.set("device", device.kind)
      .set("threads", device.threads)
      .set("precision", options.text("precision"));
  job.print(
      result.set("images_per_s", rate).set("step_ms", 1e3 * median).set("peak_rss_mb", peak_mib));
}

}  // namespace lockstep::commands
