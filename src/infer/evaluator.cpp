#include "src/infer/evaluator.h"

namespace lockstep {
namespace {

std::unique_ptr<io::Loader> make_loader(const ModelTensors& model, io::SplitPtr split,
                                        const Evaluator::Options& options) {
  const Shape& input = model.graph->input.shape;
  return std::make_unique<io::Loader>(
      std::move(split), io::LoaderOptions{.augmentation = {.resized_crop = options.centre_crop},
                                          .height = input[0],
                                          .width = input[1],
                                          .workers = options.workers});
}

}  // namespace

Evaluator::Evaluator(const ModelTensors& model, const io::SplitPtr& split, const Options& options)
    : samples_(split->info().size),
      batch_(std::min(options.batch, samples_)),
      loader_(make_loader(model, split, options)),
      step_(model, InputPacket(batch_, split->info().pixel_type, loader_->pixel_capacity(batch_)),
            options.engine) {}

void Evaluator::prepare(Device& device) {
  device.give_memory(step_.results);
  device.give_memory(step_.logits);
  feed_.emplace(device, std::move(loader_), step_.input);
  executor_.emplace(device, step_.program);
  readback_.emplace(device, std::vector{step_.results, step_.logits});
}

Range Evaluator::samples_of(Index round) const {
  const Index first = std::min((round * ranks_ + rank_) * batch_, samples_);
  return {first, std::min(batch_, samples_ - first)};
}

Index Evaluator::start(const mpi::Group& ranks) {
  rank_ = ranks.rank();
  ranks_ = ranks.size();
  const Index batches = ceil_div(samples_, batch_);
  feed_->start({0, even_share(batches, ranks_, rank_).count}, [this](Index round) {
    return Feed::Wanted{0, samples_of(round)};
  });
  return ceil_div(batches, ranks_);
}

void Evaluator::load(Index round) {
  if (samples_of(round).count > 0) feed_->deliver();
}

void Evaluator::compute(Index round) {
  if (samples_of(round).count == 0) return;
  executor_->run();
  readback_->take();
}

Evaluator::Batch Evaluator::collect(Index round) {
  const Range samples = samples_of(round);
  if (samples.count == 0) return {samples};
  const std::vector<Tensor>& outputs = readback_->read();
  const auto count = static_cast<std::size_t>(samples.count);
  return {samples,
          {outputs[0].data<const SampleResult>(), count},
          {outputs[1].data<const float>(), count * outputs[1].shape()[1]}};
}

std::optional<Score> Evaluator::run(const mpi::Group& ranks, const Listener& listener) {
  const Index rounds = start(ranks);
  Tally tally;
  Index computed = 0;
  Index collected = 0;
  const auto collect_oldest = [&] {
    const Batch batch = collect(collected++);
    tally.add(batch.results);
    if (listener.on_round) listener.on_round(batch);
  };

  bool stopped = false;
  while (computed < rounds && !stopped) {
    load(computed);
    compute(computed++);
    if (computed - collected == Readback::kDepth) collect_oldest();
    stopped = listener.should_stop && listener.should_stop();
  }
  while (collected < computed) collect_oldest();
  if (stopped) return std::nullopt;
  return tally.over(ranks);
}

}  // namespace lockstep
