#include "layers/graph/layer.h"

#include "layers/graph/pass.h"

namespace lockstep {

void LocalLayer::forward(Wave& wave) const {
  for (Pass& pass : wave.passes) forward(pass);
}

void LocalLayer::backward(Wave& wave) const {
  for (Pass& pass : wave.passes) backward(pass);
}

}  // namespace lockstep
