#pragma once

#include "src/doctor/finding.h"
#include "src/support/json_object.h"

namespace lockstep::doctor {

const char* name_of(Status status);

// What `doctor --json` prints, as one line.
std::string verdict_json(const std::vector<Finding>& findings, const JsonObject& facts);

// If the job ends before the doctor concludes, the rank that reports why prints this much, and the
// cause as a failure of `check`.
void promise_json(const std::vector<Finding>& findings, const JsonObject& facts,
                  const std::string& check);

}  // namespace lockstep::doctor
