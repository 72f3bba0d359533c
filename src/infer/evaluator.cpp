#include "src/infer/evaluator.h"

#include <array>
#include <cmath>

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

// Losses are added as integers, whose sum does not depend on its order.
class Tally {
 public:
  void add(const SampleResult& result) {
    sums_[kCorrect] += result.label_place == 0 ? 1 : 0;
    sums_[kCorrectInFive] += result.label_place < 5 ? 1 : 0;
    if (!(result.loss < kLargestLoss)) {
      ++sums_[kBroken];
      return;
    }
    const double whole = std::floor(result.loss);
    sums_[kWhole] += static_cast<Index>(whole);
    sums_[kFraction] += std::llround((result.loss - whole) * kUnit);
  }

  Score over(const mpi::Group& ranks, Index samples) {
    ranks.sum(sums_);
    const double loss =
        static_cast<double>(sums_[kWhole]) + static_cast<double>(sums_[kFraction]) / kUnit;
    return {samples, sums_[kCorrect], sums_[kCorrectInFive],
            sums_[kBroken] > 0 ? NAN : loss / static_cast<double>(samples)};
  }

 private:
  enum Field { kCorrect, kCorrectInFive, kBroken, kWhole, kFraction, kFields };
  static constexpr double kUnit = 0x1p30;
  static constexpr double kLargestLoss = 0x1p32;

  std::array<Index, kFields> sums_{};
};

}  // namespace

Evaluator::Evaluator(const ModelTensors& model, const io::SplitPtr& split, const Options& options)
    : samples_(split->info().size),
      batch_(std::min(options.batch, samples_)),
      loader_(make_loader(model, split, options)),
      step_(model, InputPacket(batch_, split->info().pixel_type, loader_->pixel_capacity(batch_))) {
}

void Evaluator::prepare(Device& device) {
  device.give_memory(step_.results);
  device.give_memory(step_.logits);
  feed_.emplace(device, std::move(loader_), step_.input);
  executor_.emplace(device, step_.program);
  readback_.emplace(device, std::vector{step_.results, step_.logits});
}

Range Evaluator::samples_of(Index batch) const {
  return {batch * batch_, std::min(batch_, samples_ - batch * batch_)};
}

std::optional<Score> Evaluator::run(const mpi::Group& ranks, const Listener& listener) {
  const Index batches = ceil_div(samples_, batch_);
  const Range own = even_share(batches, ranks.size(), ranks.rank());
  feed_->start(own, [this](Index batch) { return Feed::Wanted{0, samples_of(batch)}; });

  Tally tally;
  Index next_read = own.first;
  const auto read_oldest = [&] {
    const std::vector<Tensor>& outputs = readback_->read();
    const std::span results(outputs[0].data<const SampleResult>(), samples_of(next_read++).count);
    for (const SampleResult& result : results) tally.add(result);
    if (!listener.on_batch) return;
    listener.on_batch(results, {outputs[1].data<float>(), results.size() * outputs[1].shape()[1]});
  };

  bool stopped = false;
  for (Index round = 0; round < ceil_div(batches, ranks.size()) && !stopped; ++round) {
    if (round < own.count) {
      feed_->deliver();
      executor_->run();
      readback_->take();
      if (readback_->full()) read_oldest();
    }
    stopped = listener.should_stop && listener.should_stop();
  }
  while (readback_->pending() > 0) read_oldest();
  if (stopped) return std::nullopt;
  return tally.over(ranks, samples_);
}

}  // namespace lockstep
