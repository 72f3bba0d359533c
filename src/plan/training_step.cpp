#include "src/plan/training_step.h"

#include "kernels/base/error.h"
#include "layers/losses/loss.h"
#include "layers/passes/chain_kernels.h"
#include "src/plan/local_sum.h"

namespace lockstep {
namespace {

class StepWriter {
 public:
  StepWriter(TrainingStep& step, const Topology& topology, const StepOptions& options)
      : step_(step),
        program_(step.program),
        graph_(*step.model.graph),
        network_(graph_, options.loss),
        layout_(step.model.layout),
        options_(options),
        rank_(topology.rank),
        // Norms over pieces would round differently on another number of ranks.
        sums_are_whole_(step.optimizer.shard.is_whole() || options.batch.reproducible) {
    Reduction::Setting setting{.route = step.route,
                               .topology = topology,
                               .arena = step.optimizer.sums,
                               .buckets = layout_.summed_buckets(),
                               .cross_bucket_bytes = options.buckets.cross_bytes,
                               .split = &step.split};
    // Every rank needs the totals, and in f32.
    if (layout_.first_summed > 0) {
      Reduction::Setting totals = setting;
      totals.buckets = {layout_.buckets[0].elements};
      totals_reduction_ = Reduction::make(program_, totals);
    }
    setting.wire = options.wire;
    if (!sums_are_whole_) setting.shard = step.optimizer.shard;
    reduction_ = Reduction::make(program_, setting);

    std::optional<SumTree> tree;
    if (options.batch.reproducible) tree.emplace(step.split.micro_batches());
    for (const Bucket& bucket : layout_.buckets) {
      local_sums_.emplace_back(slice(step.optimizer.sums, bucket.elements), tree);
    }
  }

  void write() {
    step_.total_names = network_.totals();
    step_.totals = step_.optimizer.sums.slice(0, std::ssize(step_.total_names));
    const std::vector<Range> waves = step_.split.waves_of(rank_);
    Recomputation recomputation(graph_, options_.recompute);
    for (const Range& numbers : waves) {  // several waves accumulate gradients
      Wave wave = start_wave(numbers);
      network_.forward(wave);
      recomputation.note(wave);
      int bucket = 0;
      for (Index at = std::ssize(graph_.nodes) - 1; at >= 0; --at) {
        if (at < graph_.replicated_nodes()) wave.backward(graph_.nodes[at]);
        for (; bucket < buckets() && layout_.buckets[bucket].last_node >= at; ++bucket) {
          add_locally(bucket, numbers);
          if (options_.overlap && numbers == waves.back()) add_across_ranks(bucket);
        }
      }
    }
    recomputation.rewrite(program_);
    for (int bucket = 0; !options_.overlap && bucket < buckets(); ++bucket)
      add_across_ranks(bucket);
    emit_update(program_, step_.model, step_.optimizer, options_.update, step_.input.learning_rate,
                options_.batch.batch, sums_are_whole_);
    if (step_.average)
      emit_average(program_, step_.model, *step_.average, step_.optimizer.state,
                   options_.update.average_decay);
    if (options_.chains_kernels) chain_kernels(program_);
  }

 private:
  int buckets() const { return static_cast<int>(layout_.buckets.size()); }

  Range local_samples(Index number) const {
    const Range samples = step_.split.samples_of(number);
    return {samples.first - step_.samples.first, samples.count};
  }

  Wave start_wave(Range numbers) {
    const BatchSplit& split = step_.split;
    const Index rows_per_rank = split.groups_cross_ranks() ? split.most_owned() : 0;
    const auto row_of = [&](Index number) {
      if (rows_per_rank == 0) return number - numbers.first;
      const int owner = split.owner_of(number);
      return owner * rows_per_rank + number - split.owned_by(owner).first;
    };
    Wave wave{.program = &program_,
              .rows = rows_per_rank == 0 ? numbers.count : rows_per_rank * split.ranks(),
              .rows_per_rank = rows_per_rank,
              .update_state = step_.optimizer.state,
              .sample_weight = 1.0F / static_cast<float>(options_.batch.batch)};
    written_.clear();
    for (Index number = numbers.first; number < numbers.end(); ++number) {
      Pass::Bindings bindings =
          step_.model.start_pass(program_, step_.input, local_samples(number));
      if (options_.erases || options_.mixes) blend(bindings, local_samples(number));
      const Range group = split.group_of(number);
      bindings.training = true;
      bindings.row = row_of(number);
      bindings.group = {.first_row = row_of(group.first),
                        .rows = row_of(group.end() - 1) + 1 - row_of(group.first),
                        .samples = split.samples_of(group).count};
      bind_gradients(bindings);
      wave.passes.emplace_back(program_, graph_, std::move(bindings));
    }
    if (graph_.split_classifier) wave.rounds = rounds_of(numbers);
    return wave;
  }

  void blend(Pass::Bindings& bindings, Range samples) {
    BlendSamples op{.views = slice(step_.input.views, samples),
                    .images = as_images(bindings.input)};
    Scoring& scoring = bindings.scoring;
    if (options_.mixes && takes_classes(options_.loss.kind)) {
      op.own_shares = scoring.own_shares = program_.temporary(DType::f32, {samples.count});
    } else if (options_.mixes) {
      op.values = scoring.targets;
      op.mixed_values = scoring.targets = program_.temporary(DType::f32, op.values.shape());
    }
    program_.emit(op);
  }

  Tensor gradient_in(const Tensor& bucket, Index id) const {
    const Range place = layout_.parameters[id];
    const Index start = layout_.buckets[layout_.bucket_of[id]].elements.first;
    return bucket.slice(place.first - start, place.count).reshaped(graph_.parameters[id].shape);
  }

  void bind_gradients(Pass::Bindings& bindings) {
    std::vector<Tensor>& written = written_.emplace_back();
    for (int bucket = 0; bucket < buckets(); ++bucket)
      written.push_back(layout_.is_classifier(bucket) ? Tensor()
                                                      : local_sums_[bucket].open(program_));
    bindings.scoring.totals = written[0].slice(0, step_.totals.elements());
    for (Index id = 0; id < graph_.replicated_parameters(); ++id) {
      // A layer with several parameters may write the gradient of a frozen one all the same.
      const int bucket = layout_.bucket_of[id];
      bindings.parameters[id].gradient =
          bucket == ArenaLayout::kFrozen
              ? program_.temporary(DType::f32, graph_.parameters[id].shape)
              : gradient_in(written[bucket], id);
    }
    for (std::size_t id = 0; id < graph_.statistics.size(); ++id) {
      if (graph_.statistics[id].is_frozen) continue;
      const Range channels = layout_.statistics[id];
      bindings.statistics[id].drift = slice(slice(written[0], layout_.drift), channels);
      bindings.statistics[id].drift_squares =
          slice(slice(written[0], layout_.drift_squares), channels);
    }
  }

  // Round j takes each rank's j-th micro-batch. After its last one, a rank still serves the rounds
  // of those that have more.
  std::vector<Round> rounds_of(Range numbers) {
    const BatchSplit& split = step_.split;
    const Range owned = split.owned_by(rank_);
    const Index first_round = numbers.first - owned.first;
    const Index count =
        numbers.end() == owned.end() ? split.most_owned() - first_round : numbers.count;
    const Index first_parameter = graph_.replicated_parameters();
    LocalSum& sum = local_sums_[layout_.bucket_of.back()];
    std::vector<Round> rounds;
    for (Index j = first_round; j < first_round + count; ++j) {
      const Tensor written = sum.open(program_);
      Round round{std::vector<Index>(split.ranks()), step_.model.parameters_from(first_parameter),
                  [this, &sum, j, written] { sum.add(program_, j, written); }};
      for (int rank = 0; rank < split.ranks(); ++rank) {
        const Index number = split.owned_by(rank).first + j;
        if (split.owned_by(rank).contains(number))
          round.samples[rank] = split.samples_of(number).count;
      }
      for (Index i = 0; i < std::ssize(round.parameters); ++i)
        round.parameters[i].gradient = gradient_in(written, first_parameter + i);
      rounds.push_back(std::move(round));
    }
    return rounds;
  }

  void add_locally(int bucket, Range numbers) {
    if (layout_.is_classifier(bucket)) return;
    label_bucket(bucket);
    for (Index i = 0; i < numbers.count; ++i) {
      local_sums_[bucket].add(program_, numbers.first + i, written_[i][bucket]);
    }
  }

  void add_across_ranks(int bucket) {
    if (layout_.is_classifier(bucket)) return;
    label_bucket(bucket);
    const std::vector<Tensor>& sums = local_sums_[bucket].sums();
    if (totals_reduction_ && bucket == 0) return totals_reduction_->emit(program_, 0, sums);
    reduction_->emit(program_, bucket - layout_.first_summed, sums);
  }

  void label_bucket(int bucket) { program_.set_label("bucket " + std::to_string(bucket + 1)); }

  TrainingStep& step_;
  Program& program_;
  const Graph& graph_;
  ScoredNetwork network_;
  const ArenaLayout& layout_;
  const StepOptions& options_;
  int rank_;
  bool sums_are_whole_;
  std::unique_ptr<Reduction> totals_reduction_;  // if they have a bucket of their own
  std::unique_ptr<Reduction> reduction_;
  std::vector<LocalSum> local_sums_;          // by bucket
  std::vector<std::vector<Tensor>> written_;  // by pass of the current wave, then by bucket
};

Index pixel_bytes(const Graph& graph, const StepOptions& options) {
  if (options.pixel_bytes_per_sample > 0) return options.pixel_bytes_per_sample;
  return graph.input.shape.elements() * size_of(options.pixel_type);
}

Route route_for(const Topology& topology, const StepOptions& options) {
  if (options.batch.reproducible && options.wire != DType::f32) {
    reject(
        "--compress rounds each rank's sum, so the bits would depend on the number of ranks. "
        "Leave out --compress or --reproducible");
  }
  return choose_route(topology, options.allreduce, options.batch.reproducible,
                      options.shard_optimizer);
}

// Each pass has its own ops and kernels, which take some 16 KiB of the host's memory for a node.
void reject_too_many_passes(const Graph& graph, const BatchSplit& split,
                            const BatchOptions& options) {
  constexpr Index kMostNodesInStep = 1 << 18;
  const Index most = std::max<Index>(kMostNodesInStep / std::ssize(graph.nodes), 1);
  if (split.most_owned() <= most) return;
  reject(
      "--batch {} in micro-batches of {} makes {} passes on a rank, and a step of {} can hold {}. "
      "Give --micro-batch {} or more, a smaller --batch, or more ranks",
      options.batch, options.micro_batch, split.most_owned(), graph.name, most,
      ceil_div(ceil_div(options.batch, split.ranks()), most));
}

void check_mixing(const Graph& graph, const BatchSplit& split, const StepOptions& options) {
  if (graph.split_classifier && (options.mixes || options.loss.binary.is_on))
    reject(
        "--shard-classifier takes plain cross-entropy; leave it out, or --mixup, --cutmix and "
        "--loss bce");
  if (options.mixes && split.largest_micro_batch() < 2)
    reject(
        "--mixup and --cutmix pair the samples of a pass, and each has only one; give a larger "
        "--micro-batch or --batch");
}

Shard shard_for(Route route, const Topology& topology, const StepOptions& options) {
  return options.shard_optimizer ? Shard(route, topology) : Shard();
}

BucketOptions buckets_for(Route route, const Topology& topology, const StepOptions& options) {
  return {options.buckets.bytes, options.buckets.splits,
          options.shard_optimizer ? topology.ranks() : parts_per_bucket(route, topology),
          route != Route::none && (options.shard_optimizer || options.wire != DType::f32)};
}

}  // namespace

TrainingStep::TrainingStep(const Graph& graph, const Topology& topology, const StepOptions& options)
    : split(options.batch, graph, topology.ranks()),
      samples(split.samples_of(split.owned_by(topology.rank))),
      route(route_for(topology, options)),
      model(graph, buckets_for(route, topology, options), options.format),
      optimizer(model, options.update.rule.kind, shard_for(route, topology, options)),
      input(samples.count, options.pixel_type, samples.count * pixel_bytes(graph, options),
            TargetForm::of(options.loss.kind, graph, true)) {
  reject_too_many_passes(graph, split, options.batch);
  check_mixing(graph, split, options);
  if (options.update.average_decay > 0) average = model.twin();
  StepWriter(*this, topology, options).write();
}

}  // namespace lockstep
