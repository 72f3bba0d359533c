#include <gmock/gmock.h>
#include <hwy/targets.h>
#include <sched.h>

#include <bit>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <numeric>
#include <set>

#include "kernels/base/error.h"
#include "kernels/base/half.h"
#include "kernels/cpu/cpu_device.h"
#include "kernels/cpu/multipliers/multiplier.h"
#include "kernels/cpu/network_lane.h"
#include "tests/kernels/op_table.h"

namespace lockstep::test {
namespace {

// Each turns off one more of the vector instruction sets, down to none.
constexpr std::array<std::int64_t, 3> kDisabledTargets{0, HWY_AVX3, HWY_AVX3 | HWY_AVX2 | HWY_NEON};

void check_on_every_target(const std::vector<OpCase>& cases,
                           const std::vector<cpu::Products>& ways = {cpu::Products::plain}) {
  const mpi::Cluster cluster;
  std::vector<std::unique_ptr<Device>> devices;
  for (const cpu::Products way : ways) {
    for (const int threads : {1, 2, 3})
      devices.push_back(cpu::make_device({.threads = threads}, cluster, way));
  }
  for (const OpCase& entry : cases) {
    const Trial trial(entry);
    for (const std::int64_t disabled : kDisabledTargets) {
      hwy::DisableTargets(disabled);
      for (const auto& device : devices) {
        const int threads = device->facts().threads;
        // The plain loops are slow, and how threads share work does not depend on the target.
        if (disabled == kDisabledTargets.back() && threads != 3) continue;
        const bool repeat = disabled == 0 || threads == 2;
        EXPECT_EQ(trial.faults_on(*device, repeat), "")
            << cpu::library_versions() << ", threads: " << threads << ", "
            << cpu::describe(ways[(&device - devices.data()) / 3]);
      }
    }
  }
  hwy::DisableTargets(0);
}

bool is_wide(const OpCase& entry) { return entry.name.starts_with("wide "); }

std::vector<OpCase> wide_cases(DType precision) {
  std::vector<OpCase> cases = large_op_cases();
  std::erase_if(
      cases, [&](const OpCase& entry) { return !is_wide(entry) || entry.precision != precision; });
  return cases;
}

// A dense layer in f32 that is wide enough for any multiplier. Its factors are open to changes.
class WideProduct : public testing::Test {
 protected:
  static constexpr Index kRows = 298, kDepth = 300, kColumns = 253;

  WideProduct() {
    for (Index i = 0; i < std::ssize(x_); ++i) x_[i] = std::max(std::sin(1.0 * i * i), 0.0);
    for (Index i = 0; i < std::ssize(weights_); ++i) weights_[i] = std::cos(1.0 * i * i);
  }
  ~WideProduct() override { hwy::DisableTargets(0); }

  std::vector<float> product(cpu::Products way) const {
    const auto device = cpu::make_device({.threads = 1}, cluster_, way);
    const DenseForward op{Tensor(DType::f32, {kRows, kDepth}),
                          Tensor(DType::f32, {kColumns, kDepth}),
                          Tensor(DType::f32, {kRows, kColumns})};
    for (const Operand& operand : operands_of(op)) device->give_memory(operand.tensor);
    device->write(op.x, x_.data());
    device->write(op.weights, weights_.data());
    device->run(op);
    std::vector<float> y(op.y.elements());
    device->read(y.data(), op.y);
    return y;
  }

  // In doubles.
  double exact(Index at) const {
    const float* row = &x_[at / kColumns * kDepth];
    return std::inner_product(row, row + kDepth, &weights_[at % kColumns * kDepth], 0.0,
                              std::plus(), std::multiplies<double>());
  }

  mpi::Cluster cluster_;
  std::vector<float> x_ = std::vector<float>(kRows * kDepth);
  std::vector<float> weights_ = std::vector<float>(kColumns * kDepth);
};

// With the widest vectors, and with AVX2's.
class PairedProduct : public WideProduct, public testing::WithParamInterface<std::int64_t> {
 protected:
  void SetUp() override {
    hwy::DisableTargets(GetParam());
    if (cpu::multiplier_for(cpu::Products::paired) == nullptr) GTEST_SKIP() << "it needs AVX2";
  }
};
INSTANTIATE_TEST_SUITE_P(Targets, PairedProduct, testing::Values(0, HWY_AVX3));

TEST_P(PairedProduct, KeepsTheDigitsOfEachRowAndColumn) {
  const auto row_size = [](Index row) { return row == 9 ? 0 : std::pow(10.0, row % 51 - 25); };
  const auto column_size = [](Index column) { return std::pow(7.0, column % 19 - 9); };
  for (Index i = 0; i < std::ssize(x_); ++i) x_[i] *= row_size(i / kDepth);
  for (Index i = 0; i < std::ssize(weights_); ++i) weights_[i] *= column_size(i / kDepth);
  const std::vector<float> y = product(cpu::Products::paired);
  EXPECT_NE(y, product(cpu::Products::plain));
  for (Index i = 0; i < std::ssize(y); ++i)  // the sums are about 6 times the sizes
    ASSERT_NEAR(y[i], exact(i), 5e-5 * row_size(i / kColumns) * column_size(i % kColumns)) << i;
}

TEST_P(PairedProduct, KeepsTheDigitsWhereWeightsMakeUpForTheInputsUnits) {
  const auto unit = [](Index at) { return std::pow(10.0, at % kDepth % 7); };
  for (Index i = 0; i < std::ssize(x_); ++i) x_[i] *= unit(i);
  for (Index i = 0; i < std::ssize(weights_); ++i) weights_[i] /= unit(i);
  const std::vector<float> y = product(cpu::Products::paired);
  for (Index i = 0; i < std::ssize(y); ++i) ASSERT_NEAR(y[i], exact(i), 5e-5) << i;
}

TEST_P(PairedProduct, KeepsTheDigitsOfEightOutputsThatIgnoreAHugeInput) {
  const auto ignores = [](Index column) { return column / 8 == 1 || column / 8 == 6; };
  for (Index row = 0; row < kRows; ++row) x_[row * kDepth] *= 1e6F;
  for (Index column = 0; column < kColumns; ++column)
    weights_[column * kDepth] *= ignores(column) ? 1e-6F : 1;
  const std::vector<float> y = product(cpu::Products::paired);
  for (Index i = 0; i < std::ssize(y); ++i) {
    if (!ignores(i % kColumns)) continue;
    ASSERT_NEAR(y[i], exact(i), 5e-5) << i;
  }
}

TEST_F(WideProduct, Bf16RoundsItsFactorsToNearestEven) {
  x_[0] = 1 + 0x1p-8F;
  x_[1] = 1 + 0x3p-8F;
  const auto by_vectors = product(cpu::Products::bf16_vectors);
  const auto by_tiles = product(cpu::Products::bf16_tiles);
  for (auto* factor : {&x_, &weights_}) {
    for (float& value : *factor) value = widen(DType::bf16, narrow(DType::bf16, value));
  }
  for (Index i = 0; i < kRows * kColumns; ++i) {
    ASSERT_NEAR(by_vectors[i], exact(i), 5e-5) << i;
    ASSERT_NEAR(by_tiles[i], exact(i), 5e-5) << i;
  }
}

TEST_F(WideProduct, WhatIsNotFiniteSpoilsItsOwnRowAndNoOther) {
  x_[5 * kDepth + 17] = std::bit_cast<float>(0x7fffffff);
  x_[6 * kDepth + 280] = INFINITY;
  for (const auto way :
       {cpu::Products::paired, cpu::Products::bf16_vectors, cpu::Products::bf16_tiles}) {
    const std::vector<float> y = product(way);
    for (Index i = 0; i < std::ssize(y); ++i)
      ASSERT_EQ(std::isfinite(y[i]), i / kColumns != 5 && i / kColumns != 6) << cpu::describe(way);
  }
}

TEST(OpTable, HasACaseForEveryOpAndNoNameTwice) {
  std::set<std::size_t> kinds;
  std::set<std::string> names;
  for (const OpCase& entry : op_cases()) {
    TensorMaker maker(entry.name, entry.precision);
    kinds.insert(entry.make(maker).index());
    EXPECT_TRUE(names.insert(entry.name).second) << entry.name;
  }
  kinds.insert(Trial(collective_cases({}).front()).op().index());
  EXPECT_EQ(kinds.size(), std::variant_size_v<Op>);
}

// Passes everything on to a real device, but spoils each op first.
class FaultyDevice : public Device {
 public:
  explicit FaultyDevice(std::function<void(Add&)> spoil) : spoil_(std::move(spoil)) {}

  DeviceFacts facts() const override { return real_->facts(); }
  std::shared_ptr<std::byte> allocate(Index bytes, Memory where) override {
    return real_->allocate(bytes, where);
  }
  void copy(Lane lane, void* target, const void* source, Index bytes) override {
    real_->copy(lane, target, source, bytes);
  }
  std::unique_ptr<Event> make_event() override { return real_->make_event(); }
  std::unique_ptr<Kernel> prepare(const Op& op) override {
    Add add = std::get<Add>(op);
    spoil_(add);
    return real_->prepare(add);
  }

 private:
  std::function<void(Add&)> spoil_;
  mpi::Cluster cluster_;
  std::unique_ptr<Device> real_ = cpu::make_device({}, cluster_);
};

TEST(OpTable, NoticesWrongValuesAndStrayWrites) {
  const Trial trial({"add", [](TensorMaker& make) -> Op {
                       return Add{make.normal({9}), make.normal({9}), make.blank({9})};
                     }});
  FaultyDevice doubles([](Add& op) { op.b = op.a; });
  EXPECT_NE(trial.faults_on(doubles).find("9 of 9 values are wrong"), std::string::npos);
  FaultyDevice overwrites_input([](Add& op) { op.sum = Tensor(op.a); });
  EXPECT_NE(trial.faults_on(overwrites_input).find("not its to write"), std::string::npos);
}

TEST(Cpu, ChoosesItsTargetAtRunTime) {
  hwy::DisableTargets(kDisabledTargets.back());
  EXPECT_THAT(cpu::library_versions(),
              testing::ContainsRegex("oneDNN.*Highway.*(Scalar|SCALAR|Emu128|EMU128)"));
  hwy::DisableTargets(0);
}

TEST(Cpu, TakesNamedProductsButBf16OnlyWhereItIsAllowed) {
  const auto chosen = [](const char* name, bool allow_bf16) {
    setenv("LOCKSTEP_CPU_PRODUCTS", name, 1);
    return cpu::choose_products(allow_bf16);
  };
  EXPECT_EQ(chosen("plain", true), cpu::Products::plain);
  EXPECT_EQ(chosen("bf16-tiles", true), cpu::Products::bf16_tiles);
  EXPECT_FALSE(cpu::is_bf16(chosen("bf16-tiles", false)));
  EXPECT_THROW(chosen("fast", false), Error);
  EXPECT_THAT(cpu::describe(chosen("", true)), testing::Not(testing::HasSubstr("emulated")));
}

TEST(Cpu, TheCheckOfBf16ProductsCatchesAPlantedFault) {
  for (const auto way : {cpu::Products::bf16_vectors, cpu::Products::bf16_tiles})
    EXPECT_TRUE(cpu::multiplies_rightly(*cpu::multiplier_for(way))) << cpu::describe(way);
  cpu::Multiplier faulty = *cpu::multiplier_for(cpu::Products::bf16_tiles);
  faulty.pack_right = faulty.pack_left;
  EXPECT_FALSE(cpu::multiplies_rightly(faulty));
}

TEST(Cpu, MatchesTheReferences) { check_on_every_target(op_cases()); }

TEST(Cpu, MatchesTheReferencesOnLargeShapes) {
  std::vector<OpCase> cases = large_op_cases();
  std::erase_if(cases, is_wide);
  check_on_every_target(cases);
}

TEST(Cpu, PairedProductsMatchTheReferences) {
  check_on_every_target(wide_cases(DType::f32), {cpu::Products::paired});
}

// Shapes that suit both are too large for the references, which the plain products are held to.
TEST(Cpu, PairedProductsMatchPlainOnesInWinogradsMethodAtAStrideOfTwo) {
  hwy::DisableTargets(HWY_AVX3);
  const mpi::Cluster cluster;
  const auto plain = cpu::make_device({.threads = 1}, cluster, cpu::Products::plain);
  const auto paired = cpu::make_device({.threads = 2}, cluster, cpu::Products::paired);
  TensorMaker make("stride two", DType::f32);
  const Window window{{3, 2, 1, 1}, {3, 2, 1, 1}};
  const Tensor x = make.normal({10, 31, 32, 128}), filter = make.normal({256, 3, 3, 128}),
               dy = make.normal({10, 16, 16, 256});
  for (const Op& op : {Op(ConvForward{window, 1, x, filter, make.blank(dy.shape())}),
                       Op(ConvBackwardData{window, 1, dy, filter, make.blank(x.shape())}),
                       Op(ConvBackwardFilter{window, 1, x, dy, make.blank(filter.shape())})}) {
    const Tensor result = operands_of(op).back().tensor;
    const std::span values(result.data<float>(), result.elements());
    plain->run(op);
    const std::vector expected(values.begin(), values.end());
    paired->run(op);
    double squares = 0, worst = 0;
    for (std::size_t i = 0; i < values.size(); ++i) {
      squares += double{expected[i]} * expected[i];
      worst = std::max<double>(std::abs(values[i] - expected[i]), worst);
    }
    EXPECT_LT(worst, 5e-5 * std::sqrt(squares / values.size())) << name_of(op);
    EXPECT_EQ(worst > 0, cpu::multiplier_for(cpu::Products::paired) != nullptr) << name_of(op);
  }
  hwy::DisableTargets(0);
}

// These factors have only bf16's digits, so the bounds are those of any other product.
TEST(Cpu, Bf16ProductsMatchTheReferences) {
  check_on_every_target(wide_cases(DType::bf16),
                        {cpu::Products::bf16_vectors, cpu::Products::bf16_tiles});
}

// Targets of 6 MiB are stored past the caches, and each sample here has half of that.
TEST(Cpu, FillsALargeTensorAsItFillsItsSamples) {
  const mpi::Cluster cluster;
  const auto device = cpu::make_device({.threads = 3}, cluster);
  const Tensor x(DType::f32, {2, 1, 12300, 64}), whole(x.dtype(), x.shape()),
      parts(x.dtype(), x.shape());
  for (const Tensor& tensor : {x, whole, parts}) device->give_memory(tensor);
  std::iota(x.data<float>(), x.data<float>() + x.elements(), -5e5F);
  const std::function<Op(const Tensor&, const Tensor&)> ops[] = {
      [](const Tensor& in, const Tensor& out) {
        return Affine{.relu = true, .x = in, .residual = in, .y = out};
      },
      [](const Tensor& in, const Tensor& out) { return AffineBackward{.dy = in, .dx = out}; },
      [](const Tensor& in, const Tensor& out) {
        return ShiftChannels{16, true, in, out};
      },
      [](const Tensor& in, const Tensor& out) {
        return ShiftChannels{-5, true, in, out};
      },
      [](const Tensor& in, const Tensor& out) {
        return Activate{{Activation::Kind::linear, 3, 1}, in, out};
      },
      [](const Tensor& in, const Tensor& out) {
        return Multiply{in, in, out};
      }};
  for (const auto& op : ops) {
    device->run(op(x, whole));
    for (const Index sample : {0, 1}) device->run(op(x.slice(sample, 1), parts.slice(sample, 1)));
    EXPECT_EQ(std::memcmp(whole.data(), parts.data(), x.bytes()), 0) << name_of(op(x, whole));
  }
}

TEST(Cpu, SynchronisedBatchNormEqualsOneBatch) {
  const mpi::Cluster cluster;
  EXPECT_EQ(synchronised_batch_norm_faults(*cpu::make_device({}, cluster)), "");
}

TEST(Cpu, TimestampsFollowTheClock) {
  const mpi::Cluster cluster;
  EXPECT_EQ(clock_faults(*cpu::make_device({}, cluster)), "");
}

TEST(Cpu, LeavesTheCallersSubnormalsAlone) {
  const mpi::Cluster cluster;
  EXPECT_EQ(Trial(op_cases().front()).faults_on(*cpu::make_device({}, cluster)), "");
  const volatile float smallest_normal = 0x1p-126F;
  EXPECT_GT(smallest_normal / 2, 0);
}

TEST(NetworkLane, ReportsAFailureAndDropsLaterWork) {
  cpu::NetworkLane lane;
  bool ran = false;
  lane.submit(std::make_shared<cpu::Task>(cpu::Task{.run = [](std::byte*) { fail("lost"); }}),
              nullptr);
  lane.submit(std::make_shared<cpu::Task>(cpu::Task{.run = [&](std::byte*) { ran = true; }}),
              nullptr);
  EXPECT_THROW(lane.wait_for(2), Error);
  EXPECT_FALSE(ran);
}

TEST(CpuRanks, ExchangeInEveryScope) {
  for (const int ranks_per_node : {0, 2, 3}) {
    const mpi::Cluster cluster(ranks_per_node);
    const auto device = cpu::make_device({}, cluster);
    for (const OpCase& entry : collective_cases(cluster.topology())) {
      EXPECT_EQ(Trial(entry, cluster.topology()).faults_on(*device), "");
    }
  }
}

TEST(CpuRanks, OrderLanesByEvents) {
  const mpi::Cluster cluster;
  EXPECT_EQ(lane_faults(*cpu::make_device({}, cluster), cluster.topology()), "");
}

TEST(CpuRanks, ShareTheirCores) {
  const mpi::Cluster cluster;
  cpu_set_t cores;
  ASSERT_EQ(sched_getaffinity(0, sizeof(cores), &cores), 0);
  EXPECT_EQ(cpu::make_device({}, cluster)->facts().threads,
            std::max(1, CPU_COUNT(&cores) / cluster.machine().size()));
}

}  // namespace
}  // namespace lockstep::test
