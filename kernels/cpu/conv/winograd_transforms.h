#pragma once

#include "kernels/base/range.h"

// Winograd's F(4x4, 3x3), after Lavin and Gray. A tile of 4x4 outputs is
//   A^T [(G filter G^T) * (B^T inputs B)] A,
// where * multiplies 36 points one by one; a direct convolution takes 144 products. The gradient
// of the filter is G^T [(A dy A^T) * (B^T inputs B)] G.
namespace lockstep::cpu {

constexpr Index kTileSize = 4;
constexpr Index kPoints = 36;

// One matrix for each point. Rows have room for whole cache lines.
struct Planes {
  float* start = nullptr;
  Index pitch = 0, plane_pitch = 0;
};

// Images cut into tiles, which are numbered row by row through the batch.
struct TiledImages {
  float* start = nullptr;
  Index height = 0, width = 0, channels = 0;
  Index tiles_down = 0, tiles_across = 0;
  Index pad_top = 0, pad_left = 0;
};

// Each tile is one row of the planes, and each channel one column.
struct TileTransform {
  TiledImages images;
  Range tiles, channels;
  Planes planes;
  bool accumulate = false;  // into the images
};
void transform_inputs(const TileTransform& request);
void transform_output_gradients(const TileTransform& request);
void restore_outputs(const TileTransform& request);

// The value at (row, tap, column) lies at taps[row * row_pitch + tap * tap_pitch + column].
struct FilterTransform {
  float* taps = nullptr;
  Index row_pitch = 0, tap_pitch = 0;
  Index rows = 0, columns = 0;
  Planes planes;
  bool accumulate = false;  // into the taps
};
void transform_filters(const FilterTransform& request);
void restore_filter_gradients(const FilterTransform& request);

}  // namespace lockstep::cpu
