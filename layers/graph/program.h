#pragma once

#include <span>
#include <string>
#include <utility>
#include <vector>

#include "kernels/api/device.h"

namespace lockstep {

struct Instruction {
  Op op;
  Lane lane = Lane::compute;
  std::string label;  // the layer or phase that it belongs to
};

struct Constant {
  Tensor tensor;
  std::vector<std::byte> bytes;
};

// A flat list of ops, written down without a device.
class Program {
 public:
  // Later instructions carry this label.
  void set_label(std::string label) { label_ = std::move(label); }
  // Collectives go to the network lane, whatever `lane` says.
  void emit(Op op, Lane lane = Lane::compute);

  // Has memory from the first instruction that touches it to the last.
  Tensor temporary(DType dtype, const Shape& shape);

  template <class Record>
  Tensor constant(const std::vector<Record>& records) {
    const auto bytes = std::as_bytes(std::span(records));
    constants_.push_back(
        {Tensor::records<Record>(std::ssize(records)), {bytes.begin(), bytes.end()}});
    return constants_.back().tensor;
  }

  // For passes, which take the instructions out and put their own back.
  std::vector<Instruction> take_instructions() { return std::exchange(instructions_, {}); }
  void append(Instruction instruction) { instructions_.push_back(std::move(instruction)); }
  // Adds to the set-up, which runs before any kernel is prepared. What `op` writes lasts.
  void emit_once(Op op);
  bool is_temporary(const Tensor& tensor) const;

  const std::vector<Op>& set_up() const { return set_up_; }
  const std::vector<Instruction>& instructions() const { return instructions_; }
  const std::vector<Tensor>& temporaries() const { return temporaries_; }
  const std::vector<Constant>& constants() const { return constants_; }

 private:
  std::string label_;
  std::vector<Op> set_up_;
  std::vector<Instruction> instructions_;
  std::vector<Tensor> temporaries_;
  std::vector<Constant> constants_;
};

}  // namespace lockstep
