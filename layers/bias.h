#pragma once

#include "layers/graph/layer_kind.h"

namespace lockstep {

// Adds the layer's bias to `y`, if it has that setting.
Value with_bias(const LayerRequest& request, const Value& y, Index fan_in);

}  // namespace lockstep
