#include "tests/cuda/emulator/numbers.h"

#include <bit>
#include <cstring>

#include "kernels/base/half.h"
#include "tests/cuda/emulator/memory.h"

namespace lockstep::emulator {

std::vector<float> Numbers::read(bool as_tf32) const {
  touch(address, count * size_of(dtype), Access::read);
  std::vector<float> values(count);
  const std::uint32_t kept_bits = as_tf32 ? 0xffffe000 : 0xffffffff;
  for (Index i = 0; i < count; ++i) {
    values[i] =
        dtype == DType::f32
            ? std::bit_cast<float>(static_cast<const std::uint32_t*>(address)[i] & kept_bits)
            : widen(dtype, static_cast<const std::uint16_t*>(address)[i]);
  }
  return values;
}

void Numbers::blend(const std::vector<float>& values, float alpha, float beta) const {
  const std::vector<float> before = beta == 0 ? std::vector<float>(count) : read();
  touch(address, count * size_of(dtype), Access::write);
  void* target = const_cast<void*>(address);
  for (Index i = 0; i < count; ++i) {
    const float value = alpha * values[i] + beta * before[i];
    if (dtype == DType::f32) {
      static_cast<float*>(target)[i] = value;
    } else {
      static_cast<std::uint16_t*>(target)[i] = narrow(dtype, value);
    }
  }
}

}  // namespace lockstep::emulator
