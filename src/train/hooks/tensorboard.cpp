#include "io/formats/tensorboard.h"

#include "src/train/hooks/hooks.h"

namespace lockstep::hooks {
namespace {

class TensorBoard : public Hook {
 public:
  TensorBoard(const RunFolder& folder, Index first_step, Index every_steps)
      : events_(folder.path(), first_step + 1), every_steps_(every_steps) {}

  void on_step(const StepMetrics& metrics) override {
    if (metrics.step % every_steps_ != 0) return;
    events_.scalar("train/loss", metrics.step, metrics.loss);
    events_.scalar("train/top1", metrics.step, metrics.top1);
    events_.scalar("train/top5", metrics.step, metrics.top5);
    events_.scalar("train/lr", metrics.step, metrics.learning_rate);
    events_.scalar("train/images_per_s", metrics.step, metrics.images_per_s);
    events_.scalar("train/loss_scale", metrics.step, metrics.loss_scale);
    events_.scalar("train/gradient_norm", metrics.step, metrics.gradient_norm);
    events_.flush();
  }

  void on_validation(const Validation& validation) override {
    events_.scalar("val/loss", validation.step, validation.score.loss);
    events_.scalar("val/top1", validation.step, validation.score.top1());
    events_.scalar("val/top5", validation.step, validation.score.top5());
    events_.flush();
  }

 private:
  io::EventWriter events_;
  Index every_steps_;
};

}  // namespace

HookPtr tensorboard(const RunFolder& folder, Index first_step, Index every_steps) {
  return std::make_unique<TensorBoard>(folder, first_step, every_steps);
}

}  // namespace lockstep::hooks
