#include <algorithm>

#include "kernels/api/merging.h"
#include "kernels/cpu/conv/convolution.h"
#include "kernels/cpu/plan.h"

namespace lockstep::cpu {
namespace {

Task plan_chain(const Chain& chain, const Multiplier* multiplier) {
  WorkspaceLayout layout;
  std::vector<std::shared_ptr<RowOps>> sides;
  const auto with_row_ops = [&](const Tensor& tensor, Chain::Side side) -> Pixels {
    if (chain.row_ops(side).empty()) return tensor;
    return {tensor, sides.emplace_back(std::make_shared<RowOps>(chain, side, layout))};
  };
  Convolution convolution = convolution_of(chain.product(), multiplier);
  convolution.x = with_row_ops(convolution.x, Chain::kX);
  convolution.y = with_row_ops(convolution.y, Chain::kY);
  const Task product = plan_convolution(convolution);
  const auto own = layout.add<std::byte>(product.workspace_bytes);
  return {layout.bytes(), [=](std::byte* workspace) {
            for (const auto& side : sides) side->begin(workspace);
            product.run(own.in(workspace));
            for (const auto& side : sides) side->end();
          }};
}

}  // namespace

// Outside a chain the parts run one by one, and their inner tensors lie in the workspace.
Task plan_merged(const Merged& op, Products products) {
  if (const std::optional<Chain> chain = Chain::of(op))
    return plan_chain(*chain, multiplier_for(products));
  const Tensor room(DType::u8, {inner_bytes(op)});
  std::vector<Task> parts;
  Index most = 0;
  for (const Op& part : plain_ops_of(op, room))
    most = std::max(most, parts.emplace_back(plan_op(part, {}, products)).workspace_bytes);
  return {room.bytes() + most, [room, parts](std::byte* workspace) {
            lend_memory(room, workspace);
            for (const Task& part : parts) part.run(workspace + room.bytes());
          }};
}

}  // namespace lockstep::cpu
