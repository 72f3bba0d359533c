#include "kernels/api/formulas/activation.h"

#include "kernels/cpu/plan.h"
#include "kernels/cpu/row_kernel.h"
#include "kernels/cpu/team.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/vector/activation.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/vector/exponential-inl.h"
#include "kernels/cpu/vector/streaming-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {
namespace {

using Kind = Activation::Kind;

HWY_INLINE Floats sigmoid(Floats x) {
  // Below -87 the power overflows.
  return hn::IfThenZeroElse(x < splat(-87),
                            splat(1) / (splat(1) + power_of_two(x * splat(-kLog2OfE))));
}

// The normal distribution's tail beyond |x| is the bell, exp(-x^2 / 2), times a polynomial in
// 1 / (1 + 0.28 |x|). This one is fitted to a relative error of 5e-8 up to 13, where f32 ends.
HWY_INLINE Floats normal_distribution(Floats x, Floats bell) {
  constexpr float kTerms[] = {-0.0803183756F, 0.0633598066F, 0.0283448533F, 0.0479556156F,
                              0.0943973516F,  0.10032001F,   0.112083071F,  0.111681911F};
  const Floats t = splat(1) / hn::MulAdd(hn::Abs(x), splat(0.28F), splat(1));
  Floats sum = splat(0.0221757805F);
#pragma GCC unroll 16
  for (const float term : kTerms) sum = hn::MulAdd(sum, t, splat(term));
  const Floats tail = bell * t * sum;
  return hn::IfThenElse(x < zeros(), tail, splat(1) - tail);
}

// Writes GELU's values, or with kSlope dy times its slopes. It takes two loops, so that the
// constants of each stay in registers.
template <bool kSlope>
void gelu_elements(const float* x, const float* dy, float* target, Index count) {
  constexpr float kPeakDensity = 0.39894228F;
  constexpr Index kStretch = 256;
  float bells[kStretch];
  for (Index first = 0; first < count; first += kStretch) {
    const Index size = std::min(kStretch, count - first);
    for_vectors(size, [&](Index i, auto part) LOCKSTEP_INLINED {
      const Floats value = part.load(x + first + i);
      Whole{}.store(power_of_two(value * value * splat(-0.5F * kLog2OfE)), bells + i);
    });
    for_vectors(size, [&](Index i, auto part) LOCKSTEP_INLINED {
      const Index at = first + i;
      __builtin_prefetch(x + at + 4 * kStretch, 0, 2);
      const Floats value = part.load(x + at), bell = Whole{}.load(bells + i);
      const Floats gate = normal_distribution(value, bell);
      part.store(kSlope ? part.load(dy + at) * hn::MulAdd(value * splat(kPeakDensity), bell, gate)
                        : value * gate,
                 target + at);
    });
  }
}

// The function's values, or with kSlope its slopes. Those that mobile networks apply to every
// activation take whole vectors; the rest go lane by lane.
template <bool kSlope, Kind kKind>
HWY_INLINE Floats evaluate(const Activation& function, Floats x) {
  const Floats a = splat(function.a);
  const Floats b = splat(function.b);
  const Floats one = splat(1);
  switch (kKind) {
    case Kind::linear:
      return kSlope ? a : hn::MulAdd(a, x, b);
    case Kind::rectifier:
      if (kSlope) return hn::IfThenElse(x <= zeros(), a, hn::IfThenZeroElse(x >= b, one));
      return hn::IfThenElse(x <= zeros(), hn::IfThenZeroElse(a == zeros(), a * x),
                            hn::IfThenElse(x >= b, b, x));
    case Kind::hard_sigmoid:
    case Kind::hard_swish: {
      const Floats line = hn::MulAdd(a, x, splat(0.5F));
      const Floats gate =
          hn::IfThenZeroElse(line <= zeros(), hn::IfThenElse(line >= one, one, line));
      const Floats slope = hn::IfThenZeroElse(hn::Or(line <= zeros(), line >= one), a);
      if (kKind == Kind::hard_sigmoid) return kSlope ? slope : gate;
      return kSlope ? hn::MulAdd(x, slope, gate) : x * gate;
    }
    case Kind::sigmoid:
    case Kind::swish: {
      const Floats gate = sigmoid(x);
      const Floats slope = gate * (one - gate);
      if (kKind == Kind::sigmoid) return kSlope ? slope : gate;
      return kSlope ? hn::MulAdd(x, slope, gate) : x * gate;
    }
    default: {
      float lanes[kWidth];
      Whole{}.store(x, lanes);
      for (float& lane : lanes) {
        const ValueAndSlope result = activate(function, lane);
        lane = kSlope ? result.slope : result.value;
      }
      return Whole{}.load(lanes);
    }
  }
}

// Writes the values, or with kSlope dy times the slopes. With the kind known to the compiler, the
// constants stay in registers.
template <bool kSlope, Kind kKind>
void kind_elements(const Activation function, const float* x, const float* dy, const Tensor& target,
                   Range elements, Filling filling) {
  const Filler filler(target, filling, elements.first, 0, {x, dy});
  for_vectors(elements.count, [&](Index i, auto part) LOCKSTEP_INLINED {
    const Index at = elements.first + i;
    fetch_ahead(x, at);
    const Floats value = evaluate<kSlope, kKind>(function, part.load(x + at));
    filler.store(kSlope ? part.load(dy + at) * value : value, at, part);
  });
}

template <bool kSlope, Kind... kWholeVectors>
void elements_among(const Activation& function, const float* x, const float* dy,
                    const Tensor& target, Range elements, Filling filling) {
  if (function.kind == Kind::gelu) {
    return gelu_elements<kSlope>(x + elements.first, kSlope ? dy + elements.first : nullptr,
                                 target.data<float>() + elements.first, elements.count);
  }
  auto* run = kind_elements<kSlope, Kind::tanh>;  // which stands for all that go lane by lane
  ((run = function.kind == kWholeVectors ? kind_elements<kSlope, kWholeVectors> : run), ...);
  run(function, x, dy, target, elements, filling);
}

template <bool kSlope>
constexpr auto kElements = elements_among<kSlope, Kind::linear, Kind::rectifier, Kind::hard_sigmoid,
                                          Kind::hard_swish, Kind::sigmoid, Kind::swish>;

template <Filling kFilling>
void activate_elements(const Activate& op, Range elements) {
  kElements<false>(op.function, op.x.data<float>(), nullptr, op.y, elements, kFilling);
}

template <Filling kFilling>
void activate_backward_elements(const ActivateBackward& op, Range elements) {
  kElements<true>(op.function, op.x.data<float>(), op.dy.data<float>(), op.dx, elements, kFilling);
}

void multiply_places(const Multiply& op, Range places) {
  const ProductLayout layout(op.x.shape(), op.factor.shape());
  const float* x = op.x.data<float>();
  const float* factor = op.factor.data<float>() + places.first / layout.places * layout.width;
  const Filler y(op.y, Filling::whole, 0, layout.width, {x});
  Index in_sample = places.first % layout.places;
  for (Index place = places.first; place < places.end(); ++place) {
    for_vectors(layout.width, [&](Index c, auto part) LOCKSTEP_INLINED {
      const Index at = place * layout.width + c;
      fetch_ahead(x, at);
      y.store(part.load(x + at) * part.load(factor + c), at, part);
    });
    if (++in_sample < layout.places) continue;
    in_sample = 0;
    factor += layout.width;
  }
}

void factor_gradient_samples(const FactorGradient& op, Range samples) {
  const ProductLayout layout(op.x.shape(), op.dfactor.shape());
  for (Index sample = samples.first; sample < samples.end(); ++sample) {
    float* sums = op.dfactor.data<float>() + sample * layout.width;
    for (Index place = 0; place < layout.places; ++place) {
      const Index at = (sample * layout.places + place) * layout.width;
      const float* dy = op.dy.data<float>() + at;
      const float* x = op.x.data<float>() + at;
      for_vectors(layout.width, [&](Index c, auto part) LOCKSTEP_INLINED {
        const Floats sum = place == 0 ? zeros() : part.load(sums + c);
        part.store(hn::MulAdd(part.load(dy + c), part.load(x + c), sum), sums + c);
      });
    }
  }
}

// Plans `body(op, items)` over `count` items that together cover op.x.
template <class Request>
Task plan_items(const Request& op, Index count, void (*body)(const Request&, Range)) {
  return {.run = [=](std::byte*) {
    share_out(count, op.x.elements() / count, [&](Range items) { body(op, items); });
  }};
}

Task plan_activate(const Activate& op) {
  return plan_items(op, op.x.elements(), activate_elements<Filling::whole>);
}

Task plan_activate_backward(const ActivateBackward& op) {
  return plan_items(op, op.x.elements(), activate_backward_elements<Filling::whole>);
}

template <class Request>
RowKernel elements_by_rows(const Request& op, void (*body)(const Request&, Range)) {
  return {.run = [=, channels = op.x.shape().channels()](Range rows, std::byte*) {
    body(op, {rows.first * channels, rows.count * channels});
  }};
}

RowKernel activate_by_rows(const Activate& op) {
  return elements_by_rows(op, activate_elements<Filling::by_rows>);
}

RowKernel activate_backward_by_rows(const ActivateBackward& op) {
  return elements_by_rows(op, activate_backward_elements<Filling::by_rows>);
}

Task plan_multiply(const Multiply& op) {
  const ProductLayout layout(op.x.shape(), op.factor.shape());
  return plan_items(op, layout.samples * layout.places, multiply_places);
}

Task plan_factor_gradient(const FactorGradient& op) {
  return plan_items(op, op.x.shape()[0], factor_gradient_samples);
}

}  // namespace
}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::cpu {

LOCKSTEP_DISPATCH(Task, plan, Activate, plan_activate)
LOCKSTEP_DISPATCH(Task, plan, ActivateBackward, plan_activate_backward)
LOCKSTEP_DISPATCH(RowKernel, plan_by_rows, Activate, activate_by_rows)
LOCKSTEP_DISPATCH(RowKernel, plan_by_rows, ActivateBackward, activate_backward_by_rows)
LOCKSTEP_DISPATCH(Task, plan, Multiply, plan_multiply)
LOCKSTEP_DISPATCH(Task, plan, FactorGradient, plan_factor_gradient)

}  // namespace lockstep::cpu
#endif
