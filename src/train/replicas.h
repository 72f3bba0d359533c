#pragma once

#include "src/train/trainer.h"

namespace lockstep {

// Collective. Ends the run if a rank's weights differ from rank 0's, or are not finite.
void check_replicas(const mpi::Cluster& cluster, const Trainer& trainer);

}  // namespace lockstep
