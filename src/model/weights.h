#pragma once

#include <string>
#include <vector>

#include "io/formats/checkpoint_file.h"
#include "kernels/base/named_tensor.h"
#include "layers/graph/graph.h"
#include "src/support/log.h"

// A network's weights on the host: its parameters in order, then each batch norm's running mean
// and variance, all under PyTorch's names and in PyTorch's layouts.
namespace lockstep {

using Weights = std::vector<NamedTensor>;

// DistributedDataParallel and torch.compile put prefixes on the names of tensors.
std::string without_wrapper_prefix(std::string name);

// Names and shapes, without values.
Weights outline_parameters(const Graph& graph);
Weights outline_weights(const Graph& graph);
// What this rank holds of the tensor at `index` in the weights.
Range own_elements(const Graph& graph, std::size_t index, const Shape& shape);

// The tensors of `file`, which must be exactly the graph's.
Weights exact_weights(const Graph& graph, Weights loaded, const std::string& file);

// Replaces the weights by those of `file`. Only the head may be left out, and is then named. The
// first layer is adapted to the input's channels.
void adopt_weights(Weights& weights, const Graph& graph, Weights loaded, const std::string& file,
                   Log& log);

// Depends on the names and values alone: not on buckets, ranks or device. `other_rows` completes
// the tensors that are not whole.
std::string hash_of(const Weights& weights, const io::OtherRows& other_rows = {});

}  // namespace lockstep
