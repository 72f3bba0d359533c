#pragma once

#include <map>
#include <string>
#include <vector>

#include "layers/graph/net.h"

// A network that is data, not a function: what an import makes, and a model card stores.
namespace lockstep {

// Raise it when a kind or a setting is added. What exists must keep its meaning.
constexpr int kDescriptionVersion = 1;

// docs/import-export.md lists the kinds and their settings.
struct DescribedLayer {
  std::string kind;
  std::string name;         // the prefix of its tensors
  std::vector<int> inputs;  // 0 is the image, and i the output of the i-th layer
  std::map<std::string, std::vector<double>> settings;

  bool operator==(const DescribedLayer&) const = default;
};

using Description = std::vector<DescribedLayer>;

// `values` holds the image and the outputs so far. A description comes from a file, so whatever is
// wrong with it is rejected.
Value add_described(const Net& net, const DescribedLayer& layer, const std::vector<Value>& values,
                    Index classes);

// The last layer gives the logits.
void build_described(const Net& net, const Description& layers, Index classes);

}  // namespace lockstep
