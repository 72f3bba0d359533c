#pragma once

#include <functional>
#include <string>

namespace lockstep::cpu {

// How a device multiplies the matrices of its convolutions and dense layers, where their shapes
// suit that way; the rest are always plain. Any processor runs any way, if need be by emulation.
enum class Products {
  plain,         // multiply-adds in f32
  paired,        // f32 too, with the adders' help
  bf16_vectors,  // AVX-512 BF16
  bf16_tiles,    // AMX
};

// The fastest on this processor, unless LOCKSTEP_CPU_PRODUCTS names one. Products in bf16 must
// first pass a check, or `warn` hears that they did not.
Products choose_products(bool allow_bf16, const std::function<void(const std::string&)>& warn = {});

// "paired products", or "bf16-tiles products (emulated)".
std::string describe(Products products);

inline bool is_bf16(Products products) { return products >= Products::bf16_vectors; }

struct Multiplier;
const Multiplier* multiplier_for(Products products);  // null for plain ones

}  // namespace lockstep::cpu
