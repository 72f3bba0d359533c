#include <gmock/gmock.h>
#include <hwy/targets.h>
#include <sched.h>

#include <set>

#include "kernels/base/error.h"
#include "kernels/cpu/cpu_device.h"
#include "kernels/cpu/network_lane.h"
#include "tests/kernels/op_table.h"

namespace lockstep::test {
namespace {

// Each turns off one more of the vector instruction sets, down to none.
constexpr std::array<std::int64_t, 3> kDisabledTargets{0, HWY_AVX3, HWY_AVX3 | HWY_AVX2 | HWY_NEON};

void check_on_every_target(const std::vector<OpCase>& cases) {
  const mpi::Cluster cluster;
  std::vector<std::unique_ptr<Device>> devices;
  for (const int threads : {1, 2, 3})
    devices.push_back(cpu::make_device({.threads = threads}, cluster));
  for (const OpCase& entry : cases) {
    const Trial trial(entry);
    for (const std::int64_t disabled : kDisabledTargets) {
      hwy::DisableTargets(disabled);
      for (const auto& device : devices) {
        // The plain loops are slow, and how threads share work does not depend on the target.
        if (disabled == kDisabledTargets.back() && device != devices.back()) continue;
        const bool repeat = disabled == 0 || device == devices[1];
        EXPECT_EQ(trial.faults_on(*device, repeat), "")
            << cpu::library_versions() << ", threads: " << device->facts().threads;
      }
    }
  }
  hwy::DisableTargets(0);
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

TEST(Cpu, MatchesTheReferences) { check_on_every_target(op_cases()); }

TEST(Cpu, MatchesTheReferencesOnLargeShapes) { check_on_every_target(large_op_cases()); }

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
