#pragma once

#include <map>
#include <string>
#include <vector>

namespace lockstep::testing {

// A parsed JSON document, read by paths such as "val/correct" and "losses/0".
class Json {
 public:
  explicit Json(const std::string& text);

  bool has(const std::string& path) const { return leaves_.contains("/" + path); }
  std::string text(const std::string& path) const;
  double number(const std::string& path) const;                   // NaN for null
  const std::vector<std::string>& keys() const { return keys_; }  // of the outermost object

 private:
  std::map<std::string, std::string> leaves_;
  std::vector<std::string> keys_;
};

}  // namespace lockstep::testing
