#include "tests/kernels/reference/reference.h"

namespace lockstep::test {

void reference(const PickPixels& op, Expectations& expect) {
  const auto source = values_of(op.source);
  const Shape& from = op.source.shape();
  const Shape& to = op.target.shape();
  const auto search = [](const Picks& picks, Index place, Index sources) -> Index {
    for (Index candidate = 0; candidate < sources; ++candidate) {
      if (candidate == picks.first + place) return candidate;
    }
    return -1;
  };
  for (Index i = 0; i < to.elements(); ++i) {
    const Index sample = i / to[3] / to[2] / to[1];
    const Index row = search(op.rows, i / to[3] / to[2] % to[1], from[1]);
    const Index column = search(op.columns, i / to[3] % to[2], from[2]);
    const Index at = ((sample * from[1] + row) * from[2] + column) * from[3] + i % to[3];
    expect.exactly("target", op.target, i, row < 0 || column < 0 ? 0 : source[at]);
  }
}

void reference(const Permute& op, Expectations& expect) {
  const auto source = values_of(op.source);
  const Shape& from = op.source.shape();
  for (Index i = 0; i < from.elements(); ++i) {
    const Index place[] = {i / from[3] / from[2] % from[1], i / from[3] % from[2], i % from[3]};
    Index at = i / from[3] / from[2] / from[1];
    for (const int axis : op.order) at = at * from[axis + 1] + place[axis];
    expect.exactly("target", op.target, at, source[i]);
  }
}

}  // namespace lockstep::test
