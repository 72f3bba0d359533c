#pragma once

#include "kernels/api/ops/activation.h"
#include "src/model/onnx/builder.h"

namespace lockstep {

// Adds the nodes that apply `function` to the value `x`, and returns the last.
std::string add_activation(OnnxBuilder& onnx, const Activation& function, const std::string& x);

}  // namespace lockstep
