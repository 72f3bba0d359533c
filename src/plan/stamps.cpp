#include "src/plan/stamps.h"

#include <optional>

namespace lockstep {
namespace {

class Stamper {
 public:
  Stamper(LaunchOrder& order, const Program& program)
      : order_(order),
        instructions_(program.instructions()),
        room_(DType::u64, {2 * std::ssize(instructions_) + 3}),
        open_(stamp(Lane::compute)) {}

  void write(const std::vector<Index>& waits, bool by_layer) {
    Index unawaited = kNoWait;
    for (Index at = 0; at < std::ssize(instructions_); ++at) {
      const Instruction& instruction = instructions_[at];
      if (instruction.lane == Lane::network) {
        const Index begin = stamp(Lane::network, waits[at]);
        launch(instruction);
        order_.spans.push_back({Span::Kind::network, at, begin, stamp(Lane::network)});
        unawaited = at;
      } else {
        if (by_layer && working_ && instructions_[*working_].label != instruction.label) end_work();
        if (waits[at] != kNoWait) wait_for(waits[at]);
        if (waits[at] == unawaited) unawaited = kNoWait;
        launch(instruction);
        working_ = at;
      }
      done_.push_back(std::ssize(order_.instructions) - 1);
    }
    end_work();
    if (unawaited != kNoWait) wait_for(unawaited);
    order_.stamps = room_.slice(0, count_);
  }

 private:
  void launch(Instruction instruction, Index awaited = kNoWait) {
    order_.instructions.push_back(std::move(instruction));
    order_.waits.push_back(awaited == kNoWait ? kNoWait : done_[awaited]);
  }

  Index stamp(Lane lane, Index awaited = kNoWait) {
    launch({Timestamp{room_.slice(count_, 1)}, lane, "timing"}, awaited);
    return count_++;
  }

  void end_span(Span::Kind kind, Index instruction, Index end) {
    order_.spans.push_back({kind, instruction, open_, end});
    open_ = end;
  }

  void end_work() {
    if (working_) end_span(Span::Kind::work, *working_, stamp(Lane::compute));
    working_.reset();
  }

  void wait_for(Index instruction) {
    end_work();
    end_span(Span::Kind::wait, instruction, stamp(Lane::compute, instruction));
  }

  LaunchOrder& order_;
  const std::vector<Instruction>& instructions_;
  Tensor room_;
  Index count_ = 0;
  std::vector<Index> done_;       // by original instruction: the launch that ends it
  std::optional<Index> working_;  // the compute lane's latest instruction, if in an open span
  Index open_;                    // the compute lane's latest stamp
};

}  // namespace

LaunchOrder::LaunchOrder(const Program& program, Timing timing) {
  const std::vector<Index> found = find_waits(program, MemoryPlan(program));
  if (timing != Timing::none) {
    Stamper(*this, program).write(found, timing == Timing::layers);
    return;
  }
  instructions = program.instructions();
  waits = found;
}

LaneTimes lane_times(const std::vector<Span>& spans, std::span<const Index> stamps) {
  LaneTimes times;
  for (const Span& span : spans) {
    if (span.kind == Span::Kind::work) times.work += span.seconds(stamps);
    if (span.kind == Span::Kind::wait) times.wait += span.seconds(stamps);
    if (span.kind == Span::Kind::network) times.network += span.seconds(stamps);
  }
  return times;
}

}  // namespace lockstep
