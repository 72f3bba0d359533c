#include "kernels/cpu/products.h"

#include <hwy/targets.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <string_view>

#ifdef __x86_64__
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>
#endif

#include "kernels/base/error.h"
#include "kernels/cpu/multipliers/multiplier.h"

namespace lockstep::cpu {
namespace {

constexpr std::array<std::string_view, 4> kProductNames{"plain", "paired", "bf16-vectors",
                                                        "bf16-tiles"};

struct Abilities {
  bool spare_adders = false, bf16_vectors = false, bf16_tiles = false;
};

Abilities abilities() {
#ifdef __x86_64__
  struct Leaf {
    unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
    Leaf(unsigned leaf, unsigned part) { __get_cpuid_count(leaf, part, &eax, &ebx, &ecx, &edx); }
  };
  constexpr unsigned kZen3 = 0x19, kAvx512Bf16 = 1U << 5, kAmxBf16 = 1U << 22, kAmxTile = 1U << 24;
  static const Abilities found = [] {
    const unsigned version = Leaf(1, 0).eax;
    const unsigned family = (version >> 8 & 0xf) + (version >> 20 & 0xff);
    return Abilities{Leaf(0, 0).ebx == signature_AMD_ebx && family >= kZen3,
                     (Leaf(7, 1).eax & kAvx512Bf16) != 0,
                     (~Leaf(7, 0).edx & (kAmxBf16 | kAmxTile)) == 0};
  }();
  // Highway also knows whether the operating system keeps the wide registers.
  return (hwy::SupportedTargets() & HWY_AVX3) != 0 ? found : Abilities{found.spare_adders};
#else
  return {};
#endif
}

// Linux hands out AMX's registers only on request, from 5.16 on.
bool may_use_tiles() {
#ifdef __x86_64__
  constexpr int kRequestPermission = 0x1023, kTileData = 18;
  static const bool granted = syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
  return granted;
#else
  return false;
#endif
}

bool is_native(Products products) {
  if (products == Products::bf16_tiles)
    return abilities().bf16_tiles && abilities().bf16_vectors && may_use_tiles();
  return products != Products::bf16_vectors || abilities().bf16_vectors;
}

Products wanted_products(bool allow_bf16) {
  if (const char* name = std::getenv("LOCKSTEP_CPU_PRODUCTS"); name != nullptr && *name != 0) {
    const auto* found = std::ranges::find(kProductNames, name);
    if (found == kProductNames.end()) {
      reject("LOCKSTEP_CPU_PRODUCTS is '{}'; give plain, paired, bf16-vectors or bf16-tiles", name);
    }
    const auto named = static_cast<Products>(found - kProductNames.begin());
    if (allow_bf16 || !is_bf16(named)) return named;
  }
  // On processors with AMX, the vector instruction is no faster than f32.
  const Products bf16 = abilities().bf16_tiles ? Products::bf16_tiles : Products::bf16_vectors;
  if (allow_bf16 && is_native(bf16)) return bf16;
  return abilities().spare_adders && paired_multiplier() != nullptr ? Products::paired
                                                                    : Products::plain;
}

}  // namespace

Products choose_products(bool allow_bf16, const std::function<void(const std::string&)>& warn) {
  const Products wanted = wanted_products(allow_bf16);
  if (!is_bf16(wanted) || multiplies_rightly(*multiplier_for(wanted))) return wanted;
  if (warn) warn(describe(wanted) + " failed their check on this processor, so fp32 takes over");
  return wanted_products(false);
}

std::string describe(Products products) {
  return fmt::format("{} products{}", kProductNames[static_cast<int>(products)],
                     is_native(products) ? "" : " (emulated)");
}

const Multiplier* multiplier_for(Products products) {
  if (products == Products::paired) return paired_multiplier();
  if (products == Products::bf16_vectors) return bf16_vector_multiplier(is_native(products));
  if (products == Products::bf16_tiles) return bf16_tile_multiplier(is_native(products));
  return nullptr;
}

}  // namespace lockstep::cpu
