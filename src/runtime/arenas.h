#pragma once

#include <vector>

#include "src/plan/model_tensors.h"
#include "src/runtime/model_card.h"
#include "src/runtime/weights.h"

// Between named tensors, as files hold them, and flat arenas, as devices do.
namespace lockstep {

using HostArena = std::vector<float>;

// Empty for a tensor that is left out.
HostArena download(Device& device, const Tensor& arena);
// Gives the arena its memory, too.
void upload(Device& device, const Tensor& arena, const HostArena& values);

// `tensors` begin with one for each parameter, in order.
HostArena pack_parameters(const ModelTensors& model, const Weights& tensors);
Weights unpack_parameters(const ModelTensors& model, const HostArena& arena);

// A copy of a model's arenas, which can be named later and on another thread.
struct ModelSnapshot {
  HostArena weights, running_mean, running_variance;

  static ModelSnapshot take(Device& device, const ModelTensors& model);
  Weights named(const ModelTensors& model) const;
  bool is_finite() const;
  Index checksum() const;  // comparable between the ranks of one job
};

// Gives the model's tensors their memory and their values.
void upload_model(Device& device, const ModelTensors& model, const Weights& weights,
                  const Normalization& normalization);

}  // namespace lockstep
