#pragma once

#include <functional>
#include <set>

#include "layers/graph/net.h"

namespace lockstep::testing {

using Body = std::function<Value(const Net&, const Value&)>;

// A ReLU or a maximum has corners, where the loss has no one slope.
enum class Surface { smooth, with_corners };

// Puts `body` between a convolution, which gives it 6x5x4 values, and a dense layer. Then compares
// the gradient of every parameter with the slope of the loss, with and without fusion. The first
// convolution's gradient stands for the gradient of the body's input.
void check_gradients(const Body& body, Surface surface = Surface::smooth,
                     bool freezes_statistics = false, const std::set<std::string>& frozen = {});

}  // namespace lockstep::testing
