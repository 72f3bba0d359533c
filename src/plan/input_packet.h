#pragma once

#include "kernels/base/tensor.h"

namespace lockstep {

// Everything that the host tells the device about one step, in one block: one upload serves, and a
// replayed step still sees a new learning rate. Pixels come last, so only those in use travel.
struct InputPacket {
  InputPacket(Index samples, DType pixel_type, Index pixel_bytes);
  // The same layout in a block of its own.
  InputPacket twin() const { return {labels.elements(), pixels.dtype(), pixels.bytes()}; }

  Tensor whole;
  Tensor learning_rate, views, labels, sample_keys, pixels;
};

}  // namespace lockstep
