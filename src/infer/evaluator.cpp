#include "src/infer/evaluator.h"
#include "kernels/mpi/agreement.h"
#include "src/plan/memory_fit.h"

namespace lockstep {
namespace {

std::unique_ptr<io::Loader> make_loader(const ModelTensors& model, io::SplitPtr split,
                                        const Evaluator::Options& options) {
  const Shape& input = model.graph->input.shape;
  return std::make_unique<io::Loader>(std::move(split),
                                      io::LoaderOptions{.height = input[0],
                                                        .width = input[1],
                                                        .workers = options.workers,
                                                        .framing = options.framing,
                                                        .fill = options.fill});
}

}  // namespace

Evaluator::Evaluator(const ModelTensors& model, const io::SplitPtr& split, const Options& options)
    : samples_(split->info().size),
      batch_(std::min(options.batch, samples_)),
      is_collective_(model.graph->split_classifier.has_value()),
      loader_(make_loader(model, split, options)),
      step_(model, InputPacket(batch_, split->info().pixel_type, loader_->pixel_capacity(batch_)),
            options.engine, options.keeps_logits) {}

Index Evaluator::bytes_needed() const { return lockstep::bytes_needed(step_.program, step_.input); }

void Evaluator::prepare(Device& device) {
  std::vector outputs{step_.results};
  if (step_.logits) outputs.push_back(step_.logits);
  for (const Tensor& output : outputs) device.give_memory(output);
  feed_.emplace(device, std::move(loader_), step_.input);
  executor_.emplace(device, step_.program);
  readback_.emplace(device, outputs);
}

Range Evaluator::samples_of(Index round) const {
  const Index first = std::min((round * ranks_ + rank_) * batch_, samples_);
  return {first, std::min(batch_, samples_ - first)};
}

Index Evaluator::start(const mpi::Group& ranks) {
  rank_ = ranks.rank();
  ranks_ = ranks.size();
  const Index batches = ceil_div(samples_, batch_);
  const Index rounds = ceil_div(batches, ranks_);
  const Index own_rounds = is_collective_ ? rounds : even_share(batches, ranks_, rank_).count;
  feed_->start({0, own_rounds}, [this](Index round) {
    const Range samples = samples_of(round);
    return Feed::Wanted{0, samples.count > 0 ? samples : Range{0, 1}};
  });
  return rounds;
}

void Evaluator::load(Index round) {
  if (takes_part(round)) feed_->deliver();
}

void Evaluator::compute(Index round) {
  if (!takes_part(round)) return;
  executor_->run();
  readback_->take();
}

Evaluator::Batch Evaluator::collect(Index round) {
  const Range samples = samples_of(round);
  if (!takes_part(round)) return {samples};
  const std::vector<Tensor>& outputs = readback_->read();
  const auto count = static_cast<std::size_t>(samples.count);
  Batch batch{samples, {outputs[0].data<const SampleResult>(), count}};
  if (step_.logits) batch.logits = {outputs[1].data<const float>(), count * outputs[1].shape()[1]};
  return batch;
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
    if (listener.should_stop) {  // the ranks meet in each round anyway, and so fail together
      on_every_rank(ranks, [&] { load(computed); });
    } else {
      load(computed);
    }
    compute(computed++);
    if (computed - collected == Readback::kDepth) collect_oldest();
    stopped = listener.should_stop && listener.should_stop();
  }
  while (collected < computed) collect_oldest();
  if (stopped) return std::nullopt;
  return tally.over(ranks);
}

}  // namespace lockstep
