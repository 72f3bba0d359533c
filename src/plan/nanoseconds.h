#pragma once

#include <cmath>

#include "kernels/base/portable.h"

// Devices stamp times, and ranks exchange them, as whole nanoseconds.
namespace lockstep {

inline Index to_nanoseconds(double seconds) { return std::llround(1e9 * seconds); }
inline double to_seconds(Index nanoseconds) { return 1e-9 * static_cast<double>(nanoseconds); }

}  // namespace lockstep
