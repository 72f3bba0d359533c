#include "src/infer/score.h"

#include <fmt/core.h>

namespace lockstep {

std::string describe(const Score& score) {
  return fmt::format("loss {:.4f}  top-1 {:.2f}% ({} of {})  top-5 {:.2f}%", score.loss,
                     100 * score.top1(), score.correct, score.total, 100 * score.top5());
}

JsonObject json_of(const Score& score) {
  JsonObject object;
  object.set("correct", score.correct).set("total", score.total);
  object.set("top1", score.top1()).set("top5", score.top5()).set("loss", score.loss);
  return object;
}

}  // namespace lockstep
