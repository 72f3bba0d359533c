#pragma once

#include "layers/graph/program.h"

namespace lockstep {

// Rewrites a training step for a CPU: each convolution and dense layer takes the norms, biases and
// activations beside it into a Chain. No bit of any result changes.
void chain_kernels(Program& program);

}  // namespace lockstep
