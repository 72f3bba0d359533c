// A strided convolution's input gradient falls apart into phases, each a convolution of stride 1.
#include "kernels/cpu/conv/phase.h"

#include <numeric>

#include "kernels/cpu/conv/frozen.h"

namespace lockstep::cpu {
namespace {

// The gradients of the inputs at `phase`, `phase + stride` and so on all come through the same
// taps, so they are one convolution of dy, of stride 1, with those taps reversed.
Course backward_course(const Slide& slide, Index inputs, int phase) {
  const int common = std::gcd(slide.stride, slide.dilation);
  const int tap_step = slide.stride / common;
  const auto offset_of = [&](int tap) { return tap * slide.dilation - phase - slide.pad_before; };
  int taps = 0, highest_tap = 0;
  for (int tap = 0; tap < slide.size; ++tap) {
    if (offset_of(tap) % slide.stride != 0) continue;
    ++taps;
    highest_tap = tap;
  }
  return {.slide = {.size = taps,
                    .pad_before = offset_of(highest_tap) / slide.stride,
                    .dilation = slide.dilation / common},
          .outputs = ceil_div(inputs - phase, slide.stride),
          .first_tap = highest_tap,
          .tap_step = -tap_step,
          .first_target = phase,
          .target_step = slide.stride};
}

std::vector<Course> backward_courses(const Slide& slide, Index inputs) {
  std::vector<Course> courses(std::min<Index>(slide.stride, inputs));
  for (int phase = 0; phase < std::ssize(courses); ++phase)
    courses[phase] = backward_course(slide, inputs, phase);
  return courses;
}

// A phase that no tap reaches has empty windows, and its sums are zero.
Window window_of(const Course& deep, const Course& down, const Course& across) {
  const Window window{down.slide, across.slide, deep.slide};
  return window.taps() == 0 ? Window{{0, 0}, {0, 0}} : window;
}

}  // namespace

std::vector<Phase> Phase::all_of(const Convolution& op) {
  const auto& [rows, columns, slices] = op.window;
  const Shape &x = op.x.shape(), &y = op.y.shape();
  if (op.pass == Pass::forward)
    return {Phase(op, {slices, y.depth()}, {rows, y.height()}, {columns, y.width()})};
  std::vector<Phase> phases;
  for (const Course& deep : backward_courses(slices, x.depth())) {
    for (const Course& down : backward_courses(rows, x.height())) {
      for (const Course& across : backward_courses(columns, x.width())) {
        if (op.accumulate && deep.slide.size * down.slide.size * across.slide.size == 0) continue;
        phases.emplace_back(op, deep, down, across);
      }
    }
  }
  return phases;
}

Phase::Phase(const Convolution& op, const Course& deep, const Course& down, const Course& across)
    : op_(op),
      deep_(deep),
      down_(down),
      across_(across),
      target_(op.pass == Pass::forward ? op.y : op.x),
      windows_(op.pass == Pass::forward ? op.x : op.y, window_of(deep, down, across),
               {deep.outputs, down.outputs, across.outputs},
               (op.pass == Pass::forward ? op.x : op.y).shape().channels()),
      depth_(std::ssize(windows_.offsets())) {}

bool Phase::suits_multiplier() const { return depth_ > 0 && packed_cost(op_, taps()) < 1; }

Index Phase::place_of_tap(Index tap) const {
  const Shape& shape = op_.filter.shape();
  const Index in_slice = Index{down_.slide.size} * across_.slide.size;
  const Index slice = deep_.first_tap + tap / in_slice * deep_.tap_step;
  const Index row = slice * shape.height() + down_.first_tap +
                    tap % in_slice / across_.slide.size * down_.tap_step;
  const Index column = across_.first_tap + tap % across_.slide.size * across_.tap_step;
  return (row * shape.width() + column) * shape.channels();
}

void Phase::list_targets(Range lines, Index* targets) const {
  const Shape shape = target_.shape();
  const Course across = across_;
  for (Index line = lines.first; line < lines.end(); ++line) {
    const Index plane = line / down_.outputs;
    const Index slice = plane / deep_.outputs * shape.depth() + deep_.first_target +
                        plane % deep_.outputs * deep_.target_step;
    const Index row =
        slice * shape.height() + down_.first_target + line % down_.outputs * down_.target_step;
    for (Index i = 0; i < across.outputs; ++i) {
      *targets++ =
          (row * shape.width() + across.first_target + i * across.target_step) * shape.channels();
    }
  }
}

Range Phase::targets_of(Range lines) const {
  if (deep_.target_step * down_.target_step * across_.target_step > 1) return {};
  return {lines.first * across_.outputs, lines.count * across_.outputs};
}

Ending Phase::ending_at(Range slab, Index channel) const {
  Ending ending = ending_of(op_, channel);
  if (slab.first > 0) ending.residual = nullptr;
  return slab.end() < depth_ ? Ending{.residual = ending.residual} : ending;
}

}  // namespace lockstep::cpu
