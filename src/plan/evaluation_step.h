#pragma once

#include "src/plan/model_tensors.h"

namespace lockstep {

// Forward and the loss for one batch, with batch norm frozen and no dropout.
struct EvaluationStep {
  EvaluationStep(const ModelTensors& model, InputPacket packet);

  InputPacket input;
  Tensor results;  // SampleResult records
  Tensor logits;   // f32
  Program program;
};

}  // namespace lockstep
