#include "src/plan/local_sum.h"

#include <utility>

namespace lockstep {

Tensor LocalSum::open(Program& program) {
  return std::exchange(opened_, true) ? program.temporary(DType::f32, arena_slice_.shape())
                                      : arena_slice_;
}

void LocalSum::add(Program& program, Index micro_batch, const Tensor& written) {
  const int merges = tree_ ? tree_->push({micro_batch, 1}) : static_cast<int>(sums_.size());
  sums_.push_back(written);
  for (int i = 0; i < merges; ++i) {
    const Tensor right = sums_.back();
    sums_.pop_back();
    program.emit(Add{.a = sums_.back(), .b = right, .sum = sums_.back()});
  }
}

}  // namespace lockstep
