#pragma once

#include <utility>

#include "kernels/cpu/conv/convolution.h"
#include "kernels/cpu/conv/tiling.h"
#include "kernels/cpu/conv/winograd_transforms.h"
#include "kernels/cpu/multipliers/multiplier.h"

// Winograd convolution goes a block of tiles at a time, so that the transformed data, which is
// larger than the images, never leaves the caches.
//
// Of a volume, only the rows and columns go to points. The slices under a window are stacked as
// further channels, so that the products add them up.
namespace lockstep::cpu {

// The part of some stacked channels that comes from one slice of the window.
struct SliceRun {
  Index slice = 0;
  Range channels;   // of that slice
  Index place = 0;  // among those stacked channels
};

template <class Visit>
void for_each_slice(Range stacked, Index channels, const Visit& visit) {
  for (Index at = stacked.first; at < stacked.end();) {
    const Index count = std::min(channels - at % channels, stacked.end() - at);
    visit(SliceRun{at / channels, {at % channels, count}, at - stacked.first});
    at += count;
  }
}

// A tensor with tiles laid over it, as the inputs or as the outputs of a rule.
class Tiled {
 public:
  static Tiled outputs(const Pixels& images, const TileRule& rule) {
    return {images, images.shape(), rule, {rule.down.outputs, rule.down.outputs}, {}};
  }

  // Backward, the taps are reversed, and so the padding is what they reach beyond it.
  static Tiled inputs(const Convolution& op, const TileRule& rule) {
    Window window = op.window;
    const bool is_reversed = op.pass == Pass::backward_data;
    for (Slide* slide : {&window.rows, &window.columns, &window.slices}) {
      if (is_reversed)
        slide->pad_before = (slide->extent() - 1 - slide->pad_before) / slide->stride;
    }
    return {is_reversed ? op.y : op.x,
            (is_reversed ? op.x : op.y).shape(),
            rule,
            {rule.down.inputs, rule.down.input_step, window.rows.pad_before},
            window};
  }

  Index tiles() const {
    return images_.shape()[0] * form_.layers * form_.tiles_down * form_.tiles_across;
  }
  Index channels() const { return slices_.size * form_.channels; }  // stacked

  // Of planes for so many stacked channels. A slice's last vector may reach past their end.
  Index pitch_for(Index stacked) const {
    return slices_.size > 1 && form_.channels % kLine != 0 ? stacked + kLine : stacked;
  }

  TiledImages now(Index slice = 0) const {
    TiledImages images = form_;
    images.start = images_.data<float>();
    images.first_slice += slice * slices_.dilation;
    return images;
  }

  void transform(const TileRule& rule, Range tiles, Range stacked, const Planes& planes) const {
    for_each_slice(stacked, form_.channels, [&](const SliceRun& run) {
      transform_inputs({&rule, now(run.slice), tiles, run.channels, planes.from(0, run.place)});
    });
  }

  void need(Range tiles) const {
    if (!images_.has_row_ops()) return;
    const Index first = tiles.first / form_.tiles_across;
    images_.need(reach_.under({first, ceil_div(tiles.end(), form_.tiles_across) - first}));
  }

  // For outputs.
  void note_finished(Range tiles, Index channels) const {
    if (!images_.has_row_ops()) return;
    const Index across = form_.tiles_across, width = form_.width;
    for (Index line = tiles.first / across; line * across < tiles.end(); ++line) {
      const Range pixels = reach_.under({line, 1});
      const Index left = std::max<Index>(tiles.first - line * across, 0) * tile_width_;
      const Index right = std::min((tiles.end() - line * across) * tile_width_, width);
      const Index step = right - left == width ? pixels.count : width;
      for (Index row = pixels.first; row < pixels.end(); row += step)
        images_.note_finished({row + left, step - width + right - left}, channels);
    }
  }

  // About the pixels that these tiles touch and earlier ones do not, or as many a little later.
  Ahead pixels_of(Range block) const {
    const Index across = form_.tiles_across, first = ceil_div(block.first, across);
    if (block.count < across) return share_of_next_line(block);
    return images_.ahead(reach_.newly_under({first, ceil_div(block.end(), across) - first}));
  }

  Ahead pixels_after(Range block) const {
    return pixels_of({block.end(), std::min(block.count, tiles() - block.end())});
  }

 private:
  // Where a line of tiles takes several blocks, one of them alone could not fetch it in time.
  Ahead share_of_next_line(Range block) const {
    const Index across = form_.tiles_across, next = block.first / across + 1;
    const Index lines = std::min<Index>(2, tiles() / across - next), first = block.first % across;
    if (lines <= 0) return {};
    return images_.ahead(reach_.newly_under({next, lines}))
        .parts({first, std::min(block.count, lines * across - first)}, lines * across);
  }

  // `down` is how the tiles slide over the rows.
  Tiled(Pixels images, const Shape& outputs, const TileRule& rule, const Slide& down,
        const Window& window)
      : images_(std::move(images)),
        form_{.height = images_.shape().height(),
              .width = images_.shape().width(),
              .channels = images_.shape().channels(),
              .tiles_down = ceil_div(outputs.height(), rule.down.outputs),
              .tiles_across = ceil_div(outputs.width(), rule.across.outputs),
              .pad_top = window.rows.pad_before,
              .pad_left = window.columns.pad_before,
              .depth = images_.shape().depth(),
              .layers = outputs.depth(),
              .first_slice = -window.slices.pad_before,
              .slice_step = window.slices.stride},
        slices_(window.slices),
        reach_(images_.shape(), down, slices_, form_.tiles_down, form_.layers),
        tile_width_(rule.across.outputs) {}

  Pixels images_;
  TiledImages form_;
  Slide slices_;
  Reach reach_;
  Index tile_width_;
};

// The op's multiplier, if it pays for such products.
inline const Multiplier* multiplier_for_planes(const Convolution& op, double rows, Index columns,
                                               Index depth) {
  constexpr double kMostCost = 0.93;  // the plain kernel is at its best on planes
  const Multiplier* multiplier = op.multiplier;
  const bool suits = multiplier != nullptr && multiplier->suits_planes &&
                     multiplier->cost(rows, columns, depth) < kMostCost;
  return suits ? multiplier : nullptr;
}

inline Index packed_size(const Multiplier* multiplier, Index lines, Index depth) {
  return multiplier != nullptr ? multiplier->packed_size(lines, depth) : 0;
}

// Several sets of planes, end to end in the workspace. Those that will be packed, each into
// `packed_size` floats, have a spare plane in front.
class PlaneSets {
 public:
  PlaneSets(Index points, Index sets, Index rows, Index pitch, WorkspaceLayout& layout,
            Index packed_size = 0)
      : pitch_(pitch),
        plane_pitch_(odd_lines(std::max(rows * pitch, packed_size))),
        spare_(packed_size > 0 ? plane_pitch_ : 0),
        set_pitch_(spare_ + points * plane_pitch_),
        points_(points),
        slot_(layout.add(sets * set_pitch_)) {}

  Planes at(Index set, std::byte* workspace) const {
    return {slot_.in(workspace) + set * set_pitch_ + spare_, pitch_, plane_pitch_};
  }

  // Each plane goes into the place of the one before, which is still in the cache.
  void pack(Index set, std::byte* workspace, Multiplier::Pack* routine, Factor factor) const {
    float* to = factors_at(set, workspace).start;
    for (Index point = 0; point < points_; ++point, to += plane_pitch_) {
      factor.start = to + plane_pitch_;
      routine(factor, to);
    }
  }

  // The planes as they are multiplied: packed, if they have room for that.
  Planes factors_at(Index set, std::byte* workspace) const {
    return {slot_.in(workspace) + set * set_pitch_, pitch_, plane_pitch_};
  }

 private:
  Index pitch_, plane_pitch_, spare_, set_pitch_, points_;
  Slot<float> slot_;
};

// Multiplies each point's matrices, whose sizes and tables `product` gives. The filters are `b`, or
// in their gradient `c`, where the points that share a plane add up.
void multiply_planes(const TileRule& rule, Pass pass, const Multiplier* multiplier, Product product,
                     const Planes& a, const Planes& b, const Planes& c);

// A multiplier needs deeper and taller products than the plain kernel to pay for its packing.
constexpr Index kPackedDepth = 128;

// Tiles of one row or column have few points, so twice as many fit.
inline Index tiles_in_room_of(Index square_tiles, const TileRule& rule) {
  return rule.points() < 16 ? 2 * square_tiles : square_tiles;
}

}  // namespace lockstep::cpu
