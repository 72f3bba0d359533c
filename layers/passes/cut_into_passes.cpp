#include <algorithm>
#include <bit>
#include <map>
#include <unordered_map>

#include "kernels/base/range.h"
#include "layers/passes/inference.h"

namespace lockstep {
namespace {

// With fewer in a pass, a thread would spend its time on reading the filters.
constexpr Index kLeastPixels = 1024;
constexpr Index kCachePercent = 50;
constexpr Index kOperandAlignment = 16;

class Cutter {
 public:
  Cutter(Program& program, const FixedBlocks& fixed)
      : program_(program), fixed_(fixed), instructions_(program.take_instructions()) {}

  void run(const Caches& caches) {
    if (const auto* images = std::get_if<PrepareImages>(&instructions_.front().op))
      batch_ = images->y.shape()[0];
    choose_sizes(caches);
    while (widen_unaligned_pass()) {
    }
    for (std::size_t at = 0; at < instructions_.size(); ++at) stages_[sizes_[at]].push_back(at);
    stages_.try_emplace(batch_);
    emit_stage(batch_, {0, batch_});
  }

 private:
  // Where a block's samples lie in the current pass of the last stage that touches it.
  struct Home {
    Tensor tensor;
    Index first_sample = 0;
  };

  // The operands that have a part for each sample, but for the views of PrepareImages.
  std::vector<Tensor*> activations_of(Op& op) const {
    if (auto* images = std::get_if<PrepareImages>(&op)) return {&images->y};
    std::vector<Tensor*> tensors = tensors_of(op);
    std::erase_if(tensors, [&](Tensor* tensor) { return fixed_.contains(tensor->block().get()); });
    return tensors;
  }

  // In inference no layer mixes samples. Dense layers are best served by the whole batch.
  bool can_cut(Instruction& instruction) const {
    const auto is_by_sample = [&](const Tensor* tensor) {
      return program_.is_temporary(*tensor) && tensor->shape().rank() >= 4 &&
             tensor->shape()[0] == batch_ && tensor->bytes() == tensor->block()->bytes;
    };
    return instruction.lane == Lane::compute &&
           std::ranges::all_of(activations_of(instruction.op), is_by_sample);
  }

  // Samples in a pass, by instruction. They never fall, and each divides the next or is the batch.
  void choose_sizes(const Caches& caches) {
    std::vector<Index> fitting;
    for (Instruction& instruction : instructions_) {
      if (!can_cut(instruction)) break;
      std::map<const Block*, Index> bytes;
      for (const Tensor* tensor : activations_of(instruction.op))
        bytes[tensor->block().get()] = tensor->elements() / batch_ * Index{sizeof(float)};
      Index all_bytes = 1;
      for (const auto& [block, size] : bytes) all_bytes += size;
      fitting.push_back(caches.bytes * kCachePercent / 100 / all_bytes);
    }
    sizes_.assign(instructions_.size(), batch_);
    std::size_t per_thread = 1;
    for (std::size_t at = 0; at < fitting.size(); ++at) {
      // Only convolutions gain from a larger pass, so only they start one.
      const auto* conv = std::get_if<FusedConv>(&instructions_[at].op);
      const auto fit = static_cast<std::size_t>(std::ranges::min(std::span(fitting).subspan(at)));
      if (conv != nullptr || at == 0) per_thread = std::max(per_thread, std::bit_floor(fit));
      if (conv != nullptr) {
        const Shape& y = conv->product.y.shape();
        per_thread = std::max(per_thread,
                              std::bit_ceil<std::size_t>(ceil_div(kLeastPixels, y.rows() / y[0])));
      }
      sizes_[at] = std::min(batch_, static_cast<Index>(per_thread) * caches.threads);
    }
  }

  // Finds each block's last stage. False once every pass starts on the bytes that ops expect.
  bool widen_unaligned_pass() {
    for (std::size_t at = 0; at < instructions_.size(); ++at) {
      for (const Tensor* tensor : activations_of(instructions_[at].op))
        last_stage_[tensor->block().get()] = sizes_[at];
    }
    for (std::size_t at = 0; at < instructions_.size() && sizes_[at] < batch_; ++at) {
      for (const Tensor* tensor : activations_of(instructions_[at].op)) {
        if (last_stage_[tensor->block().get()] == sizes_[at] ||
            tensor->bytes() / batch_ * sizes_[at] % kOperandAlignment == 0) {
          continue;
        }
        const Index wider = std::min(batch_, 2 * sizes_[at]);
        for (Index& size : std::span(sizes_).subspan(at)) size = std::max(size, wider);
        return true;
      }
    }
    return false;
  }

  // One pass of the stage of that size, after the passes of earlier stages that feed it.
  void emit_stage(Index size, Range samples) {
    const auto stage = stages_.find(size);
    for (const std::size_t at : stage->second) {
      for (const Tensor* tensor : activations_of(instructions_[at].op))
        settle(*tensor, size, samples);
    }
    if (stage != stages_.begin()) {
      const Index smaller = std::prev(stage)->first;
      for (Index first = samples.first; first < samples.end(); first += smaller)
        emit_stage(smaller, {first, std::min(smaller, samples.end() - first)});
    }
    for (const std::size_t at : stage->second) {
      Instruction instruction = instructions_[at];
      if (size < batch_) restrict_to(samples, instruction.op);
      program_.append(std::move(instruction));
    }
  }

  void settle(const Tensor& tensor, Index stage, Range samples) {
    if (last_stage_[tensor.block().get()] != stage || stage == batch_) return;
    Home& home = homes_[tensor.block().get()];
    if (home.tensor && home.first_sample == samples.first) return;
    home = {program_.temporary(tensor.dtype(), tensor.shape().with(0, samples.count)),
            samples.first};
  }

  void restrict_to(Range samples, Op& op) const {
    if (auto* images = std::get_if<PrepareImages>(&op))
      images->views = images->views.slice(samples.first, samples.count);
    for (Tensor* tensor : activations_of(op)) {
      const auto found = homes_.find(tensor->block().get());
      const Home home = found != homes_.end() ? found->second : Home{*tensor, 0};
      *tensor = home.tensor.view((samples.first - home.first_sample) * (tensor->bytes() / batch_),
                                 tensor->dtype(), tensor->shape().with(0, samples.count));
    }
  }

  Program& program_;
  const FixedBlocks& fixed_;
  std::vector<Instruction> instructions_;
  Index batch_ = 0;
  std::vector<Index> sizes_;
  std::map<Index, std::vector<std::size_t>> stages_;  // the instructions of each size
  std::unordered_map<const Block*, Index> last_stage_;
  std::unordered_map<const Block*, Home> homes_;
};

}  // namespace

void cut_into_passes(Program& program, const FixedBlocks& fixed, const Caches& caches) {
  if (caches.bytes > 0) Cutter(program, fixed).run(caches);
}

}  // namespace lockstep
