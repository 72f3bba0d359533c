#pragma once

#include <array>

#include "tests/kernels/op_table.h"

namespace lockstep::test {

using Cases = std::vector<OpCase>;

constexpr std::array kPrecisions{DType::f32, DType::f16, DType::bf16};

inline void add_in_every_precision(Cases& cases, const std::string& name,
                                   const std::function<Op(TensorMaker&)>& make) {
  for (const DType precision : kPrecisions) {
    cases.push_back({name + " " + std::string(name_of(precision)), make, precision});
  }
}

// Below, at and above every vector width, and wider than a GPU block.
inline std::vector<Shape> activation_shapes() {
  return {{3, 5, 7, 1},  {2, 3, 3, 3}, {2, 5, 3, 8}, {3, 4, 3, 16},
          {2, 3, 2, 27}, {7, 40},      {3, 1029},    {2, 2056}};
}

void add_window_cases(Cases& cases);
void add_pointwise_cases(Cases& cases);
void add_activation_cases(Cases& cases);
void add_resize_cases(Cases& cases);
void add_group_norm_cases(Cases& cases);
void add_layer_norm_cases(Cases& cases);
void add_attention_cases(Cases& cases);
void add_batch_norm_cases(Cases& cases);
void add_merged_cases(Cases& cases);
void add_chain_cases(Cases& cases);
void add_end_cases(Cases& cases);
void add_place_loss_cases(Cases& cases);
void add_split_loss_cases(Cases& cases);
void add_optimizer_cases(Cases& cases);

// Enough rows for several threads and blocks.
void add_large_pointwise_cases(Cases& cases);
void add_large_activation_cases(Cases& cases);
void add_large_batch_norm_cases(Cases& cases);
void add_large_layer_norm_cases(Cases& cases);
void add_large_attention_cases(Cases& cases);
void add_large_window_cases(Cases& cases);
void add_resnet_cases(Cases& cases, DType precision);

}  // namespace lockstep::test
