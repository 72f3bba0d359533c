#pragma once

#include <vector>

#include "kernels/api/ops/window.h"
#include "kernels/base/range.h"
#include "kernels/base/shape.h"

namespace lockstep::cpu {

// Which inputs and outputs a sliding window pairs along one axis, padding left out.
struct AxisSweep {
  Slide slide;
  std::vector<Range> inputs_of;   // each output
  std::vector<Range> outputs_of;  // each input

  AxisSweep(const Slide& along, Index inputs) : slide(along), outputs_of(inputs) {
    for (Index output = 0; output < slide.outputs(inputs); ++output) {
      const Index first = std::max<Index>(start(output), 0);
      const Index end = std::max(first, std::min(start(output) + slide.size, inputs));
      inputs_of.push_back({first, end - first});
      for (Index input = first; input < end; ++input) {
        if (outputs_of[input].count++ == 0) outputs_of[input].first = output;
      }
    }
  }

  Index inputs() const { return std::ssize(outputs_of); }
  Index outputs() const { return std::ssize(inputs_of); }
  Index start(Index output) const { return output * slide.stride - slide.pad_before; }
};

struct Sweep {
  AxisSweep down, across;
  Index samples, channels;

  Sweep(const Window& window, const Shape& input)
      : down(window.rows, input[1]),
        across(window.columns, input[2]),
        samples(input[0]),
        channels(input[3]) {}

  Index input_at(Index sample, Index row, Index column) const {
    return ((sample * down.inputs() + row) * across.inputs() + column) * channels;
  }
  Index output_at(Index sample, Index row, Index column) const {
    return ((sample * down.outputs() + row) * across.outputs() + column) * channels;
  }
  // Where the input (i, j) lies in the window of the output (p, q).
  Index place(Index i, Index j, Index p, Index q) const {
    return (i - down.start(p)) * across.slide.size + j - across.start(q);
  }
};

}  // namespace lockstep::cpu
