#include "src/train/hooks/hooks.h"

namespace lockstep::hooks {
namespace {

class Validating : public Hook {
 public:
  Validating(Index every_epochs, StopVote& vote) : every_epochs_(every_epochs), vote_(vote) {}

  void between_steps(Loop& loop) override {
    const auto& latest = loop.validations().latest;
    if (loop.is_pausing() || (latest && latest->step == loop.step())) return;
    if (!loop.at_last_step() && !loop.at_multiple_of_epochs(every_epochs_)) return;
    loop.drain();
    std::optional<Score> score;
    try {
      score = loop.trainer().validate([&] {
        loop.pause(vote_.poll());
        return loop.is_pausing();
      });
    } catch (const Error& error) {
      if (error.code() != ExitCode::bad_input) throw;
      fault_ = error.what();
      loop.pause("bad validation data");
    }
    if (score) loop.report(*score);
  }

  void on_end(Loop& loop) override {
    if (fault_.empty()) return;
    reject("{}. Step {} is saved: mend the validation data, and run the same command again", fault_,
           loop.step());
  }

 private:
  Index every_epochs_;
  StopVote& vote_;
  std::string fault_;
};

}  // namespace

HookPtr validation(Index every_epochs, StopVote& vote) {
  return std::make_unique<Validating>(every_epochs, vote);
}

}  // namespace lockstep::hooks
