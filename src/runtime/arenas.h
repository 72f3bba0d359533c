#pragma once

#include <functional>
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

// Asks `read` for each bucket that has parameters, once. Where it gives nothing, the tensors
// have no values.
Weights parameters_from_buckets(const ModelTensors& model,
                                const std::function<HostArena(int bucket)>& read);

// A snapshot is taken in two halves, and takes no more memory than its tensors. The first is quick,
// and leaves them in the kernels' layout; the second can wait for another thread.
Weights download_parameters(Device& device, const ModelTensors& model, const Tensor& arena);
Weights download_model(Device& device, const ModelTensors& model);
void to_file_layout(const Graph& graph, Weights& downloaded);

// Gives the model's tensors their memory and their values.
void upload_model(Device& device, const ModelTensors& model, const Weights& weights,
                  const Normalization& normalization);

}  // namespace lockstep
