#pragma once

#include "kernels/base/range.h"
#include "kernels/cpu/conv/matrix.h"
#include "kernels/cpu/conv/winograd_rules.h"

// Moves tiles and filters to and from their points. Each `rule` is one of kTileRules.
namespace lockstep::cpu {

// One matrix for each point, or for filters each of the taps' points. Rows have room for whole
// cache lines.
struct Planes {
  float* start = nullptr;
  Index pitch = 0, plane_pitch = 0;

  Planes from(Index row, Index column) const {
    return {start + row * pitch + column, pitch, plane_pitch};
  }
};

// Images, or the slices of volumes, cut into tiles, which are numbered row by row through the
// batch.
struct TiledImages {
  float* start = nullptr;
  Index height = 0, width = 0, channels = 0;
  Index tiles_down = 0, tiles_across = 0;
  Index pad_top = 0, pad_left = 0;
  // Layer i of a sample's tiles lies on its slice first_slice + i * slice_step, or else on zeros.
  Index depth = 1, layers = 1;
  Index first_slice = 0, slice_step = 1;
};

// Each tile is one row of the planes, and each channel one column.
struct TileTransform {
  const TileRule* rule = nullptr;
  TiledImages images;
  Range tiles, channels;
  Planes planes;
  bool accumulate = false;  // into the images
  Ending ending;            // or this, for restore_outputs; it starts at channel 0
};
void transform_inputs(const TileTransform& op);
void transform_output_gradients(const TileTransform& op);
void restore_outputs(const TileTransform& op);

// The value at (row, tap, column) lies at taps[row * row_pitch + tap * tap_pitch + column].
struct FilterTransform {
  const TileRule* rule = nullptr;
  float* taps = nullptr;
  Index row_pitch = 0, tap_pitch = 0;
  Index rows = 0, columns = 0;
  Planes planes;
  bool accumulate = false;  // into the taps
};
void transform_filters(const FilterTransform& op);
void restore_filter_gradients(const FilterTransform& op);

}  // namespace lockstep::cpu
