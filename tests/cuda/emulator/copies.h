#pragma once

#include "tests/cuda/emulator/clock.h"

namespace lockstep::emulator {

// Called when the host learns that the work up to `seen` has ended. Checks that it left the
// sources of those uploads alone, and lets it have the results of those downloads.
void settle_copies(const Clock& seen);

}  // namespace lockstep::emulator
