#include "tests/trainer/json.h"

#include <cmath>
#include <nlohmann/json.hpp>

#include "kernels/base/error.h"

namespace lockstep::testing {

Json::Json(const std::string& text) {
  const auto document = nlohmann::json::parse(text);
  const auto flat = document.flatten();
  for (const auto& [path, leaf] : flat.items())
    leaves_[path] = leaf.is_string() ? leaf.get<std::string>() : leaf.dump();
  for (const auto& item : document.items()) keys_.push_back(item.key());
}

std::string Json::text(const std::string& path) const {
  if (!has(path)) fail("the JSON has no {}", path);
  return leaves_.at("/" + path);
}

double Json::number(const std::string& path) const {
  return text(path) == "null" ? NAN : std::stod(text(path));
}

}  // namespace lockstep::testing
