#pragma once

#include "src/app/commands/commands.h"
#include "src/train/trainer.h"

namespace lockstep {

// All that a benchmark needs to take training steps on generated data.
struct GeneratedRun {
  GeneratedRun(Job& job, const Invocation& call);  // collective

  io::SplitPtr data;
  Graph graph;
  TrainerOptions settings;
  BackEnd back_end;
};

}  // namespace lockstep
