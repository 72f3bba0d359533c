#include "src/model/freezing.h"

#include <fnmatch.h>

#include <set>

#include "io/text.h"
#include "kernels/base/error.h"
#include "src/support/suggestion.h"

namespace lockstep {
namespace {

// A pattern that matches the name, and survives being an item of a list.
std::string pattern_for(const std::string& name) {
  std::string pattern;
  for (const char letter : name) {
    if (std::string_view("*?[\\").find(letter) != std::string_view::npos) pattern += '\\';
    pattern += letter == ',' || (letter >= 0 && letter <= ' ') ? '?' : letter;
  }
  return pattern;
}

// As a head for other classes does. A first layer is adapted to other channels.
bool starts_afresh(const NamedTensor& tensor, const Graph& graph, const LoadedModel& loaded) {
  if (loaded.is_resumed) return false;
  return std::ranges::none_of(loaded.weights, [&](const NamedTensor& given) {
    return (given.name == tensor.name || without_wrapper_prefix(given.name) == tensor.name) &&
           (given.shape == tensor.shape ||
            (tensor.name == graph.parameters.front().name && tensor.shape.rank() == 4));
  });
}

std::vector<std::string> makers_choice(const Graph& graph, const LoadedModel& loaded) {
  const std::set<std::string> frozen(loaded.card.frozen.begin(), loaded.card.frozen.end());
  std::vector<std::string> patterns;
  for (const NamedTensor& tensor : outline_weights(graph)) {
    if (frozen.contains(tensor.name) && !starts_afresh(tensor, graph, loaded))
      patterns.push_back(pattern_for(tensor.name));
  }
  return patterns;
}

std::set<std::string> tensors_named(const std::vector<std::string>& patterns, const Graph& graph,
                                    const LoadedModel* loaded) {
  const Weights tensors = outline_weights(graph);
  std::vector<std::string> names;
  for (const NamedTensor& tensor : tensors) names.push_back(tensor.name);
  std::set<std::string> found;
  for (const std::string& pattern : patterns) {
    bool matches = false;
    for (const NamedTensor& tensor : tensors) {
      if (fnmatch(pattern.c_str(), tensor.name.c_str(), 0) != 0) continue;
      if (loaded != nullptr && starts_afresh(tensor, graph, *loaded)) {
        reject("--freeze {} names {}, which starts afresh, as {} has none that fits; leave it out",
               pattern, tensor.name, loaded->file);
      }
      found.insert(tensor.name);
      matches = true;
    }
    if (matches) continue;
    const bool is_layer = std::ranges::any_of(
        names, [&](const std::string& name) { return name.starts_with(pattern + '.'); });
    const std::string hint =
        is_layer ? fmt::format(". Did you mean '{}.*'?", pattern) : suggestion(pattern, names);
    reject("--freeze {} matches no tensor of {} ({}){}", pattern, graph.name, io::listed(names, 4),
           hint);
  }
  return found;
}

}  // namespace

std::vector<std::string> freeze_tensors(std::vector<std::string> patterns, Graph& graph,
                                        const LoadedModel* loaded) {
  if (patterns.empty() && loaded != nullptr && !loaded->is_resumed)
    patterns = makers_choice(graph, *loaded);
  if (patterns.empty() || patterns == std::vector<std::string>{"none"}) return patterns;
  const std::set<std::string> frozen = tensors_named(patterns, graph, loaded);
  for (Parameter& parameter : graph.parameters)
    parameter.is_frozen = frozen.contains(parameter.name);
  for (Statistic& statistic : graph.statistics) {
    const auto has = [&](const char* part) { return frozen.contains(statistic.layer + part); };
    statistic.is_frozen =
        has(".running_mean") || has(".running_var") || (has(".weight") && has(".bias"));
  }
  if (std::ranges::all_of(graph.parameters, &Parameter::is_frozen))
    reject("every tensor of {} is frozen, so nothing can learn; give --freeze none, or name fewer",
           graph.name);
  return patterns;
}

}  // namespace lockstep
