// The matrix products between Winograd's transforms.
#include "kernels/cpu/conv/winograd_blocks.h"

namespace lockstep::cpu {

void multiply_planes(const TileRule& rule, Pass pass, const Multiplier* multiplier, Product product,
                     const Planes& a, const Planes& b, const Planes& c) {
  const int points = rule.points();
  const bool is_gradient = pass == Pass::backward_filter, accumulates = product.accumulate;
  const std::array<Ahead, 2> ahead = product.ahead;
  product.b_pitch = b.pitch;
  product.a_step = a.plane_pitch;
  int reached = 0;  // of the filters' planes
  for (int point = 0; point < points; point += static_cast<int>(product.repeats)) {
    const int plane = rule.tap_point_of(point);
    const bool is_shared = plane < reached;
    // The plain kernel takes as many points at once as lie evenly apart.
    const int step = point + 1 < points && rule.tap_point_of(point + 1) == plane ? 0 : 1;
    int end = rule.tap_points() == points && multiplier == nullptr ? points : point + 1;
    while (multiplier == nullptr && end < points && (!is_gradient || is_shared || step > 0) &&
           rule.tap_point_of(end) == plane + step * (end - point) &&
           (rule.tap_point_of(end) < reached) == is_shared)
      ++end;
    reached = std::max(reached, rule.tap_point_of(end - 1) + 1);
    product.repeats = end - point;
    product.a = a.start + point * a.plane_pitch;
    product.b = b.start + (is_gradient ? point : plane) * b.plane_pitch;
    product.c = c.start + (is_gradient ? plane : point) * c.plane_pitch;
    product.b_step = (is_gradient ? 1 : step) * b.plane_pitch;
    product.c_step = (is_gradient ? step : 1) * c.plane_pitch;
    product.accumulate = accumulates || (is_gradient && is_shared);
    if (multiplier == nullptr) {
      product.ahead = {ahead[0].parts({point, end - point}, points),
                       ahead[1].parts({point, end - point}, points)};
      multiply(product);
      continue;
    }
    product.ahead = {
        ahead[point % 2].part(point / 2, (points + 1 - point % 2) / 2),
        Ahead{product.a + a.plane_pitch, multiplier->packed_size(product.rows, product.depth)}};
    multiplier->multiply(product, nullptr);
  }
}

}  // namespace lockstep::cpu
