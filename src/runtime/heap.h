#pragma once

namespace lockstep {

// Gives freed memory back to the system. The allocator would keep blocks of up to 32 MiB for
// later, and a step never allocates.
void trim_heap();

}  // namespace lockstep
