#pragma once

#include "layers/graph/net.h"

// Descriptions that come from files, so that whatever is wrong with them is rejected.
namespace lockstep {

Value add_described(const Net& net, const DescribedLayer& layer, Index classes);

// The last layer gives the logits.
void build_described(const Net& net, const Description& layers, Index classes);

}  // namespace lockstep
