#pragma once

#include <span>

#include "kernels/base/range.h"

namespace lockstep::cpu {

constexpr Index kLine = 16;  // floats in a cache line, and in the widest vector

// Memory that will be needed soon: the same run of one or more tensors.
struct Ahead {
  static constexpr Index kAlone[] = {0};

  const float* start = nullptr;
  Index count = 0;
  std::span<const Index> distances = kAlone;  // from `start` to each run, in bytes

  Ahead parts(Range some, Index all) const {
    const Index first = count * some.first / all;
    return {start + first, count * some.end() / all - first, distances};
  }
  Ahead part(Index index, Index all) const { return parts({index, 1}, all); }
  Index values() const { return std::max<Index>(count, 0) * std::ssize(distances); }
  Ahead without_first() const {
    return distances.size() > 1 ? Ahead{start, count, distances.subspan(1)} : Ahead();
  }
};

// Spreads prefetches evenly over the steps of a product. The runs take turns.
class Prefetcher {
 public:
  // One step's share, for a kernel that a burst would stall and that has load slots to spare.
  struct Trickle {
    const char* next;
    Index pitch;

    [[gnu::always_inline]] void operator()() {
      __builtin_prefetch(next, 0, 2);
      next += pitch;
    }
  };

  Prefetcher(const Ahead& ahead, Index steps, Index trickles_per_step = 1)
      : next_(reinterpret_cast<const char*>(ahead.start)),
        end_(next_ + std::max<Index>(ahead.count, 0) * sizeof(float)),
        distances_(ahead.distances),
        step_(round_up(ceil_div(end_ - next_, std::max<Index>(steps / std::ssize(distances_), 1)),
                       kLineBytes)),
        pitch_(std::min(ceil_div(step_, std::max<Index>(trickles_per_step, 1)), kLineBytes)) {}

  bool is_done() const { return next_ >= end_; }

  [[gnu::always_inline]] void burst() {
    if (next_ >= end_) return;
    const char* line = take_share();
    for (const char* stop = line + step_; line != stop; line += kLineBytes)
      __builtin_prefetch(line, 0, 2);
  }

  [[gnu::always_inline]] Trickle trickle() {
    if (next_ >= end_) return {reinterpret_cast<const char*>(this), 0};
    return {take_share(), pitch_};
  }

 private:
  static constexpr Index kLineBytes = kLine * sizeof(float);

  [[gnu::always_inline]] const char* take_share() {
    const char* share = next_ + distances_[turn_];
    if (++turn_ < distances_.size()) return share;
    turn_ = 0;
    next_ += step_;
    return share;
  }

  const char *next_, *end_;
  std::span<const Index> distances_;
  Index step_, pitch_;  // in bytes
  std::size_t turn_ = 0;
};

}  // namespace lockstep::cpu
