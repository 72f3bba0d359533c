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

// A plane is one slice of one sample; for images, it is the sample.
struct Sweep {
  AxisSweep deep, down, across;
  Index channels;

  Sweep(const Window& window, const Shape& input)
      : deep(window.slices, input.depth()),
        down(window.rows, input.height()),
        across(window.columns, input.width()),
        channels(input.channels()) {}

  Index input_at(Index plane, Index row, Index column) const {
    return ((plane * down.inputs() + row) * across.inputs() + column) * channels;
  }
  Index output_at(Index plane, Index row, Index column) const {
    return ((plane * down.outputs() + row) * across.outputs() + column) * channels;
  }
  // Where the input (h, i, j) lies in the window of the output (o, p, q).
  Index place(Index h, Index i, Index j, Index o, Index p, Index q) const {
    return ((h - deep.start(o)) * down.slide.size + i - down.start(p)) * across.slide.size + j -
           across.start(q);
  }
};

}  // namespace lockstep::cpu
