#include "src/train/schedule.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace lockstep {

double Schedule::at(Index step) const {
  const auto steps_in = [&](double epochs) {
    return std::round(epochs * static_cast<double>(steps_per_epoch));
  };
  const auto done = static_cast<double>(step);
  const double warmup = steps_in(warmup_epochs);
  if (done < warmup) return start + (rate - start) * (done + 1) / warmup;

  const double progress = (done - warmup) / (static_cast<double>(total_steps) - warmup);
  switch (kind) {
    case Kind::step:
      return rate * std::pow(gamma, std::floor(done / std::max(steps_in(step_epochs), 1.0)));
    case Kind::multistep:
      return rate * std::pow(gamma, std::ranges::count_if(milestones, [&](double epoch) {
                               return done >= steps_in(epoch);
                             }));
    case Kind::cosine:
      return end + (rate - end) * (1 + std::cos(std::numbers::pi * progress)) / 2;
    case Kind::poly:
      return end + (rate - end) * std::pow(1 - progress, power);
    case Kind::constant:
      break;
  }
  return rate;
}

}  // namespace lockstep
