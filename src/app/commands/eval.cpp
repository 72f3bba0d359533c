#include "src/app/commands/commands.h"
#include "src/app/inference.h"

namespace lockstep::commands {

ExitCode eval(Job& job) {
  Inference inference(job, "eval");
  const Index share = ceil_div(inference.split().info().size, job.world().size());
  Index done = 0;
  const Score score = inference.run({.on_batch = [&](auto results, auto /*logits*/) {
    done = std::min(done + std::ssize(results), share);
    job.log.progress(done, share, "evaluating");
  }});
  job.log.end_progress();
  job.print(job.wants_json() ? json_of(score).line() : describe(score) + "\n");
  return ExitCode::finished;
}

}  // namespace lockstep::commands
