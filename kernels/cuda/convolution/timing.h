#pragma once

#include <string>

#include "kernels/cuda/convolution/engines.h"

namespace lockstep::cuda {

// Runs the most promising engines on scratch memory, and names the fastest. Returns an empty name
// where there is no room to try them.
std::string fastest_engine(cudnnHandle_t handle, cudaStream_t stream, const ConvProblem& problem,
                           const Engines& engines);

}  // namespace lockstep::cuda
