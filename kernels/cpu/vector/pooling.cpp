// Both directions gather, so each value is written once and threads never meet.
#include <cmath>

#include "kernels/cpu/plan.h"
#include "kernels/cpu/sweep.h"
#include "kernels/cpu/team.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/vector/pooling.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/vector/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {
namespace {

constexpr hn::Rebind<std::int32_t, FloatTag> kIntegers;
constexpr hn::Rebind<std::uint8_t, FloatTag> kBytes;

template <class Part>
HWY_INLINE Floats load_places(const std::uint8_t* from, Part part) {
  std::uint8_t bytes[kWidth] = {};
  std::memcpy(bytes, from, part.count);
  return hn::ConvertTo(kFloats, hn::PromoteTo(kIntegers, hn::LoadU(kBytes, bytes)));
}

template <class Part>
HWY_INLINE void store_places(Floats places, std::uint8_t* to, Part part) {
  std::uint8_t bytes[kWidth];
  hn::StoreU(hn::DemoteTo(kBytes, hn::ConvertTo(kIntegers, places)), kBytes, bytes);
  std::memcpy(to, bytes, part.count);
}

// Plans `body(op, sweep, sample, row)` for every row of the images that the op writes.
template <class Request, class Body>
Task plan_lines(const Request& op, const Shape& input, const Shape& written, Body body) {
  return {.run = [=, sweep = Sweep(op.window, input)](std::byte*) {
    const Index lines = written[0] * written[1];
    share_out(lines, input.elements() / lines, [&](Range share) {
      for (Index line = share.first; line < share.end(); ++line) {
        body(op, sweep, line / written[1], line % written[1]);
      }
    });
  }};
}

void max_line(const MaxPool& op, const Sweep& sweep, Index sample, Index p) {
  const Range rows = sweep.down.inputs_of[p];
  const Index channels = sweep.channels;
  const Index row_size = sweep.across.inputs() * channels;
  const Floats window_width = splat(op.window.columns.size);
  for (Index q = 0; q < sweep.across.outputs(); ++q) {
    const Range columns = sweep.across.inputs_of[q];
    const float* x = op.x.data<float>() + sweep.input_at(sample, rows.first, columns.first);
    const Index at = sweep.output_at(sample, p, q);
    float* y = op.y.data<float>() + at;
    std::uint8_t* winners = op.winners ? op.winners.data<std::uint8_t>() + at : nullptr;
    const Floats first_place = splat(sweep.place(rows.first, columns.first, p, q));
    for_vectors(channels, [&](Index c, auto part) LOCKSTEP_INLINED {
      Floats best = splat(-INFINITY);
      Floats winner = first_place;
      Floats row_place = first_place;
      for (Index i = 0; i < rows.count; ++i, row_place += window_width) {
        Floats place = row_place;
        for (Index j = 0; j < columns.count; ++j, place += splat(1)) {
          const Floats value = part.load(x + i * row_size + j * channels + c);
          const Flags stays = hn::Or(value <= best, hn::IsNaN(best));
          best = hn::IfThenElse(stays, best, value);
          winner = hn::IfThenElse(stays, winner, place);
        }
      }
      part.store(best, y + c);
      if (winners) store_places(winner, winners + c, part);
    });
  }
}

void average_line(const AveragePool& op, const Sweep& sweep, Index sample, Index p) {
  const Range rows = sweep.down.inputs_of[p];
  const Index channels = sweep.channels;
  const Index row_size = sweep.across.inputs() * channels;
  for (Index q = 0; q < sweep.across.outputs(); ++q) {
    const Range columns = sweep.across.inputs_of[q];
    const float* x = op.x.data<float>() + sweep.input_at(sample, rows.first, columns.first);
    float* y = op.y.data<float>() + sweep.output_at(sample, p, q);
    const Floats share = splat(1.0F / (rows.count * columns.count));
    for_vectors(channels, [&](Index c, auto part) LOCKSTEP_INLINED {
      Floats sum = zeros();
      for (Index i = 0; i < rows.count; ++i) {
        Floats row_sum = zeros();
        for (Index j = 0; j < columns.count; ++j) {
          row_sum += part.load(x + i * row_size + j * channels + c);
        }
        sum += row_sum;
      }
      part.store(sum * share, y + c);
    });
  }
}

// Each pixel of row `i` gets the sum of `gradient(j, p, q, at, part)` over the windows that hold
// it.
template <class Gradient>
HWY_INLINE void gather_line(const Sink& sink, const Sweep& sweep, Index sample, Index i,
                            const Gradient& gradient) {
  const Range rows = sweep.down.outputs_of[i];
  const Index channels = sweep.channels;
  const Index row_size = sweep.across.outputs() * channels;
  const Index first = sweep.output_at(sample, 0, 0);
  const bool accumulate = sink.accumulate;
  float* dx = sink.data<float>() + sweep.input_at(sample, i, 0);
  for (Index j = 0; j < sweep.across.inputs(); ++j, dx += channels) {
    const Range columns = sweep.across.outputs_of[j];
    for_vectors(channels, [&](Index c, auto part) LOCKSTEP_INLINED {
      Floats sum = accumulate ? part.load(dx + c) : zeros();
      for (Index p = rows.first; p < rows.end(); ++p) {
        for (Index q = columns.first; q < columns.end(); ++q) {
          sum += gradient(j, p, q, first + p * row_size + q * channels + c, part);
        }
      }
      part.store(sum, dx + c);
    });
  }
}

void max_backward_line(const MaxPoolBackward& op, const Sweep& sweep, Index sample, Index i) {
  const float* dy = op.dy.data<float>();
  const auto* winners = op.winners.data<std::uint8_t>();
  gather_line(op.dx, sweep, sample, i,
              [&](Index j, Index p, Index q, Index at, auto part) LOCKSTEP_INLINED {
                const Flags won = load_places(winners + at, part) == splat(sweep.place(i, j, p, q));
                return hn::IfThenElseZero(won, part.load(dy + at));
              });
}

void average_backward_line(const AveragePoolBackward& op, const Sweep& sweep, Index sample,
                           Index i) {
  const float* dy = op.dy.data<float>();
  gather_line(
      op.dx, sweep, sample, i, [&](Index, Index p, Index q, Index at, auto part) LOCKSTEP_INLINED {
        const Index pixels = sweep.down.inputs_of[p].count * sweep.across.inputs_of[q].count;
        return part.load(dy + at) * splat(1.0F / pixels);
      });
}

Task plan_max(const MaxPool& op) { return plan_lines(op, op.x.shape(), op.y.shape(), max_line); }

Task plan_max_backward(const MaxPoolBackward& op) {
  return plan_lines(op, op.dx.shape(), op.dx.shape(), max_backward_line);
}

Task plan_average(const AveragePool& op) {
  return plan_lines(op, op.x.shape(), op.y.shape(), average_line);
}

Task plan_average_backward(const AveragePoolBackward& op) {
  return plan_lines(op, op.dx.shape(), op.dx.shape(), average_backward_line);
}

}  // namespace
}  // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::cpu {

LOCKSTEP_DISPATCH(Task, plan, MaxPool, plan_max)
LOCKSTEP_DISPATCH(Task, plan, MaxPoolBackward, plan_max_backward)
LOCKSTEP_DISPATCH(Task, plan, AveragePool, plan_average)
LOCKSTEP_DISPATCH(Task, plan, AveragePoolBackward, plan_average_backward)

}  // namespace lockstep::cpu
#endif
