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

// Xavier's rule draws the weights, and sets what else is random to zero.
Initialiser by_xavier(const Parameter& parameter) {
  if (parameter.init.kind == Initialiser::Kind::constant) return parameter.init;
  if (!parameter.is_weight) return {};
  const Shape& shape = parameter.file_shape;
  const Index fans = shape.with(0, 1).elements() + shape.with(1, 1).elements();
  return {Initialiser::Kind::uniform, std::sqrt(6 / static_cast<double>(fans))};
}

void initialise(std::vector<float>& values, Index first, const Initialiser& init, Random random) {
  const auto scale = static_cast<float>(init.scale);
  if (init.kind == Initialiser::Kind::uniform) {
    fill_uniform(values, first, random, init.scale);
  } else if (init.kind == Initialiser::Kind::normal) {
    for (std::size_t i = 0; i < values.size(); ++i)
      values[i] = scale * random.at(first + i).normal();
  } else {
    std::ranges::fill(values, scale);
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
      const Parameter& parameter = graph.parameters[i];
      initialise(values, parameter.own_elements().first,
                 init == Init::xavier ? by_xavier(parameter) : parameter.init, random);
    } else if (name.ends_with("running_var")) {
      std::ranges::fill(values, 1.0F);
    }
  }
  return weights;
}

}  // namespace lockstep
