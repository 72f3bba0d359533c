#pragma once

#include <cstring>
#include <functional>
#include <string>
#include <vector>

#include "kernels/base/random.h"
#include "kernels/base/tensor.h"

namespace lockstep::test {

// Makes a case's tensors on the host, from a seed. Each lies between guard bytes that read as NaN,
// and is aligned no better than operand.h promises.
class TensorMaker {
 public:
  TensorMaker(const std::string& seed, DType precision);

  DType precision() const { return precision_; }
  Random draw() { return stream_.at(draws_++); }

  // On 16 bytes.
  Tensor blank(const Shape& shape) const { return blank(precision_, shape); }
  static Tensor blank(DType dtype, const Shape& shape) { return place(dtype, shape, 16); }
  Tensor normal(const Shape& shape, double mean = 0, double deviation = 1);
  Tensor normal(DType dtype, const Shape& shape, double mean = 0, double deviation = 1);
  Tensor mask(const Shape& activation);

  // On one element.
  static Tensor blank_vector(const Shape& shape, DType dtype = DType::f32);
  Tensor vector(const Shape& shape, double low = -1, double high = 1, DType dtype = DType::f32);
  template <class Record>
  static Tensor records(const std::vector<Record>& records) {
    Tensor tensor = place(DType::u8, {std::ssize(records), sizeof(Record)}, alignof(Record));
    std::memcpy(tensor.data(), records.data(), tensor.bytes());
    return tensor;
  }

 private:
  static Tensor place(DType dtype, const Shape& shape, Index alignment);

  Random stream_;
  std::uint64_t draws_ = 0;
  DType precision_;
};

Tensor filled(const Tensor& tensor, const std::function<double(Index)>& value_at);
// Overwrites the elements from `first` on.
Tensor with_values(const Tensor& tensor, const std::vector<double>& values, Index first = 0);

}  // namespace lockstep::test
