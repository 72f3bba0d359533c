#pragma once

#include "src/app/options/options.h"
#include "src/app/options/run_description.h"
#include "src/support/job.h"

namespace lockstep {

Job::Setting job_setting(CommandBit command, const RunDescription& run);

// Collective. Rejects ranks that differ in their options or their build, and outputs that would
// replace an input. Warns of options that have no effect.
void check_start(Job& job, CommandBit command, const Options& options, const RunDescription& run);

}  // namespace lockstep
