#pragma once

#include <variant>
#include <vector>

#include "kernels/api/ops/activation.h"
#include "kernels/api/ops/batch_norm.h"
#include "kernels/api/ops/linear.h"
#include "kernels/api/ops/pointwise.h"
#include "kernels/api/ops/pooling.h"

namespace lockstep {

// Several ops as one. Its result is that of its parts in their order, but what they hand to each
// other in `inner` tensors need never reach memory. Any back end can run the parts one by one. A
// CPU interleaves those of a Chain. A GPU has a kernel for each other kind: kernels/api/merging.h
// makes those, and lists their parts.
struct Merged {
  static constexpr auto kName = "merged";

  enum class Kind {
    statistics,
    slopes,
    pair,
    pair_slopes,
    pair_backward,
    pool,
    pool_slopes,
    pool_backward,
    conv_statistics,
    norm_conv_statistics,
    norm_backward_filter,
    backward_data_slopes,
    converts,
    chain
  };
  using Part = std::variant<ConvForward, ConvBackwardData, ConvBackwardFilter, DenseForward,
                            DenseBackwardData, DenseBackwardWeights, MaxPool, MaxPoolBackward,
                            Affine, AffineBackward, Activate, ActivateBackward, Convert, Moments,
                            BatchNormCoefficients, ChannelSums, BatchNormGradients>;
  static constexpr int kMostConverts = 32;

  Kind kind = Kind::statistics;
  std::vector<Part> parts;
  std::vector<Tensor> inner;  // whole blocks, which have no memory and are no operands
  In gamma, beta;             // backward_data_slopes only: what its Affine's vectors were made from

  // The first part of that type, after `skipped` others.
  template <class Request>
  const Request& part(int skipped = 0) const {
    for (std::size_t i = 0;; ++i) {
      const auto* found = std::get_if<Request>(&parts.at(i));
      if (found != nullptr && skipped-- == 0) return *found;
    }
  }
};

}  // namespace lockstep
