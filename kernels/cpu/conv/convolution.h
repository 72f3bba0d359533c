#pragma once

#include <optional>
#include <string>

#include "kernels/api/op.h"
#include "kernels/cpu/conv/pixels.h"
#include "kernels/cpu/task.h"

namespace lockstep::cpu {

struct Multiplier;

enum class Pass { forward, backward_data, backward_filter };

// One pass of a convolution or a dense layer. A gradient goes by the name of its tensor.
struct Convolution {
  Pass pass = Pass::forward;
  Window window;
  int groups = 1;
  Pixels x;
  Tensor filter;
  Pixels y;
  bool accumulate = false;       // backward_data only
  std::optional<Finish> finish;  // forward only; with one, the filters never change
  const Multiplier* multiplier = nullptr;
  // For what inference runs. The algorithm then follows from one sample, and so do its bits.
  bool ignores_batch = false;

  Index deciding_samples() const { return ignores_batch ? 1 : y.shape()[0]; }
};

// For any pass of a convolution or a dense layer, fused or not. The multiplier may be null, and the
// weights of fused ops may have 16 bits.
Convolution convolution_of(const Op& op, const Multiplier* multiplier);
// Picks one of the algorithms below.
Task plan_convolution(const Convolution& op);

// The time of a direct convolution through the op's multiplier, as a share of the plain kernel's,
// for windows of so many taps. It is 1 if there is no multiplier, or if that would not pay.
double packed_cost(const Convolution& op, Index taps);

// For one group.
Task plan_direct(const Convolution& op);
Task plan_direct_gradient(const Convolution& op);  // its backward_filter pass
Task plan_packed_gradient(const Convolution& op);  // the same, through the multiplier

// For one group, and a rule of kTileRules that fits the window's rows and columns and the pass.
// The input gradient needs a stride of 1 along the depth.
struct TileRule;
Task plan_winograd(const Convolution& op, const TileRule& rule);
Task plan_winograd_gradient(const Convolution& op, const TileRule& rule);
Task plan_frozen_winograd(const Convolution& op, const TileRule& rule);  // with a Finish

// For images, and one channel and one filter in each group. The stride is the same on both axes.
Task plan_depthwise(const Convolution& op);       // 3x3: dilated, or at a stride of 1 or 2
Task plan_wide_depthwise(const Convolution& op);  // 5x5 at a stride of 1 or 2, and 7x7 at 1

// Takes any convolution.
Task plan_onednn(const Convolution& op);
std::string onednn_version();

}  // namespace lockstep::cpu
