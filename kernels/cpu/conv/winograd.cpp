// Winograd convolution, a block of tiles at a time, so that the transformed data, which is larger
// than the images, never leaves the caches.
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
Index block_tiles_for(const Convolution& op, const TileRule& rule) {
  const Index pairs = op.filter.elements() / rule.taps();
  return (pairs > 128 * 128 ? 48 : 24) * (rule.points() < 16 ? 2 : 1);
}

// A tensor with tiles laid over it, as the inputs or as the outputs of a rule.
class Tiled {
 public:
  static Tiled outputs(const Tensor& images, const TileRule& rule) {
    return {images, images.shape(), rule, rule.down.outputs, 0, 0};
  }

  // Backward, the taps are reversed, and so the padding is what they reach beyond it.
  static Tiled inputs(const Convolution& op, const TileRule& rule) {
    const auto& [rows, columns] = op.window;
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
              images_.shape()[1],
              images_.shape()[2],
              images_.shape()[3],
              ceil_div(outputs[1], rule.down.outputs),
              ceil_div(outputs[2], rule.across.outputs),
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
void multiply_planes(Product product, const Planes& a, const Planes& b, const Planes& c) {
  product.a = a.start;
  product.b = b.start;
  product.b_pitch = b.pitch;
  product.c = c.start;

  product.a_step = a.plane_pitch;
  product.b_step = b.plane_pitch;
  product.c_step = c.plane_pitch;
  multiply(product);
}

// The forward pass, or the backward pass as a convolution of dy with the filters turned round.
class Correlation {
 public:
  Correlation(const Convolution& op, const TileRule& rule)
      : op_(op),
        rule_(&rule),
        source_(Tiled::inputs(op, rule)),
        target_(Tiled::outputs(op.pass == Pass::forward ? op.y : op.x, rule)),
        keeps_filters_(source_.tiles() > kMostTilesInOneBlock),
        panels_(panels_of(target_.channels())),
        slabs_(source_.channels(), keeps_filters_ ? kKeptSlab : kPassingSlab, kLine),
        grid_(source_.tiles(), panels_.count(), 0.1, keeps_filters_ ? 4 : 16),
        block_tiles_(keeps_filters_ ? block_tiles_for(op, rule) : source_.tiles()),
        source_rows_(multiples_of(slabs_.size, block_tiles_)),
        target_rows_(multiples_of(panels_.size, block_tiles_)),
        depths_(multiples_of(1, slabs_.size)),
        filters_(rule, keeps_filters_ ? panels_.count() * slabs_.count() : grid_.members(),
                 slabs_.size, panels_.size, layout_),
        inputs_(rule, grid_.members() * slabs_.count(), block_tiles_, slabs_.size, layout_),
        outputs_(rule, grid_.members(), block_tiles_, panels_.size, layout_),
        transposed_(layout_.add(Team::size() * transposed_size())) {}

  Index workspace_bytes() const { return layout_.bytes(); }

  void run(std::byte* workspace) const {
    if (keeps_filters_) {
      const Index sets = panels_.count() * slabs_.count();
      const int members = members_for(sets, rule_->points() * slabs_.size * panels_.size);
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
  Index transposed_size() const { return rule_->taps() * slabs_.size * panels_.size; }

  void prepare_filters(Index set, const Planes& planes, int member, std::byte* workspace) const {
    const Range columns = panels_[set / slabs_.count()];
    const Range rows = slabs_[set % slabs_.count()];
    const Index channels = op_.filter.shape()[3];
    const Index taps = rule_->taps();
    float* filter = op_.filter.data<float>();
    if (op_.pass == Pass::backward_data) {
      float* last_tap = filter + (rows.first * taps + taps - 1) * channels + columns.first;
      return transform_filters(
          {rule_, last_tap, taps * channels, -channels, rows.count, columns.count, planes});
    }
    float* transposed = transposed_.in(workspace) + member * transposed_size();
    const Index width = panels_.size;
    for (Index tap = 0; tap < taps; ++tap) {
      transpose_matrix({columns.count, rows.count,
                        filter + (columns.first * taps + tap) * channels + rows.first,
                        taps * channels, transposed + tap * width, taps * width});
    }
    transform_filters({rule_, transposed, taps * width, width, rows.count, columns.count, planes});
  }

  // The filters that `prepare_filters` reads next. In the backward pass a panel's lie scattered, so
  // the first panel fetches those of all.
  Ahead filters_after(Index panel, Index slab) const {
    const bool forward = op_.pass == Pass::forward;
    const Range rows = forward ? panels_[panel + 1] : slabs_[slab + 1];
    if (rows.count <= 0 || (!forward && panel > 0)) return {};
    const Index row_size = rule_->taps() * op_.filter.shape()[3];
    const Ahead filters{op_.filter.data<float>() + rows.first * row_size, rows.count * row_size};
    return forward ? filters.part(slab, slabs_.count()) : filters;
  }

  void run_block(Range tiles, int member, std::byte* workspace) const {
    const Index slabs = slabs_.count();
    for (Index slab = 0; slab < slabs; ++slab) {
      transform_inputs({rule_, source_.now(), tiles, slabs_[slab],
                        inputs_.at(member * slabs + slab, workspace)});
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
             .repeats = rule_->points(),
             .lines = slabs_.size == kLine && panels_.size == kLine ? Lines::rows_of_a : Lines::no,
             .ahead = keeps_filters_ ? images_ahead
                                     : std::array{filters_after(panel, slab), images_ahead[1]}},
            inputs_.at(member * slabs + slab, workspace), filters, outputs);
      }
      restore_outputs({rule_, target_.now(), tiles, panels_[panel], outputs, op_.accumulate});
    }
  }

  Convolution op_;
  const TileRule* rule_;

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

// Each block's sums go straight back to taps, so the points of all filters never exist.
class FilterGradient {
 public:
  FilterGradient(const Convolution& op, const TileRule& rule)
      : rule_(&rule),
        x_(Tiled::inputs(op, rule)),
        dy_(Tiled::outputs(op.y, rule)),
        channels_(panels_of(x_.channels())),
        filters_(dy_.channels(), kPanelWidth, kLine),
        grid_(x_.tiles(), filters_.count(), 0.15, 16),
        block_tiles_(
            std::min<Index>(x_.tiles(), kGradientBlockTiles * (rule.points() < 16 ? 2 : 1))),
        filter_rows_(multiples_of(1, filters_.size)),
        tile_depths_(multiples_of(filters_.size, block_tiles_)),
        sum_rows_(multiples_of(channels_.size, filters_.size)),
        inputs_(rule, grid_.members() * channels_.count(), block_tiles_, channels_.size, layout_),
        output_gradients_(rule, grid_.members(), block_tiles_, filters_.size, layout_),
        sums_(rule, grid_.members(), filters_.size, channels_.size, layout_),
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
      transform_inputs({rule_, x_.now(), tiles, channels_[panel],
                        inputs_.at(member * panels + panel, workspace)});
    }
    const Ahead next_x = x_.pixels_after(tiles);
    const Ahead next_dy = dy_.pixels_after(tiles);
    const Planes output_gradients = output_gradients_.at(member, workspace);
    const Planes sums = sums_.at(member, workspace);
    float* gradient = gradients_.part(grid_.row_part(member), workspace);
    const Index channels = x_.channels();
    const Index taps = rule_->taps();
    const Range groups = grid_.panels_of(member, filters_.count());
    for (Index group = groups.first; group < groups.end(); ++group) {
      const Range filters = filters_[group];
      transform_output_gradients({rule_, dy_.now(), tiles, filters, output_gradients});
      for (Index panel = 0; panel < panels; ++panel) {
        const Range columns = channels_[panel];
        const Index step = (group - groups.first) * panels + panel;
        multiply_planes(
            {.rows = filters.count,
             .columns = columns.count,
             .depth = tiles.count,
             .a_rows = filter_rows_.data(),
             .a_depths = tile_depths_.data(),
             .c_rows = sum_rows_.data(),
             .repeats = rule_->points(),
             .lines =
                 filters_.size == kLine && channels_.size == kLine ? Lines::depths_of_a : Lines::no,
             .ahead = {next_x.part(step, groups.count * panels),
                       next_dy.part(step, groups.count * panels)}},
            output_gradients, inputs_.at(member * panels + panel, workspace), sums);
        restore_filter_gradients({rule_, gradient + filters.first * taps * channels + columns.first,
                                  taps * channels, channels, filters.count, columns.count, sums,
                                  accumulate});
      }
    }
  }

  const TileRule* rule_;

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

Task plan_winograd(const Convolution& op, const TileRule& rule) {
  if (op.pass == Pass::backward_filter) return task_of(FilterGradient(op, rule));
  return task_of(Correlation(op, rule));
}

}  // namespace lockstep::cpu
