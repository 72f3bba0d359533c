#pragma once

#include "src/doctor/examination.h"

// All checks are collective, and report what is wrong instead of throwing it.
namespace lockstep::doctor {

void check_versions(Examination& exam);
// Of the network and the data. Returns the most bytes that a checkpoint takes, or 0 if unknown.
Index check_inputs(Examination& exam);
void check_out(Examination& exam, Index checkpoint_bytes);
// The result has no device if any rank could not open its own.
BackEnd check_device(Examination& exam);
// `device` may be null in these two.
void check_placement(Examination& exam, const BackEnd& back_end);
void check_sums(Examination& exam, Device* device);

}  // namespace lockstep::doctor
