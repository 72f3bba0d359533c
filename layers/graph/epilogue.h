#pragma once

#include "layers/graph/pass.h"

// For layers that scale and shift channels: these add their node's Epilogue to the same op.
namespace lockstep {

// output = epilogue(input * scale + shift); either vector may be left out.
void emit_affine(Pass& pass, const Tensor& scale, const Tensor& shift);

// The mask that emit_affine kept; left out where there is no ReLU.
Tensor relu_mask(Pass& pass);

// Uses up the output's gradient. Without slopes, the input's gradient is the masked one.
void emit_affine_backward(Pass& pass, const Tensor& slopes);

}  // namespace lockstep
