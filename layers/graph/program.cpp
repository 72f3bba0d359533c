#include "layers/graph/program.h"

namespace lockstep {

void Program::emit(Op op, Lane lane) {
  if (std::holds_alternative<Collective>(op)) lane = Lane::network;
  instructions_.push_back({std::move(op), lane, label_});
}

Tensor Program::temporary(DType dtype, const Shape& shape) {
  return temporaries_.emplace_back(dtype, shape);
}

}  // namespace lockstep
