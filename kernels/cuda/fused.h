#pragma once

#include "kernels/api/ops/fused.h"
#include "kernels/cuda/launcher.h"

namespace lockstep::cuda {

// A library's product, which `multiply` writes to the tensor that it is given, and then all of
// `finish` in one pass over `y`.
Launcher fused_launcher(const Tensor& y, const Finish& finish,
                        const std::function<Launcher(const Tensor& target)>& multiply);

}  // namespace lockstep::cuda
