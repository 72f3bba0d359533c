#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "kernels/api/device.h"
#include "tests/kernels/expectations.h"
#include "tests/kernels/tensor_maker.h"

// One table of seeded cases for every back end:
//
//   for (const OpCase& entry : op_cases()) EXPECT_EQ(Trial(entry).faults_on(device), "");
namespace lockstep::test {

struct OpCase {
  std::string name;  // unique; starts with the op's name, and seeds the data
  std::function<Op(TensorMaker&)> make;
  DType precision = DType::f32;  // of the activations
};

// Every op but Collective, small enough for an emulator.
std::vector<OpCase> op_cases();
// Shapes that fill more than one block of the tiled kernels.
std::vector<OpCase> large_op_cases();
// Convolutions of ResNet-50, at batches just large enough for cuDNN to take the engines of a real
// run.
std::vector<OpCase> resnet_cases(DType precision);
// All ranks must run these, in order.
std::vector<OpCase> collective_cases(const Topology& topology);

// The product with row ops on each side, as in a network with batch norm. Nothing for another op,
// or one with too few rows.
std::optional<Merged> chain_around(const Op& product, TensorMaker& make);

// A case with its data and the reference's answer.
class Trial {
 public:
  explicit Trial(const OpCase& entry, const Topology& topology = {});

  const Op& op() const { return op_; }

  // Empty if the device gives the reference's answer and changes no other byte in or around the
  // operands, nor past the workspace. With `repeat`, a second run at other addresses and with other
  // rubbish in the workspace must give the same bits.
  std::string faults_on(Device& device, bool repeat = true) const;

 private:
  using Image = std::vector<std::byte>;  // all blocks, end to end

  std::string run(Device& device, int round, Image& image) const;
  Index place_of(const void* host_address) const;

  std::string name_;
  Op op_;  // on the host
  std::vector<std::shared_ptr<Block>> blocks_;
  Image before_;
  Expectations expectations_;
};

// Scenarios of several ops. Each returns its faults, like a Trial.

// Micro-batches of 3, 1 and 0 samples, synchronised, against one of 4: forward and backward.
std::string synchronised_batch_norm_faults(Device& device);
// Timestamps on two lanes around a pause of the host, against the host's own clock.
std::string clock_faults(Device& device);
// Collective. Work passes through all three lanes, ordered only by events, several times over.
std::string lane_faults(Device& device, const Topology& topology);

}  // namespace lockstep::test
