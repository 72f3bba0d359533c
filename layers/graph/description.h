#pragma once

#include <map>
#include <string>
#include <vector>

// A network as data. Network functions and imports both write one, and a model card can store it.
namespace lockstep {

// Raise it when a kind or a setting is added. What exists must keep its meaning.
constexpr int kDescriptionVersion = 2;

using LayerSettings = std::map<std::string, std::vector<double>>;

// docs/import-export.md lists the kinds and their settings.
struct DescribedLayer {
  std::string kind;
  std::string name;         // the prefix of its tensors
  std::vector<int> inputs;  // 0 is the image, and i the output of the i-th layer
  LayerSettings settings;

  bool operator==(const DescribedLayer&) const = default;
};

using Description = std::vector<DescribedLayer>;

}  // namespace lockstep
