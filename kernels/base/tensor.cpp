#include "kernels/base/tensor.h"

#include <array>

#include "kernels/base/error.h"

namespace lockstep {
namespace {

struct DTypeFacts {
  std::string_view name;
  Index size;
};

constexpr std::array<DTypeFacts, 6> kDTypes{
    {{"f32", 4}, {"f16", 2}, {"bf16", 2}, {"u8", 1}, {"i32", 4}, {"u64", 8}}};

}  // namespace

Index size_of(DType dtype) { return kDTypes[static_cast<int>(dtype)].size; }

std::string_view name_of(DType dtype) { return kDTypes[static_cast<int>(dtype)].name; }

Tensor::Tensor(DType dtype, const Shape& shape)
    : block_(std::make_shared<Block>()), dtype_(dtype), shape_(shape) {
  block_->bytes = bytes();
}

Tensor Tensor::slice(Index first, Index count) const {
  const Index row_bytes = shape_.with(0, 1).elements() * size_of(dtype_);
  return view(first * row_bytes, dtype_, shape_.with(0, count));
}

Tensor Tensor::row(Index index) const {
  return slice(index, 1).reshaped(Shape(std::span(shape_.begin() + 1, shape_.end())));
}

Tensor Tensor::reshaped(const Shape& shape) const {
  if (shape.elements() != elements()) {
    fail("cannot see a tensor of {} as {}", shape_.to_string(), shape.to_string());
  }
  return view(0, dtype_, shape);
}

Tensor Tensor::view(Index byte_offset, DType dtype, const Shape& shape) const {
  Tensor part = *this;
  part.offset_ += byte_offset;
  part.dtype_ = dtype;
  part.shape_ = shape;
  if (!block_ || byte_offset < 0 || byte_offset + part.bytes() > bytes()) {
    fail("a view of {} at byte {} leaves its tensor of {}", shape.to_string(), byte_offset,
         shape_.to_string());
  }
  return part;
}

}  // namespace lockstep
