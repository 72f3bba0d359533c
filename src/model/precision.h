#pragma once

#include <algorithm>
#include <string>

#include "kernels/base/tensor.h"

namespace lockstep {

// Of activations and convolutions. Weights, sums and statistics stay fp32.
enum class Precision { fp32, tf32, bf16, fp16 };

inline constexpr std::pair<const char*, Precision> kPrecisions[] = {{"fp32", Precision::fp32},
                                                                    {"tf32", Precision::tf32},
                                                                    {"bf16", Precision::bf16},
                                                                    {"fp16", Precision::fp16}};

inline std::string name_of(Precision precision) {
  return std::ranges::find(kPrecisions, precision, &std::pair<const char*, Precision>::second)
      ->first;
}

inline DType activations_of(Precision precision) {
  return precision == Precision::bf16   ? DType::bf16
         : precision == Precision::fp16 ? DType::f16
                                        : DType::f32;
}

}  // namespace lockstep
