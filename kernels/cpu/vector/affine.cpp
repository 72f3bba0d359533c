// Batch norm, bias, residual add and ReLU, in one pass each way.
#include "kernels/cpu/plan.h"
#include "kernels/cpu/row_kernel.h"
#include "kernels/cpu/team.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/vector/affine.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/vector/bundles-inl.h"
#include "kernels/cpu/vector/streaming-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {
namespace {

// Calls `body(first value, channel, first byte of the mask's row, bundle)`.
template <class Body>
HWY_INLINE void for_joined_rows(Range rows, Index channels, Index joined, const Body& body) {
  const Index mask_bytes = ceil_div(channels, 8);
  for (Index row = rows.first; row < rows.end(); row += joined) {
    for_bundles(std::min(joined, rows.end() - row) * channels,
                [&](Index c, auto bundle)
                    LOCKSTEP_INLINED { body(row * channels + c, c, row * mask_bytes, bundle); });
  }
}

void affine_rows(const Affine& op, Range rows, Filling filling) {
  const Index channels = op.x.shape().channels(), joined = rows_to_join(channels);
  const Repeated scales(op.scale.data<float>(), channels, joined);
  const Repeated shifts(op.shift.data<float>(), channels, joined);
  const float *scale = scales.get(), *shift = shifts.get();
  const float *x = op.x.data<float>(), *residual = op.residual.data<float>();
  const Filler y(op.y, filling, rows.first * channels, joined * channels, {x, residual});
  auto* mask = op.mask.data<std::uint8_t>();
  const bool relu = op.relu;
  const auto step = [&](Index first, Index c, Index mask_row, auto bundle) LOCKSTEP_INLINED {
    const auto part = bundle.part;
    typename decltype(bundle)::Values values;
    bundle.fetch(x + first + kLead);
    bundle.load(x + first, values);
    if (scale && shift) {
      bundle.each([&](int i, Index at) LOCKSTEP_INLINED {
        values[i] = hn::MulAdd(values[i], part.load(scale + c + at), part.load(shift + c + at));
      });
    } else if (scale) {
      bundle.each([&](int i, Index at)
                      LOCKSTEP_INLINED { values[i] *= part.load(scale + c + at); });
    } else if (shift) {
      bundle.add(shift + c, values);
    }
    if (residual) {
      bundle.fetch(residual + first + kLead);
      bundle.add(residual + first, values);
    }
    if (mask) bundle.store_mask(values, mask + mask_row, c);
    if (relu)
      bundle.each([&](int i, Index)
                      LOCKSTEP_INLINED { values[i] = zero_up_to(zeros(), values[i]); });
    y.store(values, first, bundle);
  };
  for_joined_rows(rows, channels, joined, step);
}

void affine_backward_rows(const AffineBackward& op, Range rows, Filling filling) {
  const Index channels = op.dy.shape().channels(), joined = rows_to_join(channels);
  const auto slopes = [&](Index row) LOCKSTEP_INLINED {
    return Repeated(op.slopes ? op.slopes.data<float>() + row * channels : nullptr, channels,
                    joined);
  };
  const Repeated repeated[] = {slopes(0), slopes(1), slopes(2)};
  const float *of_dy = repeated[0].get(), *of_x = repeated[1].get(), *rest = repeated[2].get();
  const float *dy = op.dy.data<float>(), *x = op.x.data<float>();
  const auto* mask = op.mask.data<std::uint8_t>();
  const Filler dx(op.dx, filling, rows.first * channels, joined * channels, {dy});
  float* dresidual = op.dresidual.data<float>();
  const auto step = [&](Index first, Index c, Index mask_row, auto bundle) LOCKSTEP_INLINED {
    const auto part = bundle.part;
    typename decltype(bundle)::Values values;
    bundle.fetch(dy + first + kLead);
    bundle.load(dy + first, values);
    if (mask) bundle.apply_mask(mask + mask_row, c, values);
    if (dresidual) bundle.store(values, dresidual + first);
    if (of_dy) {
      bundle.fetch(x + first + kLead);
      bundle.each([&](int i, Index at) LOCKSTEP_INLINED {
        const Floats others = hn::MulAdd(part.load(of_x + c + at), part.load(x + first + at),
                                         part.load(rest + c + at));
        values[i] = hn::MulAdd(part.load(of_dy + c + at), values[i], others);
      });
    }
    dx.store(values, first, bundle);
  };
  for_joined_rows(rows, channels, joined, step);
}

template <class Request>
Task plan_whole(const Request& op, const Shape& shape,
                void (*body)(const Request&, Range, Filling)) {
  return {.run = [=](std::byte*) {
    share_out(shape.rows(), shape.channels(), [&](Range rows) { body(op, rows, Filling::whole); });
  }};
}

Task plan_affine(const Affine& op) { return plan_whole(op, op.x.shape(), affine_rows); }

Task plan_affine_backward(const AffineBackward& op) {
  return plan_whole(op, op.dy.shape(), affine_backward_rows);
}

RowKernel affine_by_rows(const Affine& op) {
  return {.run = [op](Range rows, std::byte*) { affine_rows(op, rows, Filling::by_rows); }};
}

RowKernel affine_backward_by_rows(const AffineBackward& op) {
  return {
      .run = [op](Range rows, std::byte*) { affine_backward_rows(op, rows, Filling::by_rows); }};
}

}  // namespace
}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::cpu {

LOCKSTEP_DISPATCH(Task, plan, Affine, plan_affine)
LOCKSTEP_DISPATCH(Task, plan, AffineBackward, plan_affine_backward)
LOCKSTEP_DISPATCH(RowKernel, plan_by_rows, Affine, affine_by_rows)
LOCKSTEP_DISPATCH(RowKernel, plan_by_rows, AffineBackward, affine_backward_by_rows)

}  // namespace lockstep::cpu
#endif
