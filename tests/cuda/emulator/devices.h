#pragma once

namespace lockstep::emulator {

// By the number that CUDA_VISIBLE_DEVICES gives it.
bool is_visible(int gpu);
// Whether the GPU is of a kind that neither the build nor cuDNN has kernels for.
bool is_too_old();

}  // namespace lockstep::emulator
