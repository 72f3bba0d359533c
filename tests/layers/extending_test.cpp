#include <gtest/gtest.h>

#include "io/samples/generated.h"
#include "kernels/cpu/cpu_device.h"
#include "layers/graph/layer.h"
#include "layers/graph/layer_kind.h"
#include "layers/graph/pass.h"
#include "layers/passes/fuse_epilogues.h"
#include "src/model/initial_weights.h"
#include "src/train/loop.h"
#include "tests/layers/gradient_check.h"

// The examples of docs/extending.md. A test keeps that page equal to this file.
namespace lockstep::testing {
namespace {

Value tiny(const Net& net, Value x, Index classes) {
  for (int i = 0; i < 2; ++i) {
    const Net block = net / "blocks" / i;  // its tensors are named blocks.0.conv.weight, ...
    x = block.conv("conv", x, {.filters = 16, .window = 3, .stride = 2, .padding = 1});
    x = block.relu(block.batch_norm("bn", x));
  }
  return net.dense("fc", x, {.outputs = classes});
}

// Keeps the first channels of its input.
class FirstChannels : public LocalLayer {
  std::string describe() const override { return "first-channels"; }

  void forward(Pass& pass) const override {
    pass.emit(ShiftChannels{.source = pass.input(), .target = pass.output()});
  }

  void backward(Pass& pass) const override {
    const Tensor dy = pass.output_gradient();
    pass.emit(ShiftChannels{.zero_rest = true, .source = dy, .target = pass.input_gradient()});
  }
};

Value build_first_channels(const LayerRequest& request) {
  const Value& x = request.image();
  return request.net.add_node(
      {.name = "first", .layer = std::make_shared<FirstChannels>(), .inputs = {x}},
      x.shape.with(2, request.integers("count", 1, 1, static_cast<int>(x.channels()))[0]));
}

const LayerKind kFirstChannels{"first-channels", build_first_channels};

TEST(Gradients, FirstChannels) {
  check_gradients([](const Net& net, const Value& x) {
    return net.layer("first-channels", "", {x}, {{"count", {3}}});
  });
}

// Pauses the run once the loss is low enough.
class PauseAtLoss : public Hook {
 public:
  explicit PauseAtLoss(double goal) : goal_(goal) {}
  void on_step(const StepMetrics& metrics) override { reached_ = metrics.loss < goal_; }
  void between_steps(Loop& loop) override {
    if (reached_) loop.pause("a low loss");
  }

 private:
  double goal_;
  bool reached_ = false;
};

TEST(Extending, ANewNetworkLearnsUntilANewHookPausesIt) {
  Graph graph{.name = "tiny", .input = {0, {16, 16, 3}}};
  tiny(Net(graph), graph.input, 10);
  fuse_epilogues(graph);
  const mpi::Cluster cluster;
  const auto device = cpu::make_device({.threads = 1}, cluster);
  Trainer trainer(
      *device, cluster, graph, io::generated_data({.height = 16, .width = 16}).train, nullptr,
      {.step = {.batch = {.batch = 32}},
       .schedule = {.rate = 0.1, .steps_per_epoch = 256, .total_steps = 256},
       .normalization = {1.0 / 64, {2}}},
      [&] { return TrainingState{.weights = initial_weights(graph, Init::kaiming, 0)}; });
  Loop loop(trainer);
  loop.add(std::make_unique<PauseAtLoss>(0.5));
  loop.run();
  EXPECT_EQ(loop.pause_reason(), "a low loss");
  EXPECT_GT(loop.step(), 1);
}

}  // namespace
}  // namespace lockstep::testing
