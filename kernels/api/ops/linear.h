#pragma once

#include "kernels/api/ops/operand.h"
#include "kernels/api/ops/window.h"

// Convolutions (cross-correlations) and dense layers. Filters are K x [T x] R x S x C / groups, in
// that plain order: a back end that wants another one repacks into its workspace.
namespace lockstep {

struct ConvForward {
  static constexpr auto kName = "conv";
  Window window;
  int groups = 1;
  In x, filter;
  Out y;
  auto operands() { return std::tie(x, filter, y); }
};

struct ConvBackwardData {
  static constexpr auto kName = "conv-backward-data";
  Window window;
  int groups = 1;
  In dy, filter;
  Sink dx;
  bool is_transposed_conv = false;  // that layer's forward pass
  auto operands() { return std::tie(dy, filter, dx); }
};

struct ConvBackwardFilter {
  static constexpr auto kName = "conv-backward-filter";
  Window window;
  int groups = 1;
  In x, dy;
  Out dfilter;  // f32 or of the activations' type, on 16 bytes
  auto operands() { return std::tie(x, dy, dfilter); }
};

// y[N, O] = x[N, I] weights[O, I]^T
struct DenseForward {
  static constexpr auto kName = "dense";
  In x, weights;
  Out y;
  auto operands() { return std::tie(x, weights, y); }
};

struct DenseBackwardData {
  static constexpr auto kName = "dense-backward-data";
  In dy, weights;
  Sink dx;
  auto operands() { return std::tie(dy, weights, dx); }
};

struct DenseBackwardWeights {
  static constexpr auto kName = "dense-backward-weights";
  In x, dy;
  Out dweights;  // f32, on 16 bytes
  auto operands() { return std::tie(x, dy, dweights); }
};

}  // namespace lockstep
