#pragma once

#include "src/app/job.h"
#include "src/train/trainer.h"

namespace lockstep {

// All that a benchmark needs to take training steps on generated data.
struct GeneratedRun {
  explicit GeneratedRun(Job& job);  // collective

  io::SplitPtr data;
  Graph graph;
  TrainerOptions settings;
  BackEnd back_end;
};

}  // namespace lockstep
