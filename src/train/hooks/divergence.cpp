#include <cmath>

#include "src/train/hooks/hooks.h"

namespace lockstep::hooks {
namespace {

// The device skips every step whose gradient is not finite. Some skips are normal; a run of them
// is the end. All ranks see the same sums, so all give up at the same step.
class Divergence : public Hook {
 public:
  // A dynamic scale gets the steps that it needs to fall from its start to far below 1.
  Divergence(bool dynamic_loss_scale, std::optional<RunFolder> folder, Log& log)
      : folder_(std::move(folder)),
        patience_(dynamic_loss_scale ? 30 : 10),
        expects_skips_(dynamic_loss_scale),
        log_(log) {}

  void on_step(const StepMetrics& metrics) override {
    last_ = metrics;
    if (metrics.skipped_in_a_row >= patience_) give_up();
    if (metrics.skipped_in_a_row != 1) return;
    if (expects_skips_) {
      log_.debug("step {} overflowed; the loss scale is now {}", metrics.step, metrics.loss_scale);
    } else {
      log_.warning("step {} changed no weight, because its gradient is not finite", metrics.step);
    }
  }

  void between_steps(Loop& loop) override {
    if (!loop.at_last_step()) return;
    loop.drain();
    // A run does not count as finished on its way down, unless the loss scale may be all it is.
    const bool is_lasting = last_.skipped_in_a_row > 1;
    const bool in_forward = !std::isfinite(last_.loss);
    if (in_forward ? is_lasting || !expects_skips_ : is_lasting && last_.loss_scale == 1) give_up();
    if (is_lasting)
      log_.warning("the last {} steps overflowed and changed no weight; --loss-scale is too large",
                   last_.skipped_in_a_row);
  }

 private:
  [[noreturn]] void give_up() const {
    fail(
        "training has diverged: the {} has been NaN or infinite since step {}. {}"
        "Try a smaller --lr or --loss-scale, --warmup-epochs or --clip-norm, "
        "and check the data for NaN",
        std::isfinite(last_.loss) ? "gradient" : "loss", last_.step - last_.skipped_in_a_row + 1,
        folder_ && folder_->has_checkpoints() ? "The last good checkpoint is kept. " : "");
  }

  std::optional<RunFolder> folder_;
  Index patience_;
  bool expects_skips_;
  Log& log_;
  StepMetrics last_;
};

}  // namespace

HookPtr divergence(bool dynamic_loss_scale, std::optional<RunFolder> folder, Log& log) {
  return std::make_unique<Divergence>(dynamic_loss_scale, std::move(folder), log);
}

}  // namespace lockstep::hooks
