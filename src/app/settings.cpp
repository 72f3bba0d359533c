#include "src/app/settings.h"

#include <array>
#include <cmath>

#include "io/text.h"
#include "kernels/base/error.h"
#include "layers/graph/classifier.h"
#include "src/train/hooks/hooks.h"

namespace lockstep {
namespace {

UpdateOptions update_options(const Options& options) {
  const std::vector<double> betas = options.reals("betas");
  return {.rule = {.kind = options.choice<OptimizerKind>("optimizer"),
                   .nesterov = options.is_on("nesterov"),
                   .first_decay = betas.empty() ? options.real("momentum") : betas[0],
                   .second_decay = betas.empty() ? options.real("rho") : betas[1],
                   .epsilon = static_cast<float>(options.real("epsilon"))},
          .weight_decay = static_cast<float>(options.real("weight-decay")),
          .decay_bias_and_norm = !options.is_on("no-decay-bias-bn"),
          .clip_norm = static_cast<float>(options.real("clip-norm")),
          .dynamic_loss_scale = options.text("loss-scale") == "dynamic"};
}

Schedule schedule(const Options& options, const io::SplitInfo& train) {
  const Index steps_per_epoch = train.size / options.integer("batch");
  if (steps_per_epoch == 0) {
    reject(
        "--batch {} is more than the {} samples of split '{}', and training uses whole batches. "
        "Give a smaller --batch",
        options.text("batch"), train.size, train.name);
  }
  if (options.text("schedule") == "multistep" && !options.has("milestones")) {
    reject(
        "--schedule multistep needs --milestones: the epochs after which the rate falls, such as "
        "60,120");
  }
  return {.kind = options.choice<Schedule::Kind>("schedule"),
          .rate = options.real("lr"),
          .start = options.real("lr-start"),
          .end = options.real("lr-end"),
          .warmup_epochs = options.real("warmup-epochs"),
          .gamma = options.real("gamma"),
          .step_epochs = options.real("step-epochs"),
          .milestones = options.reals("milestones"),
          .power = options.real("power"),
          .steps_per_epoch = steps_per_epoch,
          .total_steps = options.integer("steps", options.integer("epochs") * steps_per_epoch)};
}

}  // namespace

Index bytes_of(double mebibytes) { return std::llround(mebibytes * (1 << 20)); }

void assume_dependent_defaults(Options& options) {
  struct Defaults {
    const char *lr, *momentum, *rho, *weight_decay;
  };
  constexpr std::array<Defaults, 6> kByOptimizer{{
      {"0.05", "0.9", "0", "0"},    // sgd
      {"0.01", "0", "0.99", "0"},   // rmsprop
      {"0.01", "0", "0.9", "0"},    // rmsprop-tf
      {"0.001", "0", "0", "0"},     // adam
      {"0.001", "0", "0", "0.01"},  // adamw
      {"1", "0.9", "0", "0"},       // lars
  }};
  const Defaults& defaults = kByOptimizer[options.choice<int>("optimizer")];
  options.assume("lr", defaults.lr);
  options.assume("momentum", defaults.momentum);
  options.assume("rho", defaults.rho);
  options.assume("weight-decay", defaults.weight_decay);
  if (options.text("precision") == "fp16") options.assume("loss-scale", "dynamic");
}

Graph network_for(const Job& job, const NetworkSpec& network) {
  Graph graph = build_network(network);
  if (!job.options.is_on("shard-classifier")) return graph;
  if (job.options.is_on("reproducible")) {
    reject(
        "--shard-classifier adds up the softmax rank by rank, so the bits would depend on their "
        "number. Leave out --shard-classifier or --reproducible");
  }
  split_classifier(graph, job.world().rank(), job.world().size());
  return graph;
}

io::DataOptions data_options(const Options& options) {
  io::DataOptions data{.images = options.text("images"),
                       .labels = options.text("labels"),
                       .shape = options.text("shape"),
                       .classes = options.integer("classes"),
                       .conventions = options.text("conventions") != "off",
                       .hold_out = {options.real("val-fraction"),
                                    static_cast<std::uint64_t>(options.integer("seed"))}};
  if (options.has("label-base")) data.label_base = options.integer("label-base");
  return data;
}

ComputeFormat compute_format(const Options& options) {
  constexpr std::array kByPrecision{DType::f32, DType::f32, DType::bf16, DType::f16};
  return {kByPrecision[options.choice<int>("precision")]};
}

DType wire_type(const Options& options) {
  constexpr std::array kByCompression{DType::f32, DType::f16, DType::bf16};
  return kByCompression[options.choice<int>("compress")];
}

StepOptions step_options(const Options& options) {
  const std::vector<double> splits = options.reals("bucket-splits");
  return {.format = compute_format(options),
          .batch = {.batch = options.integer("batch"),
                    .micro_batch = options.integer("micro-batch"),
                    .bn_group = options.text("bn-group") == "auto" ? BatchOptions::kAutoGroup
                                                                   : options.integer("bn-group", 1),
                    .sync_bn = options.is_on("sync-bn"),
                    .reproducible = options.is_on("reproducible")},
          .label_smoothing = static_cast<float>(options.real("label-smoothing")),
          .update = update_options(options),
          .recompute = options.text("recompute") == "on",
          .allreduce = options.choice<AllReduce>("allreduce"),
          .buckets = {bytes_of(options.real("bucket-mb")),
                      {splits.begin(), splits.end()},
                      bytes_of(options.real("cross-bucket-mb"))},
          .overlap = options.is_on("overlap"),
          .wire = wire_type(options),
          .shard_optimizer = options.is_on("shard-optimizer")};
}

UpdateState first_update_state(const Options& options) {
  const bool dynamic = options.text("loss-scale") == "dynamic";
  return {.loss_scale = dynamic ? 0x1p16F : static_cast<float>(options.real("loss-scale", 1))};
}

std::optional<std::pair<Index, Index>> given_size(const Options& options) {
  const std::vector<std::string> sides = io::pieces_of(options.text("size"), "x");
  if (sides.empty()) return std::nullopt;
  return std::pair<Index, Index>(std::stoll(sides.front()), std::stoll(sides.back()));
}

io::Framing with_options(io::Framing framing, const Options& options) {
  if (options.has("interpolation")) framing.filter = options.choice<io::Filter>("interpolation");
  if (!options.has("centre-crop")) return framing;
  if (options.text("centre-crop") == "none") return {io::Framing::Fit::stretch, 1, framing.filter};
  return {io::Framing::Fit::centre, options.real("centre-crop"), framing.filter};
}

io::Framing training_framing(const Options& options, const io::SplitInfo& train, Index height,
                             Index width, double share) {
  const bool has_resized_crops = io::Augmentation::parse(options.text("augment")).resized_crop;
  return with_options(io::framing_for_training(train, height, width, has_resized_crops, share),
                      options);
}

io::LoaderOptions training_loader_options(const Options& options, const io::Split& split) {
  constexpr Index kPhotoSize = 224;
  const io::SplitInfo& info = split.info();
  const auto [height, width] = given_size(options).value_or(
      info.varying() ? std::pair(kPhotoSize, kPhotoSize) : std::pair(info.height, info.width));
  return {.training = true,
          .augmentation = io::Augmentation::parse(options.text("augment")),
          .seed = static_cast<std::uint64_t>(options.integer("seed")),
          .height = height,
          .width = width,
          .workers = static_cast<int>(options.integer("workers", 1)),
          .framing = training_framing(options, info, height, width),
          .fill = info.has_floats() ? io::statistics_of(split).mean : std::vector<double>()};
}

TrainerOptions trainer_options(const Options& options, const io::SplitInfo& train,
                               const ModelCard& card) {
  const auto augmentation = io::Augmentation::parse(options.text("augment"));
  if (augmentation.jitter > 0 && train.channels != 1 && train.channels != 3) {
    reject(
        "--augment jitter changes colour or grey pictures, but the data has {} channels; leave it "
        "out",
        train.channels);
  }
  return {.step = step_options(options),
          .schedule = schedule(options, train),
          .augmentation = augmentation,
          .normalization = card.normalization,
          .framing = card.framing,
          .fill = card.fill(),
          .seed = static_cast<std::uint64_t>(options.integer("seed")),
          .may_recompute = options.text("recompute") == "auto",
          .timing = options.has("timeline") ? Timing::layers : Timing::lanes};
}

void add_timeline(Loop& loop, Job& job) {
  if (!job.options.has("timeline")) return;
  loop.add(hooks::timeline(job.cluster, loop.trainer(), job.options.text("timeline"),
                           job.options.integer("timeline-steps"), job.log));
}

}  // namespace lockstep
