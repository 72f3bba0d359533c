#include "tests/kernels/expectations.h"

#include <cmath>
#include <cstdint>

#include "kernels/base/half.h"

namespace lockstep::test {

double decode(DType dtype, const void* address) {
  switch (dtype) {
    case DType::f32:
      return *static_cast<const float*>(address);
    case DType::u8:
      return *static_cast<const std::uint8_t*>(address);
    case DType::i32:
      return *static_cast<const std::int32_t*>(address);
    case DType::u64:
      return static_cast<double>(*static_cast<const std::uint64_t*>(address));
    default:
      return widen(dtype, *static_cast<const std::uint16_t*>(address));
  }
}

void encode(DType dtype, double value, void* address) {
  switch (dtype) {
    case DType::f32:
      *static_cast<float*>(address) = static_cast<float>(value);
      break;
    case DType::u8:
      *static_cast<std::uint8_t*>(address) = static_cast<std::uint8_t>(value);
      break;
    case DType::i32:
      *static_cast<std::int32_t*>(address) = static_cast<std::int32_t>(value);
      break;
    case DType::u64:
      *static_cast<std::uint64_t*>(address) = static_cast<std::uint64_t>(value);
      break;
    default:
      *static_cast<std::uint16_t*>(address) = narrow(dtype, static_cast<float>(value));
  }
}

std::vector<double> values_of(const Tensor& tensor) {
  std::vector<double> values(tensor ? tensor.elements() : 0);
  const Index size = size_of(tensor.dtype());
  for (Index i = 0; i < std::ssize(values); ++i) {
    values[i] = decode(tensor.dtype(), tensor.data<std::byte>() + i * size);
  }
  return values;
}

double rounding_of(DType dtype) {
  if (dtype == DType::f32) return 0x1p-24;
  if (dtype == DType::f16) return 0x1p-11;
  return dtype == DType::bf16 ? 0x1p-8 : 0;
}

bool Expectation::accepts(double actual) const {
  if (undefined || actual == value) return true;
  if (std::isnan(value)) return std::isnan(actual);
  return std::isfinite(value) && std::abs(actual - value) <= tolerance;
}

void Expectations::near(const char* label, const Tensor& tensor, Index index, double value,
                        double magnitude) {
  const double subnormal_rounding = tensor.dtype() == DType::f16 ? 0x1p-25 : 0;
  within(label, tensor, index, value,
         rounding_of(tensor.dtype()) * std::abs(value) + subnormal_rounding +
             8 * rounding_of(DType::f32) * std::abs(magnitude));
}

void Expectations::within(const char* label, const Tensor& tensor, Index index, double value,
                          double tolerance) {
  const std::byte* address = tensor.data<std::byte>() + index * size_of(tensor.dtype());
  all_.push_back({label, index, address, tensor.dtype(), value, tolerance});
}

void Expectations::exactly(const char* label, const Tensor& tensor, Index index, double value) {
  within(label, tensor, index, value, 0);
}

void Expectations::undefined(const Tensor& tensor, Index index) {
  exactly("", tensor, index, 0);
  all_.back().undefined = true;
}

}  // namespace lockstep::test
