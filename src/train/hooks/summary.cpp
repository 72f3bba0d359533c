#include <utility>

#include "io/files/atomic_write.h"
#include "src/train/hooks/hooks.h"

namespace lockstep::hooks {
namespace {

class Summary : public Hook {
 public:
  Summary(const RunFolder& folder, int ranks, DeviceFacts device)
      : path_(folder.summary()), ranks_(ranks), device_(std::move(device)) {}

  void on_validation(const Validation& /*validation*/) override { retract(); }
  void on_step(const StepMetrics& /*metrics*/) override { retract(); }

  void on_end(Loop& loop) override {
    // A start that found nothing to do leaves the figures of the one that did the work.
    if (!loop.is_pausing() && std::filesystem::exists(path_)) return;
    const Trainer& trainer = loop.trainer();
    JsonObject summary;
    summary.set("status", loop.is_pausing() ? "paused" : "finished").set("steps", loop.step());
    summary.set("ranks", ranks_).set("device", device_.kind).set("device_model", device_.model);
    summary.set("threads", device_.threads).set("images_per_s", loop.images_per_s());
    summary.set("weights_hash", hash_of(trainer.finish_snapshot(trainer.snapshot(false)).weights));
    const auto add = [&](const std::string& key, const std::optional<Validation>& validation) {
      if (validation) summary.set(key, json_of(validation->score).set("step", validation->step));
    };
    add("val", loop.validations().latest);
    add("best_val", loop.validations().best);
    io::write_atomically(path_, summary.indented());
  }

 private:
  // An earlier summary stops being true as soon as the run moves on.
  void retract() {
    if (!std::exchange(is_retracted_, true)) std::filesystem::remove(path_);
  }

  std::filesystem::path path_;
  int ranks_;
  DeviceFacts device_;
  bool is_retracted_ = false;
};

}  // namespace

HookPtr summary(const RunFolder& folder, int ranks, DeviceFacts device) {
  return std::make_unique<Summary>(folder, ranks, std::move(device));
}

}  // namespace lockstep::hooks
