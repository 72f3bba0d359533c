// Both directions gather, so each value is written once and threads never meet.
#include <cmath>
#include <vector>

#include "kernels/cpu/plan.h"
#include "kernels/cpu/sweep.h"
#include "kernels/cpu/team.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/vector/pooling.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/vector/streaming-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE {
namespace {

constexpr hn::Rebind<std::int32_t, FloatTag> kIntegers;
constexpr hn::Rebind<std::uint8_t, FloatTag> kBytes;

template <class Part>
HWY_INLINE Flags places_equal(const std::uint8_t* from, Index place, Part part) {
  std::uint8_t bytes[kWidth] = {};
  std::memcpy(bytes, from, part.count);
  return hn::RebindMask(kFloats, hn::PromoteTo(kIntegers, hn::LoadU(kBytes, bytes)) ==
                                     hn::Set(kIntegers, static_cast<std::int32_t>(place)));
}

template <class Part>
HWY_INLINE void store_places(Floats places, std::uint8_t* to, Part part) {
  std::uint8_t bytes[kWidth];
  hn::StoreU(hn::DemoteTo(kBytes, hn::ConvertTo(kIntegers, places)), kBytes, bytes);
  std::memcpy(to, bytes, part.count);
}

struct Line {
  Index sample, slice, row;
};

// Plans `body(op, sweep, line)` for every row of the images that the op writes.
template <class Request, class Body>
Task plan_lines(const Request& op, const Shape& input, const Shape& written, Body body) {
  return {.run = [=, sweep = Sweep(op.window, input)](std::byte*) {
    const Index lines = written.rows() / written.width();
    share_out(lines, input.elements() / lines, [&](Range share) {
      for (Index line = share.first; line < share.end(); ++line) {
        const Index plane = line / written.height();
        body(op, sweep,
             Line{plane / written.depth(), plane % written.depth(), line % written.height()});
      }
    });
  }};
}

// The inputs under the windows of one line of outputs.
struct Band {
  Range slices, rows;
  Index row_size, slice_size;
  Index first_input, first_output;

  Band(const Sweep& sweep, const Line& line)
      : slices(sweep.deep.inputs_of[line.slice]),
        rows(sweep.down.inputs_of[line.row]),
        row_size(sweep.input_at(0, 1, 0)),
        slice_size(sweep.input_at(1, 0, 0)),
        first_input(
            sweep.input_at(line.sample * sweep.deep.inputs() + slices.first, rows.first, 0)),
        first_output(
            sweep.output_at(line.sample * sweep.deep.outputs() + line.slice, line.row, 0)) {}
};

void max_line(const MaxPool& op, const Sweep& sweep, const Line& line) {
  const Band band(sweep, line);
  const Index channels = sweep.channels;
  const Floats window_width = splat(op.window.columns.size);
  const Floats window_area = window_width * splat(op.window.rows.size);
  for (Index q = 0; q < sweep.across.outputs(); ++q) {
    const Range columns = sweep.across.inputs_of[q];
    const float* x = op.x.data<float>() + band.first_input + columns.first * channels;
    const Index at = band.first_output + q * channels;
    float* y = op.y.data<float>() + at;
    std::uint8_t* winners = op.winners ? op.winners.data<std::uint8_t>() + at : nullptr;
    const Floats first_place = splat(
        sweep.place(band.slices.first, band.rows.first, columns.first, line.slice, line.row, q));
    for_bundles(channels, [&](Index c, auto bundle) LOCKSTEP_INLINED {
      typename decltype(bundle)::Values best, winner;
      bundle.fill(splat(-INFINITY), best);
      bundle.fill(first_place, winner);
      Floats slice_place = first_place;
      for (Index h = 0; h < band.slices.count; ++h, slice_place += window_area) {
        Floats row_place = slice_place;
        for (Index i = 0; i < band.rows.count; ++i, row_place += window_width) {
          const float* from = x + h * band.slice_size + i * band.row_size + c;
          Floats place = row_place;
          for (Index j = 0; j < columns.count; ++j, from += channels, place += splat(1)) {
            bundle.each([&](int v, Index offset) LOCKSTEP_INLINED {
              const Floats value = bundle.part.load(from + offset);
              const Flags stays = hn::Or(value <= best[v], hn::IsNaN(best[v]));
              best[v] = hn::IfThenElse(stays, best[v], value);
              winner[v] = hn::IfThenElse(stays, winner[v], place);
            });
          }
        }
      }
      bundle.store(best, y + c);
      if (winners == nullptr) return;
      bundle.each([&](int v, Index offset) LOCKSTEP_INLINED {
        store_places(winner[v], winners + c + offset, bundle.part);
      });
    });
  }
}

void average_line(const AveragePool& op, const Sweep& sweep, const Line& line) {
  const Band band(sweep, line);
  const Index channels = sweep.channels;
  for (Index q = 0; q < sweep.across.outputs(); ++q) {
    const Range columns = sweep.across.inputs_of[q];
    const float* x = op.x.data<float>() + band.first_input + columns.first * channels;
    float* y = op.y.data<float>() + band.first_output + q * channels;
    const Floats share = splat(1.0F / (band.slices.count * band.rows.count * columns.count));
    // A few rows at a time, or a global pool would go through the whole image for each bundle.
    constexpr Index kRowsAtOnce = 3;
    for (Index h = 0; h < band.slices.count; ++h) {
      for (Index top = 0; top < band.rows.count; top += kRowsAtOnce) {
        const Index bottom = std::min(top + kRowsAtOnce, band.rows.count);
        const bool is_last = h + 1 == band.slices.count && bottom == band.rows.count;
        for_bundles(channels, [&](Index c, auto bundle) LOCKSTEP_INLINED {
          typename decltype(bundle)::Values sum;
          bundle.fill(zeros(), sum);
          for (Index i = top; i < bottom; ++i) {
            const float* row = x + h * band.slice_size + i * band.row_size + c;
            for (Index j = 0; j < columns.count; ++j) bundle.add(row + j * channels, sum);
          }
          if (h > 0 || top > 0) bundle.add(y + c, sum);
          if (is_last) bundle.each([&](int v, Index) LOCKSTEP_INLINED { sum[v] *= share; });
          bundle.store(sum, y + c);
        });
      }
    }
  }
}

// Each pixel j of the line gets the sum of what `add(j, o, p, q, first, bundle, sums)` adds for the
// windows that hold it.
template <class Add>
HWY_INLINE void gather_line(const Sink& sink, const Sweep& sweep, const Line& line,
                            const Add& add) {
  const Range slices = sweep.deep.outputs_of[line.slice];
  const Range rows = sweep.down.outputs_of[line.row];
  const Index channels = sweep.channels;
  const Index row_size = sweep.output_at(0, 1, 0);
  const Index slice_size = sweep.output_at(1, 0, 0);
  const Index first = line.sample * sweep.deep.outputs() * slice_size;
  const bool accumulate = sink.accumulate;
  float* dx = sink.data<float>() +
              sweep.input_at(line.sample * sweep.deep.inputs() + line.slice, line.row, 0);
  for (Index j = 0; j < sweep.across.inputs(); ++j, dx += channels) {
    const Range columns = sweep.across.outputs_of[j];
    for_bundles(channels, [&](Index c, auto bundle) LOCKSTEP_INLINED {
      typename decltype(bundle)::Values sums;
      bundle.fill(zeros(), sums);
      if (accumulate) bundle.load(dx + c, sums);
      for (Index o = slices.first; o < slices.end(); ++o) {
        for (Index p = rows.first; p < rows.end(); ++p) {
          const Index row = first + o * slice_size + p * row_size + c;
          for (Index q = columns.first; q < columns.end(); ++q)
            add(j, o, p, q, row + q * channels, bundle, sums);
        }
      }
      bundle.fetch(dx + c + kLead);
      bundle.store(sums, dx + c);
    });
  }
}

void max_backward_line(const MaxPoolBackward& op, const Sweep& sweep, const Line& line) {
  const float* dy = op.dy.data<float>();
  const auto* winners = op.winners.data<std::uint8_t>();
  const auto add = [&](Index j, Index o, Index p, Index q, Index first, auto bundle,
                       auto& sums) LOCKSTEP_INLINED {
    const Index place = sweep.place(line.slice, line.row, j, o, p, q);
    bundle.each([&](int v, Index at) LOCKSTEP_INLINED {
      sums[v] += hn::IfThenElseZero(places_equal(winners + first + at, place, bundle.part),
                                    bundle.part.load(dy + first + at));
    });
  };
  gather_line(op.dx, sweep, line, add);
}

// `shares` has one over the number of pixels in each window of a sample.
void average_backward_line(const AveragePoolBackward& op, const Sweep& sweep, const Line& line,
                           const float* shares) {
  const float* dy = op.dy.data<float>();
  const Index rows = sweep.down.outputs(), columns = sweep.across.outputs();
  const auto add = [&](Index, Index o, Index p, Index q, Index first, auto bundle, auto& sums)
                       LOCKSTEP_INLINED {
                         const Floats share = splat(shares[(o * rows + p) * columns + q]);
                         bundle.each([&](int v, Index at) LOCKSTEP_INLINED {
                           sums[v] = hn::MulAdd(bundle.part.load(dy + first + at), share, sums[v]);
                         });
                       };
  gather_line(op.dx, sweep, line, add);
}

Task plan_max(const MaxPool& op) { return plan_lines(op, op.x.shape(), op.y.shape(), max_line); }

Task plan_max_backward(const MaxPoolBackward& op) {
  return plan_lines(op, op.dx.shape(), op.dx.shape(), max_backward_line);
}

Task plan_average(const AveragePool& op) {
  return plan_lines(op, op.x.shape(), op.y.shape(), average_line);
}

Task plan_average_backward(const AveragePoolBackward& op) {
  const Sweep windows(op.window, op.dx.shape());
  std::vector<float> shares;
  for (const Range& slices : windows.deep.inputs_of) {
    for (const Range& rows : windows.down.inputs_of) {
      for (const Range& columns : windows.across.inputs_of)
        shares.push_back(1.0F / (slices.count * rows.count * columns.count));
    }
  }
  return plan_lines(
      op, op.dx.shape(), op.dx.shape(),
      [shares](const AveragePoolBackward& request, const Sweep& sweep, const Line& line) {
        average_backward_line(request, sweep, line, shares.data());
      });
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
