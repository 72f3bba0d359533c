#pragma once

#include <functional>

#include "tests/cuda/emulator/clock.h"

// The thread that stands for the GPU. It runs all work in the order of its issue, which is always
// a legal one. Whether other legal orders would give the same result is for the clocks to say.
namespace lockstep::emulator {

struct Running {
  const char* name = "";  // lasts as long as the process
  Epoch epoch;
  Clock clock;  // the work itself, and all that is ordered before it
};

void run_later(const Running& work, std::function<void()> action);
bool has_ended(const Clock& clock);
void wait_until_ended(const Clock& clock);

// For the worker's own thread.
const Running& running();
const char* name_of(Epoch epoch);

}  // namespace lockstep::emulator
