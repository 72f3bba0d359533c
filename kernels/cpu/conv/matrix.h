#pragma once

#include <array>
#include <cmath>
#include <cstddef>

#include "kernels/cpu/conv/ahead.h"

// The vector routines that all convolutions are built from. Each runs on the calling thread.
namespace lockstep::cpu {

constexpr Index kPanelWidth = 64;  // the most columns that stay in registers together

// A promise that the rows of `b` and `c`, and the rows or the depths of `a`, are consecutive cache
// lines. With so few columns, looking up the tables costs nearly as much as the arithmetic.
enum class Lines { no, rows_of_a, depths_of_a };

// What becomes of a sum as it is stored: relu(sum + shift[column] + residual). The residual is laid
// out like the target, and may be the target.
struct Ending {
  const float* shift = nullptr;
  const float* residual = nullptr;
  bool relu = false;
  float ceiling = INFINITY;  // of the ReLU

  explicit operator bool() const { return shift != nullptr || residual != nullptr || relu; }
};

// c[c_rows[m] + n] = sum over d of a[a_rows[m] + a_depths[d]] * b[d * b_pitch + n]
//
// The tables let `a` be a matrix, its transpose, or the windows of an image, all without a copy.
// There are kPanelWidth columns at most, and the rows of `b` must be readable up to the next
// multiple of kLine.
struct Product {
  Index rows = 0, columns = 0, depth = 0;
  const float* a = nullptr;
  const Index* a_rows = nullptr;
  const Index* a_depths = nullptr;
  const float* b = nullptr;
  Index b_pitch = 0;
  float* c = nullptr;
  const Index* c_rows = nullptr;
  bool accumulate = false;
  Ending ending;  // not with repeats or lines, and its residual not with `accumulate`
  // Repeats the product, with the matrices moved on by these steps each time.
  Index repeats = 1, a_step = 0, b_step = 0, c_step = 0;
  Lines lines = Lines::no;
  std::array<Ahead, 2> ahead{};  // fetched bit by bit, behind the arithmetic
};
void multiply(const Product& op);

// `rows` and `columns` are those of the source.
struct Move {
  Index rows = 0, columns = 0;
  const float* from = nullptr;
  Index from_pitch = 0;
  float* to = nullptr;
  Index to_pitch = 0;
  bool accumulate = false;
};
void copy_matrix(const Move& op);
void transpose_matrix(const Move& op);

}  // namespace lockstep::cpu
