#pragma once

#include <string>

#include "src/runtime/json_object.h"

namespace lockstep {

struct Score {
  Index total = 0;
  Index correct = 0;
  Index correct_in_five = 0;
  double loss = 0;  // the mean, without label smoothing

  double top1() const { return static_cast<double>(correct) / static_cast<double>(total); }
  double top5() const { return static_cast<double>(correct_in_five) / static_cast<double>(total); }
};

std::string describe(const Score& score);
JsonObject json_of(const Score& score);

}  // namespace lockstep
