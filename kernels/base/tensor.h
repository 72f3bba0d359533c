#pragma once

#include <cstddef>
#include <memory>
#include <string_view>

#include "kernels/base/shape.h"

namespace lockstep {

// Tables of plain structs are `u8` tensors of [records, sizeof(record)].
enum class DType { f32, f16, bf16, u8, i32, u64 };

Index size_of(DType dtype);
std::string_view name_of(DType dtype);

// A run of memory. Its address may be given after the tensors in it were made, which lets a whole
// step be written down before any memory is planned.
struct Block {
  Index bytes = 0;
  std::shared_ptr<std::byte> memory;
};

// A dense view into a block. A default one stands for an operand that is left out.
class Tensor {
 public:
  Tensor() = default;
  // The whole of a new block, which has no memory yet.
  Tensor(DType dtype, const Shape& shape);

  template <class Record>
  static Tensor records(Index count) {
    return {DType::u8, {count, sizeof(Record)}};
  }

  explicit operator bool() const { return block_ != nullptr; }
  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  Index elements() const { return shape_.elements(); }
  Index bytes() const { return elements() * size_of(dtype_); }
  const std::shared_ptr<Block>& block() const { return block_; }
  Index offset() const { return offset_; }  // in bytes, from the start of the block

  // Null for a tensor that is left out.
  template <class T = void>
  T* data() const {
    return block_ ? reinterpret_cast<T*>(block_->memory.get() + offset_) : nullptr;
  }

  Tensor slice(Index first, Index count) const;  // along the first axis
  Tensor row(Index index) const;                 // drops the first axis
  Tensor reshaped(const Shape& shape) const;
  Tensor view(Index byte_offset, DType dtype, const Shape& shape) const;

 private:
  std::shared_ptr<Block> block_;
  Index offset_ = 0;
  DType dtype_ = DType::f32;
  Shape shape_;
};

}  // namespace lockstep
