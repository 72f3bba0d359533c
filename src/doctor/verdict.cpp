#include "src/doctor/verdict.h"

#include <algorithm>
#include <array>
#include <cstdio>

#include "kernels/mpi/runtime.h"

namespace lockstep::doctor {

const char* name_of(Status status) {
  return std::array{"ok", "warning", "failed"}[static_cast<int>(status)];
}

std::string verdict_json(const std::vector<Finding>& findings, const JsonObject& facts) {
  JsonObject result;
  result.set("status", name_of(std::ranges::max(findings, {}, &Finding::status).status));
  for (const auto& [status, check, message] : findings) {
    JsonObject entry;
    entry.set("check", check).set("status", name_of(status)).set("message", message);
    result.append("findings", entry);
  }
  return result.merge(facts).line();
}

void promise_json(const std::vector<Finding>& findings, const JsonObject& facts,
                  const std::string& check) {
  const auto known = std::make_shared<JsonObject>();
  known->merge(facts);
  mpi::set_last_words([all = findings, known, check](const std::string& cause) mutable {
    all.push_back({Status::failed, check, cause});
    std::fputs(verdict_json(all, *known).c_str(), stdout);
  });
}

}  // namespace lockstep::doctor
