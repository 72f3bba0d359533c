#pragma once

#include <optional>

#include "kernels/cuda/convolution/engines.h"

namespace lockstep::cuda {

// Runs a plan twice on the same seeded operands. Returns a hash of the result if both runs give the
// same bits.
std::optional<std::size_t> repeated_result(cudnnHandle_t handle, cudaStream_t stream,
                                           const ConvProblem& problem, const ConvPlan& plan);

}  // namespace lockstep::cuda
