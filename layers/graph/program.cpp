#include "layers/graph/program.h"

#include <algorithm>

namespace lockstep {

void Program::emit(Op op, Lane lane) {
  if (std::holds_alternative<Collective>(op)) lane = Lane::network;
  instructions_.push_back({std::move(op), lane, label_});
}

Tensor Program::temporary(DType dtype, const Shape& shape) {
  return temporaries_.emplace_back(dtype, shape);
}

void Program::emit_once(Op op) {
  for (const Operand& operand : operands_of(op)) {
    std::erase_if(temporaries_,
                  [&](const Tensor& tensor) { return tensor.block() == operand.tensor.block(); });
  }
  set_up_.push_back(std::move(op));
}

bool Program::is_temporary(const Tensor& tensor) const {
  return std::ranges::find(temporaries_, tensor.block(), &Tensor::block) != temporaries_.end();
}

}  // namespace lockstep
