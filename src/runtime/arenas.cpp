#include "src/runtime/arenas.h"

#include <xxhash.h>

#include <algorithm>
#include <cmath>

namespace lockstep {
namespace {

// Calls visit(index in the file's layout, index in the kernels') for every element.
template <class Visit>
void for_each_element(const Parameter& parameter, Visit visit) {
  const Index channels = parameter.shape.channels();
  const Index outputs = parameter.shape.rank() > 1 ? parameter.shape[0] : 1;
  const Index places = parameter.shape.rows() / outputs;
  for (Index output = 0; output < outputs; ++output) {
    for (Index place = 0; place < places; ++place) {
      for (Index c = 0; c < channels; ++c) {
        visit((output * channels + c) * places + place, (output * places + place) * channels + c);
      }
    }
  }
}

HostArena scales_and_shifts(const Normalization& normalization, Index channels) {
  const auto at = [](const std::vector<double>& values, Index c) {
    return values[values.size() == 1 ? 0 : c];
  };
  HostArena table(2 * channels);
  for (Index c = 0; c < channels; ++c) {
    table[c] = static_cast<float>(normalization.scale / at(normalization.deviation, c));
    table[channels + c] =
        static_cast<float>(-at(normalization.mean, c) / at(normalization.deviation, c));
  }
  return table;
}

}  // namespace

HostArena download(Device& device, const Tensor& arena) {
  if (!arena) return {};
  HostArena values(arena.elements());
  device.read(values.data(), arena);
  return values;
}

void upload(Device& device, const Tensor& arena, const HostArena& values) {
  if (!arena) return;
  device.give_memory(arena);
  device.write(arena, values.data());
}

HostArena pack_parameters(const ModelTensors& model, const Weights& tensors) {
  HostArena arena(model.layout.elements());
  for (std::size_t id = 0; id < model.graph->parameters.size(); ++id) {
    float* target = &arena[model.layout.parameters[id].first];
    const float* source = tensors[id].values.data();
    for_each_element(model.graph->parameters[id],
                     [&](Index file, Index kernel) { target[kernel] = source[file]; });
  }
  return arena;
}

Weights unpack_parameters(const ModelTensors& model, const HostArena& arena) {
  Weights tensors;
  for (std::size_t id = 0; id < model.graph->parameters.size(); ++id) {
    const Parameter& parameter = model.graph->parameters[id];
    const float* source = &arena[model.layout.parameters[id].first];
    std::vector<float> target(parameter.shape.elements());
    for_each_element(parameter, [&](Index file, Index kernel) { target[file] = source[kernel]; });
    tensors.push_back({parameter.name, parameter.file_shape, std::move(target)});
  }
  return tensors;
}

ModelSnapshot ModelSnapshot::take(Device& device, const ModelTensors& model) {
  return {download(device, model.weights), download(device, model.running_mean),
          download(device, model.running_variance)};
}

Weights ModelSnapshot::named(const ModelTensors& model) const {
  Weights tensors = unpack_parameters(model, weights);
  for (std::size_t id = 0; id < model.graph->statistics.size(); ++id) {
    const Range channels = model.layout.statistics[id];
    const auto add = [&](const char* suffix, const HostArena& arena) {
      tensors.push_back({model.graph->statistics[id].layer + suffix,
                         {channels.count},
                         {arena.begin() + channels.first, arena.begin() + channels.end()}});
    };
    add(".running_mean", running_mean);
    add(".running_var", running_variance);
  }
  return tensors;
}

bool ModelSnapshot::is_finite() const {
  const auto finite = [](const HostArena& arena) {
    return std::ranges::all_of(arena, [](float value) { return std::isfinite(value); });
  };
  return finite(weights) && finite(running_mean) && finite(running_variance);
}

Index ModelSnapshot::checksum() const {
  XXH64_hash_t hash = 0;
  for (const HostArena* arena : {&weights, &running_mean, &running_variance}) {
    hash = XXH3_64bits_withSeed(arena->data(), arena->size() * sizeof(float), hash);
  }
  return static_cast<Index>(hash >> 1);
}

void upload_model(Device& device, const ModelTensors& model, const Weights& weights,
                  const Normalization& normalization) {
  upload(device, model.weights, pack_parameters(model, weights));
  if (model.narrow_weights) {
    device.give_memory(model.narrow_weights);
    device.run(Convert{model.weights, model.narrow_weights});
  }
  HostArena means;
  HostArena variances;
  for (std::size_t i = model.graph->parameters.size(); i < weights.size(); i += 2) {
    means.insert(means.end(), weights[i].values.begin(), weights[i].values.end());
    variances.insert(variances.end(), weights[i + 1].values.begin(), weights[i + 1].values.end());
  }
  upload(device, model.running_mean, means);
  upload(device, model.running_variance, variances);
  upload(device, model.normalization,
         scales_and_shifts(normalization, model.graph->input.channels()));
}

}  // namespace lockstep
