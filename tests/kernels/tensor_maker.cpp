#include "tests/kernels/tensor_maker.h"

#include "kernels/api/ops/pointwise.h"
#include "tests/kernels/expectations.h"

namespace lockstep::test {

TensorMaker::TensorMaker(const std::string& seed, DType precision) : precision_(precision) {
  for (const char letter : seed) stream_ = stream_.at(letter);
}

Tensor TensorMaker::place(DType dtype, const Shape& shape, Index alignment) {
  constexpr Index kGuardBytes = 128;
  const Tensor whole(DType::u8, {shape.elements() * size_of(dtype) + 2 * kGuardBytes + alignment});
  const auto bytes = std::make_shared<std::vector<std::byte>>(whole.bytes(), std::byte{0xff});
  whole.block()->memory = {bytes, bytes->data()};
  return whole.view(kGuardBytes + alignment, dtype, shape);
}

Tensor TensorMaker::normal(const Shape& shape, double mean, double deviation) {
  return normal(precision_, shape, mean, deviation);
}

Tensor TensorMaker::normal(DType dtype, const Shape& shape, double mean, double deviation) {
  const Random random = draw();
  return filled(blank(dtype, shape),
                [&](Index i) { return mean + deviation * random.at(i).normal(); });
}

Tensor TensorMaker::mask(const Shape& activation) {
  const Random random = draw();
  const Shape shape = mask_shape(activation);
  return filled(blank(DType::u8, shape), [&](Index i) {
    const Index bits = std::min<Index>(8, activation.channels() - 8 * (i % shape[1]));
    return static_cast<double>(random.at(i).below(1 << bits));
  });
}

Tensor TensorMaker::blank_vector(const Shape& shape, DType dtype) {
  return place(dtype, shape, size_of(dtype));
}

Tensor TensorMaker::vector(const Shape& shape, double low, double high, DType dtype) {
  const Random random = draw();
  return filled(blank_vector(shape, dtype),
                [&](Index i) { return low + (high - low) * random.at(i).uniform(); });
}

Tensor filled(const Tensor& tensor, const std::function<double(Index)>& value_at) {
  const Index size = size_of(tensor.dtype());
  const Index count = tensor.elements();
  for (Index i = 0; i < count; ++i) {
    encode(tensor.dtype(), value_at(i), tensor.data<std::byte>() + i * size);
  }
  return tensor;
}

Tensor with_values(const Tensor& tensor, const std::vector<double>& values, Index first) {
  filled(tensor.reshaped({tensor.elements()}).slice(first, std::ssize(values)),
         [&](Index i) { return values[i]; });
  return tensor;
}

}  // namespace lockstep::test
