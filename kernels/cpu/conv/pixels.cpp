#include "kernels/cpu/conv/pixels.h"

namespace lockstep::cpu {

Reach::Reach(const Shape& images, const Slide& rows, const Slide& slices, Index lines_in_slice,
             Index slices_in_sample)
    : depth_(images.depth()),
      height_(images.height()),
      width_(images.width()),
      rows_(rows),
      slices_(slices),
      lines_in_slice_(lines_in_slice),
      slices_in_sample_(slices_in_sample) {}

Range Reach::under_line(Index line) const {
  const Index plane = line / lines_in_slice_;
  const Index front = plane % slices_in_sample_ * slices_.stride - slices_.pad_before;
  const Index top = line % lines_in_slice_ * rows_.stride - rows_.pad_before;
  const auto pixel_at = [&](Index slice, Index row) {
    const Index image =
        plane / slices_in_sample_ * depth_ + std::clamp<Index>(slice, 0, depth_ - 1);
    return (image * height_ + std::clamp<Index>(row, 0, height_)) * width_;
  };
  const Index first = pixel_at(front, top);
  return {first, pixel_at(front + slices_.extent() - 1, top + rows_.extent()) - first};
}

// In an image, the lines go through the pixels in order. In a volume's padding they start over.
Range Reach::under(Range lines) const {
  if (lines.count <= 0) return {};
  const Range last = under_line(lines.end() - 1);
  Index first = last.first, end = last.end();
  const bool is_in_order = depth_ == 1 && slices_in_sample_ == 1;
  for (Index line = lines.first; line < (is_in_order ? lines.first + 1 : lines.end()); ++line) {
    const Range pixels = under_line(line);
    first = std::min(first, pixels.first);
    end = std::max(end, pixels.end());
  }
  return {first, end - first};
}

Range Reach::newly_under(Range lines) const {
  const Range all = under(lines);
  if (lines.count <= 0 || lines.first == 0) return all;
  const Index first = std::clamp(under_line(lines.first - 1).end(), all.first, all.end());
  return {first, all.end() - first};
}

}  // namespace lockstep::cpu
