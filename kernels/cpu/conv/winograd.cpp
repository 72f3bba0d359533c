// Winograd convolution, a block of tiles at a time, so that the transformed data, which is 2.25
// times the size of the images, never leaves the caches.
#include "kernels/cpu/conv/convolution.h"
#include "kernels/cpu/conv/tiling.h"
#include "kernels/cpu/conv/winograd_transforms.h"
#include "kernels/cpu/team.h"

namespace lockstep::cpu {
namespace {

// Sized for a second-level cache of 0.5 to 2 MiB. Halving or doubling any costs under a tenth.
constexpr Index kMostTilesInOneBlock = 144;
constexpr Index kKeptSlab = 128;
constexpr Index kPassingSlab = 64;
constexpr Index kGradientBlockTiles = 64;

// Filters that the cache cannot hold are read once for each block, and so want larger ones.
Index block_tiles_for(const Convolution& op) {
  return op.filter.elements() / 9 > 128 * 128 ? 48 : 24;
}

// Images with the tiles of the convolution's outputs laid over them.
class Tiled {
 public:
  Tiled(Tensor images, const Shape& outputs, Index pad_top = 0, Index pad_left = 0)
      : images_(std::move(images)),
        form_{nullptr,
              images_.shape()[1],
              images_.shape()[2],
              images_.shape()[3],
              ceil_div(outputs[1], kTileSize),
              ceil_div(outputs[2], kTileSize),
              pad_top,
              pad_left} {}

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
             (down == 0 ? 0 : std::min(down * kTileSize + form_.pad_top, form_.height));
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
  Tensor images_;
  TiledImages form_;
};

// Several sets of planes, end to end in the workspace.
class PlaneSets {
 public:
  PlaneSets(Index sets, Index rows, Index pitch, WorkspaceLayout& layout)
      : pitch_(pitch),
        plane_pitch_(odd_lines(rows * pitch)),
        slot_(layout.add(sets * kPoints * plane_pitch_)) {}

  Planes at(Index set, std::byte* workspace) const {
    return {slot_.in(workspace) + set * kPoints * plane_pitch_, pitch_, plane_pitch_};
  }

 private:
  Index pitch_, plane_pitch_;
  Slot<float> slot_;
};

// Multiplies each point's matrices; `product` gives their sizes and tables.
void multiply_planes(Product product, const Planes& a, const Planes& b, const Planes& c) {
  product.a = a.start;
  product.b = b.start;
  product.b_pitch = b.pitch;
  product.c = c.start;
  product.repeats = kPoints;
  product.a_step = a.plane_pitch;
  product.b_step = b.plane_pitch;
  product.c_step = c.plane_pitch;
  multiply(product);
}

// The forward pass, or the backward pass as a convolution of dy with the filters turned round.
class Correlation {
 public:
  explicit Correlation(const Convolution& op)
      : op_(op),
        source_(op.pass == Pass::forward ? Tiled(op.x, op.y.shape(), op.window.rows.pad_before,
                                                 op.window.columns.pad_before)
                                         : Tiled(op.y, op.x.shape(), 2 - op.window.rows.pad_before,
                                                 2 - op.window.columns.pad_before)),
        target_(op.pass == Pass::forward ? Tiled(op.y, op.y.shape()) : Tiled(op.x, op.x.shape())),
        keeps_filters_(source_.tiles() > kMostTilesInOneBlock),

        panels_(panels_of(target_.channels())),
        slabs_(source_.channels(), keeps_filters_ ? kKeptSlab : kPassingSlab, kLine),
        grid_(source_.tiles(), panels_.count(), 0.1, keeps_filters_ ? 4 : 16),
        block_tiles_(keeps_filters_ ? block_tiles_for(op) : source_.tiles()),
        source_rows_(multiples_of(slabs_.size, block_tiles_)),
        target_rows_(multiples_of(panels_.size, block_tiles_)),
        depths_(multiples_of(1, slabs_.size)),
        filters_(keeps_filters_ ? panels_.count() * slabs_.count() : grid_.members(), slabs_.size,
                 panels_.size, layout_),
        inputs_(grid_.members() * slabs_.count(), block_tiles_, slabs_.size, layout_),
        outputs_(grid_.members(), block_tiles_, panels_.size, layout_),
        transposed_(layout_.add(Team::size() * transposed_size())) {}

  Index workspace_bytes() const { return layout_.bytes(); }

  void run(std::byte* workspace) const {
    if (keeps_filters_) {
      const Index sets = panels_.count() * slabs_.count();
      const int members = members_for(sets, kPoints * slabs_.size * panels_.size);
      Team::run(members, [&](int member) {
        const Range share = even_share(sets, members, member);
        for (Index set = share.first; set < share.end(); ++set) {
          prepare_filters(set, filters_.at(set, workspace), member, workspace);
        }
      });
    }
    Team::run(grid_.members(), [&](int member) {
      const Range share = grid_.rows_of(member, source_.tiles());
      for (Index first = share.first; first < share.end(); first += block_tiles_) {
        run_block({first, std::min(block_tiles_, share.end() - first)}, member, workspace);
      }
    });
  }

 private:
  Index transposed_size() const { return 9 * slabs_.size * panels_.size; }

  void prepare_filters(Index set, const Planes& planes, int member, std::byte* workspace) const {
    const Range columns = panels_[set / slabs_.count()];
    const Range rows = slabs_[set % slabs_.count()];
    const Index channels = op_.filter.shape()[3];
    float* filter = op_.filter.data<float>();
    if (op_.pass == Pass::backward_data) {
      float* last_tap = filter + (rows.first * 9 + 8) * channels + columns.first;
      return transform_filters(
          {last_tap, 9 * channels, -channels, rows.count, columns.count, planes});
    }
    float* transposed = transposed_.in(workspace) + member * transposed_size();
    const Index width = panels_.size;
    for (Index tap = 0; tap < 9; ++tap) {
      transpose_matrix({columns.count, rows.count,
                        filter + (columns.first * 9 + tap) * channels + rows.first, 9 * channels,
                        transposed + tap * width, 9 * width});
    }
    transform_filters({transposed, 9 * width, width, rows.count, columns.count, planes});
  }

  // The filters that `prepare_filters` reads next. In the backward pass a panel's lie scattered, so
  // the first panel fetches those of all.
  Ahead filters_after(Index panel, Index slab) const {
    const bool forward = op_.pass == Pass::forward;
    const Range rows = forward ? panels_[panel + 1] : slabs_[slab + 1];
    if (rows.count <= 0 || (!forward && panel > 0)) return {};
    const Index row_size = 9 * op_.filter.shape()[3];
    const Ahead filters{op_.filter.data<float>() + rows.first * row_size, rows.count * row_size};
    return forward ? filters.part(slab, slabs_.count()) : filters;
  }

  void run_block(Range tiles, int member, std::byte* workspace) const {
    const Index slabs = slabs_.count();
    for (Index slab = 0; slab < slabs; ++slab) {
      transform_inputs(
          {source_.now(), tiles, slabs_[slab], inputs_.at(member * slabs + slab, workspace)});
    }
    const Ahead next_pixels = source_.pixels_after(tiles);
    const Ahead targets = target_.pixels_of(tiles);
    const Planes outputs = outputs_.at(member, workspace);
    const Range panels = grid_.panels_of(member, panels_.count());
    for (Index panel = panels.first; panel < panels.end(); ++panel) {
      for (Index slab = 0; slab < slabs; ++slab) {
        const Index set = panel * slabs + slab;
        const Index step = set - panels.first * slabs;
        const std::array images_ahead{next_pixels.part(step, panels.count * slabs),
                                      targets.part(step, panels.count * slabs)};
        const Planes filters = filters_.at(keeps_filters_ ? set : member, workspace);
        if (!keeps_filters_) prepare_filters(set, filters, member, workspace);
        multiply_planes(
            {.rows = tiles.count,
             .columns = panels_[panel].count,
             .depth = slabs_[slab].count,
             .a_rows = source_rows_.data(),
             .a_depths = depths_.data(),
             .c_rows = target_rows_.data(),
             .accumulate = slab > 0,
             .ahead = keeps_filters_ ? images_ahead
                                     : std::array{filters_after(panel, slab), images_ahead[1]}},
            inputs_.at(member * slabs + slab, workspace), filters, outputs);
      }
      restore_outputs({target_.now(), tiles, panels_[panel], outputs, op_.accumulate});
    }
  }

  Convolution op_;
  Tiled source_, target_;
  // With few tiles, each piece of the filters is transformed just before its only use.
  bool keeps_filters_;

  Pieces panels_, slabs_;  // of the target's channels and of the source's
  Grid grid_;
  Index block_tiles_;
  std::vector<Index> source_rows_, target_rows_, depths_;
  WorkspaceLayout layout_;
  PlaneSets filters_, inputs_, outputs_;
  Slot<float> transposed_;
};

// Each block's sums go straight back to 3x3 taps, so the 36 points of all filters never exist.
class FilterGradient {
 public:
  explicit FilterGradient(const Convolution& op)
      : x_(op.x, op.y.shape(), op.window.rows.pad_before, op.window.columns.pad_before),
        dy_(op.y, op.y.shape()),

        channels_(panels_of(x_.channels())),
        filters_(dy_.channels(), kPanelWidth, kLine),
        grid_(x_.tiles(), filters_.count(), 0.15, 16),
        block_tiles_(std::min<Index>(x_.tiles(), kGradientBlockTiles)),
        filter_rows_(multiples_of(1, filters_.size)),
        tile_depths_(multiples_of(filters_.size, block_tiles_)),
        sum_rows_(multiples_of(channels_.size, filters_.size)),
        inputs_(grid_.members() * channels_.count(), block_tiles_, channels_.size, layout_),
        output_gradients_(grid_.members(), block_tiles_, filters_.size, layout_),
        sums_(grid_.members(), filters_.size, channels_.size, layout_),
        gradients_(op.filter, grid_.row_parts, layout_) {}

  Index workspace_bytes() const { return layout_.bytes(); }

  void run(std::byte* workspace) const {
    Team::run(grid_.members(), [&](int member) {
      const Range share = grid_.rows_of(member, x_.tiles());
      for (Index first = share.first; first < share.end(); first += block_tiles_) {
        run_block({first, std::min(block_tiles_, share.end() - first)}, first > share.first, member,
                  workspace);
      }
    });
    gradients_.add_up(workspace);
  }

 private:
  void run_block(Range tiles, bool accumulate, int member, std::byte* workspace) const {
    const Index panels = channels_.count();
    for (Index panel = 0; panel < panels; ++panel) {
      transform_inputs(
          {x_.now(), tiles, channels_[panel], inputs_.at(member * panels + panel, workspace)});
    }
    const Ahead next_x = x_.pixels_after(tiles);
    const Ahead next_dy = dy_.pixels_after(tiles);
    const Planes output_gradients = output_gradients_.at(member, workspace);
    const Planes sums = sums_.at(member, workspace);
    float* gradient = gradients_.part(grid_.row_part(member), workspace);
    const Index channels = x_.channels();
    const Range groups = grid_.panels_of(member, filters_.count());
    for (Index group = groups.first; group < groups.end(); ++group) {
      const Range filters = filters_[group];
      transform_output_gradients({dy_.now(), tiles, filters, output_gradients});
      for (Index panel = 0; panel < panels; ++panel) {
        const Range columns = channels_[panel];
        const Index step = (group - groups.first) * panels + panel;
        multiply_planes({.rows = filters.count,
                         .columns = columns.count,
                         .depth = tiles.count,
                         .a_rows = filter_rows_.data(),
                         .a_depths = tile_depths_.data(),
                         .c_rows = sum_rows_.data(),
                         .ahead = {next_x.part(step, groups.count * panels),
                                   next_dy.part(step, groups.count * panels)}},
                        output_gradients, inputs_.at(member * panels + panel, workspace), sums);
        restore_filter_gradients({gradient + filters.first * 9 * channels + columns.first,
                                  9 * channels, channels, filters.count, columns.count, sums,
                                  accumulate});
      }
    }
  }

  Tiled x_, dy_;

  Pieces channels_, filters_;
  Grid grid_;
  Index block_tiles_;
  std::vector<Index> filter_rows_, tile_depths_, sum_rows_;
  WorkspaceLayout layout_;
  PlaneSets inputs_, output_gradients_, sums_;
  PartialGradients gradients_;
};

}  // namespace

Task plan_winograd(const Convolution& op) { return task_of(Correlation(op)); }

Task plan_winograd_filter_gradient(const Convolution& op) { return task_of(FilterGradient(op)); }

}  // namespace lockstep::cpu
