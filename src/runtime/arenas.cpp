#include "src/runtime/arenas.h"

#include <algorithm>

namespace lockstep {
namespace {

// Calls visit(index in the file's layout, index in the kernels') for every element.
template <class Visit>
void for_each_element(const Parameter& parameter, Visit visit) {
  const Shape& shape = parameter.shape;
  const Index channels = shape.rank() > 1 ? shape.channels() : 1;
  const Index places = shape.elements() / shape[0] / channels;
  const Index outputs = parameter.own_elements().count / (places * channels);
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

Weights parameters_from_buckets(const ModelTensors& model,
                                const std::function<HostArena(int bucket)>& read) {
  Weights tensors;
  HostArena values;
  Range held;
  for (std::size_t id = 0; id < model.graph->parameters.size(); ++id) {
    const Range place = model.layout.parameters[id];
    if (!held.contains(place.first)) {
      held = model.layout.buckets[model.layout.bucket_of[id]].elements;
      values = read(model.layout.bucket_of[id]);
    }
    const Parameter& parameter = model.graph->parameters[id];
    NamedTensor& tensor = tensors.emplace_back(NamedTensor{parameter.name, parameter.file_shape});
    if (values.empty()) continue;
    const auto first = values.begin() + (place.first - held.first);
    tensor.values.assign(first, first + parameter.own_elements().count);
  }
  return tensors;
}

Weights download_parameters(Device& device, const ModelTensors& model, const Tensor& arena) {
  return parameters_from_buckets(model, [&](int bucket) {
    return download(device, slice(arena, model.layout.buckets[bucket].elements));
  });
}

Weights download_model(Device& device, const ModelTensors& model) {
  Weights tensors = download_parameters(device, model, model.weights);
  const HostArena means = download(device, model.running_mean);
  const HostArena variances = download(device, model.running_variance);
  for (std::size_t id = 0; id < model.graph->statistics.size(); ++id) {
    const Range channels = model.layout.statistics[id];
    const auto add = [&](const char* suffix, const HostArena& arena) {
      tensors.push_back({model.graph->statistics[id].layer + suffix,
                         {channels.count},
                         {arena.begin() + channels.first, arena.begin() + channels.end()}});
    };
    add(".running_mean", means);
    add(".running_var", variances);
  }
  return tensors;
}

void to_file_layout(const Graph& graph, Weights& downloaded) {
  for (std::size_t id = 0; id < std::min(graph.parameters.size(), downloaded.size()); ++id) {
    std::vector<float>& values = downloaded[id].values;
    if (values.empty()) continue;
    const std::vector<float> source = values;
    for_each_element(graph.parameters[id],
                     [&](Index file, Index kernel) { values[file] = source[kernel]; });
  }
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
