#include "src/tune/feeding.h"

#include <cmath>

#include "kernels/mpi/control_groups.h"
#include "src/model/freezing.h"
#include "src/model/initial_weights.h"
#include "src/model/model_choice.h"
#include "src/plan/nanoseconds.h"
#include "src/support/number_text.h"
#include "src/support/once_for_all.h"
#include "src/train/recipe.h"

namespace lockstep {
namespace fs = std::filesystem;
namespace {

// The quickest of a few steps, without its wait for data.
double seconds_of_step(const mpi::Group& ranks, Trainer& trainer) {
  constexpr double kEnoughSeconds = 1;
  double spent = 0, least = INFINITY;
  while (trainer.step() < trainer.options().schedule.total_steps && spent < kEnoughSeconds) {
    trainer.enqueue_step();
    const LaneTimes times = trainer.read_metrics(true).value().lanes;
    const double seconds = to_seconds(ranks.max(to_nanoseconds(times.work)));
    spent += seconds;
    least = std::min(least, seconds);
  }
  return least;
}

double rate_of_devices(Job& job, Device& device, const FedRun& run) {
  constexpr Index kSteps = 4, kPlacesOnCpu = Index{1} << 17;
  const mpi::Group& ranks = job.world();
  const io::SplitInfo& train = run.data.train->info();
  ModelCard card;
  once_for_all(ranks,
               [&] { card = card_for_training(run.model, run.data.train.get(), run.loaded); });
  Graph graph = network_for(card, run.model, false, ranks.rank(), ranks.size());
  freeze_tensors(run.model.freeze, graph, run.loaded);
  TrainerOptions options = run.trainer;
  BatchOptions& batch = options.step.batch;
  batch.batch = std::min(batch.batch, std::max<Index>(train.size, ranks.size()));
  if (!device.facts().asynchronous) {
    const Index few = std::max<Index>(kPlacesOnCpu / extent_of(card.network.input).places(), 2);
    batch = {.batch = std::min(batch.batch, few * ranks.size())};
  }
  options = fit_recipe(options, {.steps = kSteps}, train, card);
  options.timing = Timing::lanes;
  Trainer trainer(device, job.cluster, graph, run.data.train, nullptr, options, [&] {
    return TrainingState{.weights = initial_weights(graph, Init::kaiming, options.seed)};
  });
  return static_cast<double>(options.step.batch.batch) / seconds_of_step(ranks, trainer);
}

Index free_bytes_at(fs::path folder) {
  std::error_code absent;
  while (!fs::exists(folder, absent) && folder.has_relative_path()) folder = folder.parent_path();
  const fs::space_info space = fs::space(folder, absent);
  return absent ? 0 : static_cast<Index>(space.available);
}

}  // namespace

// Reads come in bursts, so the rate needs a margin.
bool Feeding::needs_cache() const { return storage.shuffled < 1.25 * device_rate; }

std::string Feeding::advice() const {
  if (!needs_cache()) return "none";
  return bytes <= memory_room || memory_room >= disk_room ? "memory" : folder;
}

bool Feeding::is_fed() const {
  return !needs_cache() ||
         (chosen.is_on() && bytes <= (chosen.has_folder() ? disk_room : memory_room));
}

std::string Feeding::text() const {
  const auto rate_text = [&](double samples_per_second) {
    return fmt::format("{} samples/s ({}/s)", count_text(std::llround(samples_per_second)),
                       bytes_text(std::llround(samples_per_second * storage.sample_bytes)));
  };
  const std::string rates = fmt::format(
      "the file system gives {} in shuffled order, and {} in long reads. The devices take {}",
      rate_text(storage.shuffled), rate_text(storage.in_order), rate_text(device_rate));
  if (!needs_cache()) return rates + ", so they need no --cache";
  const std::string place = chosen.is_on() && is_fed() ? chosen.place : advice();
  const Index room = place == "memory" ? memory_room : disk_room;
  if (bytes > room) {
    return fmt::format(
        "{}, so they would wait. --cache {} has room for {} of the data's {}; use more nodes, or a "
        "larger local disk{}",
        rates, place, bytes_text(room), bytes_text(bytes),
        chosen.mebibytes ? ", or raise --cache-mb" : "");
  }
  return fmt::format("{}, so {} --cache {}, which takes {} over all nodes and fills in {}", rates,
                     place == chosen.place ? "they need" : "they would wait. Give", place,
                     bytes_text(bytes),
                     clock_text(static_cast<double>(samples) / storage.in_order));
}

JsonObject Feeding::json() const {
  JsonObject result;
  result.set("shuffled_images_per_s", storage.shuffled)
      .set("in_order_images_per_s", storage.in_order);
  result.set("device_images_per_s", device_rate).set("bytes_per_image", storage.sample_bytes);
  result.set("saturated", storage.is_saturated).set("data_bytes", bytes);
  result.set("feeds_devices", !needs_cache()).set("cache", advice());
  return result;
}

Feeding measure_feeding(Job& job, const BackEnd& back_end, FedRun run) {
  Device& device = *back_end.device;
  run.trainer.fit_to(back_end, run.cores, job.cluster);
  Feeding found{
      .storage = measure_storage(job.cluster, *run.data.train, run.trainer.workers),
      .device_rate = rate_of_devices(job, device, run),
      .samples = run.data.train->info().size + (run.data.val ? run.data.val->info().size : 0),
      .chosen = run.cache};
  found.bytes = std::llround(found.storage.sample_bytes * static_cast<double>(found.samples));
  std::error_code unset;
  found.folder = run.cache.has_folder() ? run.cache.place : fs::temp_directory_path(unset).string();
  std::array<Index, 2> rooms{};
  if (job.cluster.machine().rank() == 0)  // the run itself needs some of each
    rooms = {mpi::available_memory_bytes() / 2,
             free_bytes_at(fs::absolute(found.folder, unset)) / 10 * 9};
  for (Index& room : rooms) {
    if (run.cache.mebibytes) room = std::min(room, bytes_in(*run.cache.mebibytes));
  }
  job.world().sum(rooms);
  found.memory_room = rooms[0];
  found.disk_room = rooms[1];
  return found;
}

}  // namespace lockstep
