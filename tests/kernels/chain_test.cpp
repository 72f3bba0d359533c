#include "kernels/api/chain.h"

#include <gtest/gtest.h>

#include <cstring>
#include <map>

#include "kernels/api/merging.h"
#include "kernels/cpu/cpu_device.h"
#include "tests/kernels/op_table.h"

namespace lockstep::test {
namespace {

// The bytes of all blocks that the chain touches.
class Snapshot {
 public:
  explicit Snapshot(const Op& op) {
    for (const Operand& operand : operands_of(op)) {
      const Block& block = *operand.tensor.block();
      blocks_[block.memory.get()].assign(reinterpret_cast<char*>(block.memory.get()), block.bytes);
    }
  }

  void restore() const {
    for (const auto& [memory, bytes] : blocks_) std::memcpy(memory, bytes.data(), bytes.size());
  }
  bool operator==(const Snapshot&) const = default;

 private:
  std::map<std::byte*, std::string> blocks_;
};

TEST(Chain, GivesTheBitsOfItsPartsThroughEveryKernel) {
  const mpi::Cluster cluster;
  const std::array devices{cpu::make_device({.threads = 1}, cluster, cpu::Products::paired),
                           cpu::make_device({.threads = 3}, cluster, cpu::Products::paired),
                           cpu::make_device({.threads = 2}, cluster, cpu::Products::plain)};
  std::vector<OpCase> cases = large_op_cases();
  std::ranges::copy(op_cases(), std::back_inserter(cases));
  int chains = 0;
  for (const OpCase& entry : cases) {
    const bool is_product = entry.name.find("conv") != std::string::npos ||
                            entry.name.find("dense") != std::string::npos;
    if (!is_product || entry.precision != DType::f32 || entry.name.starts_with("fused")) continue;
    TensorMaker maker(entry.name, entry.precision);
    const std::optional<Merged> chain = chain_around(entry.make(maker), maker);
    if (!chain) continue;
    ++chains;
    const Snapshot before(*chain);
    for (const auto& device : devices) {
      for (const Op& part : plain_ops_of(*chain, {})) device->run(part);
      const Snapshot in_turn(*chain);
      before.restore();
      device->run(*chain);
      EXPECT_TRUE(Snapshot(*chain) == in_turn)
          << entry.name << ", threads: " << device->facts().threads;
      before.restore();
    }
  }
  EXPECT_GT(chains, 700);
}

class ChainOfConv : public testing::Test {
 protected:
  static Tensor images() { return {DType::f32, {2, 4, 4, 8}}; }

  const Tensor x_ = images(), y_ = images(), other_ = images();
  const Tensor filter_{DType::f32, {8, 3, 3, 8}};
  const Window window_{{3, 1, 1, 1}, {3, 1, 1, 1}};

  // The name of the chain that these make, or "" if one of them is refused.
  static std::string joined(const std::vector<Op>& before, const Op& product,
                            const std::vector<Op>& after) {
    std::optional<Chain> chain = Chain::of(product);
    bool takes = chain.has_value();
    for (const Op& op : after) takes = takes && chain && chain->try_append(op);
    for (std::size_t i = before.size(); i-- > 0;)
      takes = takes && chain && chain->try_prepend(before[i]);
    return takes && chain ? name_of(chain->merged()) : "";
  }
  Op forward() const { return ConvForward{window_, 1, x_, filter_, y_}; }
};

TEST_F(ChainOfConv, TakesOpsThatMakeItsInputOrReadItsOutput) {
  EXPECT_EQ(joined({Affine{.x = other_, .y = x_}}, forward(),
                   {Affine{.x = y_, .residual = other_, .y = y_}}),
            "affine+conv+affine");
}

TEST_F(ChainOfConv, RefusesWhatAWindowCouldReadTooEarlyOrTooLate) {
  EXPECT_EQ(joined({}, forward(), {Affine{.x = y_, .y = x_}}), "");
  EXPECT_EQ(joined({Affine{.x = y_, .y = x_}}, forward(), {}), "");
  EXPECT_EQ(
      joined({Affine{.x = other_, .y = x_}}, forward(), {Affine{.x = y_, .residual = x_, .y = y_}}),
      "");
  const ConvBackwardData adding{window_, 1, y_, filter_, {x_, true}};
  EXPECT_EQ(joined({AffineBackward{.dy = other_, .dx = y_, .dresidual = x_}}, adding, {}), "");
  const ConvBackwardFilter of_one_tensor{window_, 1, x_, x_, filter_};
  EXPECT_EQ(joined({Affine{.x = other_, .y = x_}}, of_one_tensor, {}), "");
}

TEST_F(ChainOfConv, RefusesOpsThatNeedAllRowsOfAnother) {
  const Tensor moments(DType::f32, {3, 8});
  EXPECT_EQ(joined({}, forward(),
                   {Moments{y_, moments}, Affine{.x = y_, .shift = moments.row(1), .y = other_}}),
            "");
}

TEST_F(ChainOfConv, RefusesOtherRowsAndStrangers) {
  EXPECT_EQ(joined({}, forward(), {Affine{.x = y_.reshaped({16, 16}), .y = y_.reshaped({16, 16})}}),
            "");
  EXPECT_EQ(joined({}, forward(), {Affine{.x = other_, .y = other_}}), "");
}

}  // namespace
}  // namespace lockstep::test
