#pragma once

#include "kernels/cpu/conv/convolution.h"
#include "kernels/cpu/conv/tiling.h"
#include "kernels/cpu/conv/winograd_transforms.h"

// Winograd convolution goes a block of tiles at a time, so that the transformed data, which is
// larger than the images, never leaves the caches.
namespace lockstep::cpu {

// A tensor with tiles laid over it, as the inputs or as the outputs of a rule.
class Tiled {
 public:
  static Tiled outputs(const Tensor& images, const TileRule& rule) {
    return {images, images.shape(), rule, rule.down.outputs, 0, 0};
  }

  // Backward, the taps are reversed, and so the padding is what they reach beyond it.
  static Tiled inputs(const Convolution& op, const TileRule& rule) {
    const Slide &rows = op.window.rows, &columns = op.window.columns;
    if (op.pass != Pass::backward_data) {
      return {op.x, op.y.shape(), rule, rule.down.input_step, rows.pad_before, columns.pad_before};
    }
    const auto padding = [](const Slide& slide) {
      return (slide.size - 1 - slide.pad_before) / slide.stride;
    };
    return {op.y, op.x.shape(), rule, rule.down.input_step, padding(rows), padding(columns)};
  }

  Index tiles() const { return images_.shape()[0] * form_.tiles_down * form_.tiles_across; }
  Index channels() const { return form_.channels; }

  TiledImages now() const {
    TiledImages images = form_;
    images.start = images_.data<float>();
    return images;
  }

  // About the pixels that these tiles touch and earlier ones do not.
  Ahead pixels_of(Range tiles) const {
    if (tiles.count <= 0) return {};
    const auto rows_before = [&](Index tile) {
      const Index line = ceil_div(tile, form_.tiles_across);
      const Index down = line % form_.tiles_down;
      return line / form_.tiles_down * form_.height +
             (down == 0 ? 0 : std::min(down * step_down_ + form_.pad_top, form_.height));
    };
    const Index first = rows_before(tiles.first);
    const Index row_size = form_.width * form_.channels;
    return {images_.data<float>() + first * row_size,
            (rows_before(tiles.end()) - first) * row_size};
  }

  Ahead pixels_after(Range block) const {
    return pixels_of({block.end(), std::min(block.count, tiles() - block.end())});
  }

 private:
  Tiled(Tensor images, const Shape& outputs, const TileRule& rule, Index step_down, Index pad_top,
        Index pad_left)
      : images_(std::move(images)),
        form_{nullptr,
              images_.shape().height(),
              images_.shape().width(),
              images_.shape().channels(),
              ceil_div(outputs.height(), rule.down.outputs),
              ceil_div(outputs.width(), rule.across.outputs),
              pad_top,
              pad_left},
        step_down_(step_down) {}

  Tensor images_;
  TiledImages form_;
  Index step_down_;
};

// Several sets of planes, end to end in the workspace.
class PlaneSets {
 public:
  PlaneSets(const TileRule& rule, Index sets, Index rows, Index pitch, WorkspaceLayout& layout)
      : pitch_(pitch),
        plane_pitch_(odd_lines(rows * pitch)),
        set_pitch_(rule.points() * plane_pitch_),
        slot_(layout.add(sets * set_pitch_)) {}

  Planes at(Index set, std::byte* workspace) const {
    return {slot_.in(workspace) + set * set_pitch_, pitch_, plane_pitch_};
  }

 private:
  Index pitch_, plane_pitch_, set_pitch_;
  Slot<float> slot_;
};

// Multiplies each point's matrices; `product` gives their number, sizes and tables.
inline void multiply_planes(Product product, const Planes& a, const Planes& b, const Planes& c) {
  product.a = a.start;
  product.b = b.start;
  product.b_pitch = b.pitch;
  product.c = c.start;

  product.a_step = a.plane_pitch;
  product.b_step = b.plane_pitch;
  product.c_step = c.plane_pitch;
  multiply(product);
}

// Tiles of one row or column have few points, so twice as many fit.
inline Index tiles_in_room_of(Index square_tiles, const TileRule& rule) {
  return rule.points() < 16 ? 2 * square_tiles : square_tiles;
}

}  // namespace lockstep::cpu
