#pragma once

#include "src/app/options/run_description.h"
#include "src/support/job.h"

// Both are collective.
namespace lockstep {

// Says which device it took.
BackEnd open_device(Job& job, const RunDescription& run, Precision precision);

// Each rank's cores, threads and loader threads.
void announce_cores(Job& job, const RunDescription& run, const DeviceFacts& device);

}  // namespace lockstep
