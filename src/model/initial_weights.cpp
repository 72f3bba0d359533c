#include "src/model/initial_weights.h"

#include <algorithm>
#include <cmath>

#include "io/files/hash.h"
#include "kernels/base/random.h"

namespace lockstep {
namespace {

void fill_uniform(std::vector<float>& values, Index first, Random random, double bound) {
  for (std::size_t i = 0; i < values.size(); ++i) {
    values[i] = static_cast<float>((2 * random.at(first + i).uniform() - 1) * bound);
  }
}

void initialise(std::vector<float>& values, const Parameter& parameter, const Graph& graph,
                Init init, Random random) {
  using Role = Parameter::Role;
  if (parameter.role == Role::gamma) std::ranges::fill(values, 1.0F);
  if (parameter.role == Role::gamma || parameter.role == Role::beta) return;

  const Shape& shape = parameter.file_shape;
  const Index first = parameter.own_elements().first;
  const auto fan_in = static_cast<double>(parameter.fan_in);
  const double fan_out =
      parameter.is_weight() ? static_cast<double>(shape.with(1, 1).elements()) : 0;
  if (init == Init::xavier) {
    if (parameter.is_weight())
      fill_uniform(values, first, random, std::sqrt(6 / (fan_in + fan_out)));
  } else if (parameter.role == Role::filter && graph.filters_by_fan_out) {
    const auto deviation = static_cast<float>(std::sqrt(2 / fan_out));
    for (std::size_t i = 0; i < values.size(); ++i) values[i] = deviation * random.at(i).normal();
  } else {
    fill_uniform(values, first, random, 1 / std::sqrt(fan_in));  // PyTorch's default
  }
}

}  // namespace

Weights initial_weights(const Graph& graph, Init init, std::uint64_t seed) {
  Weights weights = outline_weights(graph);
  for (std::size_t i = 0; i < weights.size(); ++i) {
    auto& [name, shape, values] = weights[i];
    values.resize(own_elements(graph, i, shape).count);
    if (i < graph.parameters.size()) {
      const Random random = Random(seed, Purpose::weights).at(io::hash_of(name));
      initialise(values, graph.parameters[i], graph, init, random);
    } else if (name.ends_with("running_var")) {
      std::ranges::fill(values, 1.0F);
    }
  }
  return weights;
}

}  // namespace lockstep
