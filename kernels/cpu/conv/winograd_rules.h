#pragma once

#include <algorithm>
#include <array>
#include <initializer_list>

// Fast convolution after Winograd, and Lavin and Gray. Along one axis, a tile of outputs is
//   A^T [(G taps) * (B inputs)],
// where * multiplies point by point, and the taps' gradient is G^T [(A dy) * (B inputs)]. Used on
// both axes, 4x4 outputs of a 3x3 filter take 36 products in place of 144.
namespace lockstep::cpu {

struct AxisRule {
  static constexpr int kMost = 9;
  using Matrix = std::array<std::array<double, kMost>, kMost>;  // [point][value]

  int inputs = 0, outputs = 0, taps = 0, points = 0;
  int input_step = 0;  // from one tile to the next
  // The first points are pairs p and -p. A pair's two rows hold the even and the odd half of p's
  // row, so a sum and a difference finish both.
  int pairs = 0;
  // The taps have only this many points. Any later point meets the last of them again.
  int tap_points = points;
  Matrix a{}, g{}, b{};
};

// Toom and Cook's method: evaluate at +-roots, at infinity, and at zero if a point is still wanted.
// The roots given below are exact in binary, and chosen to amplify rounding errors least.
constexpr AxisRule toom_cook(int outputs, int taps, std::initializer_list<double> roots) {
  const int points = outputs + taps - 1;
  AxisRule rule{points, outputs, taps, points, outputs, static_cast<int>(roots.size())};
  std::array<double, AxisRule::kMost> at{};
  for (int i = 0; i < 2 * rule.pairs; ++i) at[i] = (i % 2 == 0 ? 1 : -1) * roots.begin()[i / 2];
  const int infinity = points - 1;
  for (int point = 0; point < points; ++point) {
    // B's row is the polynomial that vanishes at all other finite points.
    auto& polynomial = rule.b[point];
    polynomial[0] = 1;
    double value_here = 1;
    for (int other = 0; other < infinity; ++other) {
      if (other == point) continue;
      for (int k = infinity; k >= 0; --k)
        polynomial[k] = (k > 0 ? polynomial[k - 1] : 0) - at[other] * polynomial[k];
      value_here *= at[point] - at[other];
    }
    double power = 1;
    for (int k = 0; k < points && point != infinity; ++k, power *= at[point]) {
      if (k < outputs) rule.a[point][k] = power;
      if (k < taps) rule.g[point][k] = power / value_here;
    }
  }
  rule.a[infinity][outputs - 1] = rule.g[infinity][taps - 1] = 1;
  for (AxisRule::Matrix* matrix : {&rule.a, &rule.g, &rule.b}) {
    for (int point = 0; point < 2 * rule.pairs; point += 2) {
      for (int k = 0; k < points; ++k) {
        double& even = (*matrix)[point][k];
        double& odd = (*matrix)[point + 1][k];
        odd = (even - odd) / 2;
        even -= odd;
      }
    }
  }
  return rule;
}

// Three taps at a stride of 2 are two filters of stride 1: the outer taps, and the middle one.
// Forward, each has every other input; backward, with a padding of 1, each has every other output.
constexpr AxisRule stride_two(bool backward) {
  const AxisRule outer = toom_cook(4, 2, {0.375, 1.25});
  AxisRule rule{backward ? 5 : 9, backward ? 8 : 4, 3, 9, backward ? 4 : 8,
                outer.pairs,      outer.points + 1};
  for (int point = 0; point < outer.points; ++point) {
    for (int k = 0; k < outer.outputs; ++k)
      rule.a[point][backward ? 2 * k + 1 : k] = outer.a[point][k];
    for (int k = 0; k < outer.taps; ++k) rule.g[point][2 * k] = outer.g[point][k];
    for (int k = 0; k < outer.inputs; ++k) rule.b[point][backward ? k : 2 * k] = outer.b[point][k];
  }
  rule.g[outer.points][1] = 1;
  for (int k = 0; k < 4; ++k) {
    const int point = outer.points + k;
    rule.a[point][backward ? 2 * k : k] = rule.b[point][backward ? k : 2 * k + 1] = 1;
  }
  return rule;
}

inline constexpr AxisRule kOneTap = toom_cook(1, 1, {});
inline constexpr AxisRule kThreeTaps = toom_cook(4, 3, {0.625, 1.5});
inline constexpr AxisRule kSevenTaps = toom_cook(3, 7, {0.25, 0.75, 1.125, 2});
inline constexpr AxisRule kStrideTwo = stride_two(false);
inline constexpr AxisRule kStrideTwoBackward = stride_two(true);

struct TileRule {
  const AxisRule& down;
  const AxisRule& across;

  constexpr int points() const { return down.points * across.points; }
  constexpr int taps() const { return down.taps * across.taps; }
  constexpr int tap_points() const { return down.tap_points * across.tap_points; }
  // Points are numbered column by column.
  constexpr int tap_point_of(int point) const {
    return std::min(point / down.points, across.tap_points - 1) * down.tap_points +
           std::min(point % down.points, down.tap_points - 1);
  }
};

// The transforms are compiled for each of these.
inline constexpr std::array<TileRule, 7> kTileRules{{{kThreeTaps, kThreeTaps},
                                                     {kStrideTwo, kStrideTwo},
                                                     {kStrideTwoBackward, kStrideTwoBackward},
                                                     {kOneTap, kThreeTaps},
                                                     {kThreeTaps, kOneTap},
                                                     {kOneTap, kSevenTaps},
                                                     {kSevenTaps, kOneTap}}};

}  // namespace lockstep::cpu
