#pragma once

#include "kernels/mpi/group.h"
#include "src/plan/training_step.h"
#include "src/runtime/arenas.h"

// An optimizer's slot is saved as whole tensors, however the ranks share it.
namespace lockstep {

// Gives the slot its memory and this rank's part of `saved`, or if that is empty, `initial`.
void upload_slot(Device& device, const TrainingStep& step, const Tensor& slot, const Weights& saved,
                 float initial);

// Collective. The tensors are in the kernels' layout. Only rank 0 gets their values, but each rank
// keeps its own rows of a split classifier.
Weights gather_slot(Device& device, const mpi::Group& ranks, const TrainingStep& step,
                    const Tensor& slot);

}  // namespace lockstep
