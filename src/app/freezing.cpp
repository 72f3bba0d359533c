#include "src/app/freezing.h"

#include <fmt/ranges.h>
#include <fnmatch.h>

#include <set>

#include "io/text.h"
#include "kernels/base/error.h"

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

void assume_makers_choice(Options& options, const Graph& graph, const LoadedModel& loaded) {
  const std::set<std::string> frozen(loaded.card.frozen.begin(), loaded.card.frozen.end());
  std::vector<std::string> patterns;
  for (const NamedTensor& tensor : outline_weights(graph)) {
    if (frozen.contains(tensor.name) && !starts_afresh(tensor, graph, loaded))
      patterns.push_back(pattern_for(tensor.name));
  }
  if (!patterns.empty()) options.assume("freeze", fmt::to_string(fmt::join(patterns, ",")));
}

std::set<std::string> tensors_named(const Options& options, const Graph& graph,
                                    const LoadedModel* loaded) {
  const Weights tensors = outline_weights(graph);
  std::vector<std::string> names;
  for (const NamedTensor& tensor : tensors) names.push_back(tensor.name);
  std::set<std::string> found;
  for (const std::string& pattern : split_list(options.text("freeze"))) {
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

void freeze_tensors(Options& options, Graph& graph, const LoadedModel* loaded) {
  if (loaded != nullptr && !loaded->is_resumed) assume_makers_choice(options, graph, *loaded);
  if (!options.has("freeze") || options.text("freeze") == "none") return;
  const std::set<std::string> frozen = tensors_named(options, graph, loaded);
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
}

}  // namespace lockstep
