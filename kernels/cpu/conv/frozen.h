#pragma once

#include <functional>
#include <memory>
#include <string>

#include "kernels/cpu/conv/convolution.h"
#include "kernels/cpu/conv/matrix.h"

// For convolutions that have a Finish, and so filters that never change.
namespace lockstep::cpu {

using PackedFilters = std::shared_ptr<float>;

// `count` floats that `pack` makes from the filters, which it gets in f32 and times their scale.
// Kernels with the same filters, scale and `layout` share one copy.
PackedFilters pack_once(const Convolution& op, const std::string& layout, Index count,
                        const std::function<void(float* filters, float* packed)>& pack);

// The rest of the op's Finish, from `channel` on; nothing if it has none.
Ending ending_of(const Convolution& op, Index channel);

}  // namespace lockstep::cpu
