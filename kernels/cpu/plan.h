#pragma once

#include <span>
#include <string>

#include "kernels/api/op.h"
#include "kernels/cpu/products.h"
#include "kernels/cpu/task.h"
#include "kernels/mpi/group.h"

namespace lockstep::cpu {

// Plans any op for the current Team. `groups` has one entry for each scope.
Task plan_op(const Op& op, std::span<const mpi::Group> groups, Products products = Products::plain);

// These take any precision.
Task plan(const Convert& op);  // vector/arena.cpp
Task plan(const LambDirection& op);
Task plan(const Update& op);
Task plan(const MoveAverage& op);
Task plan_merged(const Merged& op, Products products);  // merged.cpp

// The rest take f32 only.
Task plan(const TreeSum& op);
Task plan(const ChunkSquares& op);

Task plan(const MaxPool& op);  // vector/pooling.cpp
Task plan(const MaxPoolBackward& op);
Task plan(const AveragePool& op);
Task plan(const AveragePoolBackward& op);

Task plan(const Affine& op);  // vector/affine.cpp
Task plan(const AffineBackward& op);

Task plan(const ShiftChannels& op);  // vector/pointwise.cpp
Task plan(const Dropout& op);
Task plan(const Add& op);

Task plan(const Activate& op);  // vector/activation.cpp
Task plan(const ActivateBackward& op);
Task plan(const Multiply& op);
Task plan(const FactorGradient& op);

Task plan(const PickPixels& op);  // rearrange.cpp
Task plan(const Permute& op);
Task plan(const Repeat& op);

Task plan(const Attention& op);  // vector/attention.cpp
Task plan(const AttentionBackward& op);

Task plan(const LayerNorm& op);  // vector/layer_norm.cpp
Task plan(const LayerNormBackward& op);

Task plan(const Resize& op);  // vector/resize.cpp
Task plan(const ResizeBackward& op);

Task plan(const GroupNorm& op);  // group_norm.cpp
Task plan(const GroupNormBackward& op);

Task plan(const Moments& op);  // vector/statistics.cpp
Task plan(const ChannelSums& op);

Task plan(const MatrixProduct& op);  // matrix_product.cpp

Task plan(const PrepareImages& op);  // images.cpp
Task plan(const BlendSamples& op);

Task plan(const CrossEntropy& op);  // loss.cpp
Task plan(const LossTerms& op);
Task plan(const LossTotal& op);
Task plan(const LossGradient& op);
Task plan(const ChannelSoftmax& op);
Task plan(const ChannelSoftmaxBackward& op);
Task plan(const SplitSoftmax& op);
Task plan(const SplitCrossEntropy& op);
Task plan(const SettleResults& op);

// "Highway 1.0.3 (AVX2)", naming the target that plans use.
std::string highway_version();

}  // namespace lockstep::cpu
