#include "kernels/api/formulas/dropout.h"
#include "kernels/cpu/plan.h"
#include "kernels/cpu/team.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/vector/pointwise.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/vector/lanes-inl.h"
#include "kernels/cpu/vector/streaming-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {
namespace {

// Plans `body(op, rows)` over the rows of a tensor.
template <class Request>
Task plan_rows(const Request& op, const Shape& shape, void (*body)(const Request&, Range)) {
  return {.run = [=](std::byte*) {
    share_out(shape.rows(), shape.channels(), [&](Range rows) { body(op, rows); });
  }};
}

HWY_INLINE void clear(float* values, Index count) {
  for_vectors(count, [&](Index i, auto part) LOCKSTEP_INLINED { part.store(zeros(), values + i); });
}

void shift_rows(const ShiftChannels& op, Range rows) {
  const Index sources = op.source.shape().channels();
  const Index targets = op.target.shape().channels();
  const Index first = std::clamp<Index>(op.shift, 0, targets);
  const Index end = std::clamp<Index>(sources + op.shift, first, targets);
  const bool accumulate = op.target.accumulate;
  const bool zeroes_rest = op.zero_rest && !accumulate;
  const float* source = op.source.data<float>() + rows.first * sources + (first - op.shift);
  const bool fills_lines =
      !accumulate && first % kLine == 0 && end % kLine == 0 && targets % kLine == 0;
  const Filler filler(op.target, fills_lines ? Filling::whole : Filling::by_rows,
                      rows.first * targets + first, targets, {op.source.data<float>()});
  const Index lead = ceil_div(kLead, std::max(sources, targets));  // in rows: the gaps stay unread
  for (Index row = rows.first; row < rows.end(); ++row, source += sources) {
    float* target = op.target.data<float>() + row * targets;
    for_vectors(end - first, [&](Index c, auto part) LOCKSTEP_INLINED {
      __builtin_prefetch(source + lead * sources + c, 0, 2);
      const Floats value = part.load(source + c);
      if (filler.streams()) return filler.store(value, row * targets + first + c, part);
      float* to = target + first + c;
      __builtin_prefetch(to + lead * targets, 0, 2);
      part.store(accumulate ? value + part.load(to) : value, to);
    });
    if (zeroes_rest) {
      clear(target, first);
      clear(target + end, targets - end);
    }
  }
}

void dropout_samples(const Dropout& op, Range samples) {
  const Index size = op.x.elements() / op.x.shape()[0];
  const float rate = op.rate;
  const Floats factor = splat(1 / (1 - rate));
  for (Index sample = samples.first; sample < samples.end(); ++sample) {
    const Random stream =
        dropout_stream(op.sample_keys.data<std::uint64_t>()[sample], op.layer_key);
    const float* x = op.x.data<float>() + sample * size;
    float* y = op.y.data<float>() + sample * size;
    if (op.whole_samples) {
      if (!dropout_keeps(stream, 0, rate)) {
        clear(y, size);
        continue;
      }
      for_vectors(size, [&](Index first, auto part) LOCKSTEP_INLINED {
        part.store(part.load(x + first) * factor, y + first);
      });
      continue;
    }
    for_vectors(size, [&](Index first, auto part) LOCKSTEP_INLINED {
      float kept[kWidth];  // a loop of fixed length, for the compiler to vectorise
      for (Index i = 0; i < kWidth; ++i) kept[i] = dropout_keeps(stream, first + i, rate) ? 1 : 0;
      const Flags keep = Whole{}.load(kept) > zeros();
      part.store(hn::IfThenElseZero(keep, part.load(x + first) * factor), y + first);
    });
  }
}

void add_elements(const Add& op, Range elements) {
  const float* a = op.a.data<float>() + elements.first;
  const float* b = op.b.data<float>() + elements.first;
  float* sum = op.sum.data<float>() + elements.first;
  for_vectors(elements.count, [&](Index i, auto part) LOCKSTEP_INLINED {
    part.store(part.load(a + i) + part.load(b + i), sum + i);
  });
}

Task plan_shift(const ShiftChannels& op) { return plan_rows(op, op.source.shape(), shift_rows); }

Task plan_dropout(const Dropout& op) {
  const Index samples = op.x.shape()[0];
  return plan_rows(op, {samples, op.x.elements() / samples}, dropout_samples);
}

Task plan_add(const Add& op) { return plan_rows(op, {op.a.elements(), 1}, add_elements); }

}  // namespace
}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::cpu {

LOCKSTEP_DISPATCH(Task, plan, ShiftChannels, plan_shift)
LOCKSTEP_DISPATCH(Task, plan, Dropout, plan_dropout)
LOCKSTEP_DISPATCH(Task, plan, Add, plan_add)

}  // namespace lockstep::cpu
#endif
