// The engine's passes, against the plain step.
#include <gtest/gtest.h>

#include <cmath>

#include "kernels/base/image_view.h"
#include "kernels/base/random.h"
#include "kernels/cpu/cpu_device.h"
#include "layers/graph/net.h"
#include "layers/networks/catalog.h"
#include "layers/networks/networks.h"
#include "layers/passes/fuse_epilogues.h"
#include "src/model/initial_weights.h"
#include "src/plan/evaluation_step.h"
#include "src/runtime/arenas.h"
#include "src/runtime/executor.h"

namespace lockstep::testing {
namespace {

constexpr Caches kSmallCaches{2, 64 << 10};

EvaluationStep plan(const ModelTensors& model, Index batch, const std::optional<Caches>& engine) {
  return {model, InputPacket(batch, DType::u8, batch * model.graph->input.shape.elements()),
          engine};
}

template <class Request>
Index count_of(const EvaluationStep& step) {
  return std::ranges::count_if(step.program.instructions(), [](const Instruction& instruction) {
    return std::holds_alternative<Request>(instruction.op);
  });
}

// Away from gamma = 1, beta = 0 and fresh statistics, which hide mistakes.
Weights random_weights(const Graph& graph) {
  Weights weights = initial_weights(graph, Init::xavier, 1);
  std::uint64_t draws = 0;
  for (NamedTensor& tensor : weights) {
    if (tensor.shape.rank() > 1) continue;
    for (float& value : tensor.values) value += Random(5).at(draws++).uniform() - 0.5F;
  }
  return weights;
}

struct Setting {
  Index batch = 11;
  int threads = 1;
  std::optional<Caches> engine;
  ComputeFormat format;
};

std::vector<float> logits_of(const Graph& graph, const Setting& setting) {
  const mpi::Cluster cluster;
  const std::unique_ptr<Device> device = cpu::make_device({.threads = setting.threads}, cluster);
  const ModelTensors model(graph, {}, setting.format);
  const EvaluationStep step = plan(model, setting.batch, setting.engine);
  share_pool(*device, {&step.program});
  upload_model(*device, model, random_weights(graph), {1.0 / 64, {2}, {1}});
  for (const Tensor& tensor : {step.input.whole, step.results, step.logits})
    allocate_zeros(*device, tensor);

  const Shape& image = graph.input.shape;
  for (Index i = 0; i < step.input.pixels.elements(); ++i)
    step.input.pixels.data<std::uint8_t>()[i] = Random(7).at(i).below(256);
  for (Index i = 0; i < setting.batch; ++i) {
    ImageView& view = step.input.views.data<ImageView>()[i] = {.offset = i * image.elements()};
    view.image_height = view.height = static_cast<int>(image[0]);
    view.image_width = view.width = static_cast<int>(image[1]);
  }
  Executor executor(*device, step.program);
  executor.run();
  executor.run();  // the first must have spoilt nothing that lasts
  return download(*device, step.logits);
}

// Layers in any order, each reading the latest value or an earlier one.
Graph random_graph(int seed) {
  std::uint64_t draws = 0;
  const auto below = [&](Index limit) { return Random(seed).at(draws++).below(limit); };
  Graph graph{.name = "random", .input = {0, {29, 27, 3}}};
  const Net root(graph);
  std::vector<Value> values{graph.input};
  for (int i = 0; i < 14; ++i) {
    const Net net = root / i;
    const Value x = values[below(5) == 0 ? below(std::ssize(values)) : values.size() - 1];
    std::vector<Value> alike = values;
    std::erase_if(alike, [&](const Value& other) { return other.shape != x.shape; });
    const Value other = alike[below(std::ssize(alike))];
    const int window = below(2) == 0 ? 1 : 3;
    ConvOptions conv{
        .filters = x.channels(), .window = window, .padding = window / 2, .bias = below(2) == 0};
    const auto layer = [&](Index kind) {
      if (kind < 3) return net.batch_norm("bn", x);
      if (kind == 4 && seed % 2 == 0)
        return net.layer("rectifier", "", {x}, {{"a", {0}}, {"b", {0.5}}});
      if (kind == 4 && seed % 5 == 0) return net.layer("swish", "", {x}, {});
      if (kind < 5) return net.relu(x);
      if (kind < 8) return net.add(x, other);
      if (kind == 8) return net.dropout(x, 0.5F);
      if (kind == 9) return net.max_pool(x, {.window = 3, .stride = 2, .padding = 1});
      if (kind == 10) return net.concatenate({x, other});
      if (kind == 11) conv.groups = static_cast<int>(x.channels());
      if (kind == 12 || kind == 13) conv.filters = 5 + below(20);
      if (kind == 13) conv.stride = 2;
      return net.conv("conv", x, conv);
    };
    values.push_back(layer(below(17)));
  }
  const Value hidden = root.batch_norm("bn", root.dense("hidden", values.back(), {.outputs = 9}));
  root.dense("last", root.relu(hidden), {.outputs = 5});
  if (seed % 4 != 0) fuse_epilogues(graph);
  return graph;
}

double relative_difference(const std::vector<float>& found, const std::vector<float>& exact) {
  double error = 0;
  double size = 0;
  for (std::size_t i = 0; i < exact.size(); ++i) {
    error += std::pow(found.at(i) - exact[i], 2);
    size += std::pow(exact[i], 2);
  }
  return std::sqrt(error / size);
}

TEST(Engine, GivesThePlainLogitsOfRandomGraphs) {
  for (int seed = 0; seed < 60; ++seed) {
    const Graph graph = random_graph(seed);
    const std::vector<float> plain = logits_of(graph, {});
    const ComputeFormat format{.pixel_alignment = seed % 2 == 0 ? 16 : 1};
    const Caches caches = seed % 3 == 0 ? Caches{} : Caches{seed % 3, 64 << 10};
    EXPECT_LT(relative_difference(logits_of(graph, {.engine = caches, .format = format}), plain),
              1e-5)
        << seed;
    if (seed % 6 != 1) continue;
    EXPECT_LT(
        relative_difference(logits_of(graph, {.engine = caches, .format = {DType::f16}}), plain),
        5e-3)
        << seed;
  }
}

TEST(Engine, GivesThePlainLogitsThroughVolumes) {
  Graph graph{.name = "volumes", .input = {0, {63, 18, 3}}};
  const Net net(graph);
  Value x = networks::unet(net, net.reshape(graph.input, {7, 9, 18, 3}), 4, 1);
  x = net.layer("resize", "", {x}, {{"size", {3, 4, 5}}, {"linear", {1}}});
  net.dense("last", net.layer("instance-norm", "norm", {x}, {{"epsilon", {1e-5}}}), {.outputs = 5});
  fuse_epilogues(graph);
  const std::vector<float> found =
      logits_of(graph, {.batch = 5, .threads = 2, .engine = kSmallCaches});
  EXPECT_LT(relative_difference(found, logits_of(graph, {.batch = 5})), 1e-5);
}

TEST(Engine, GivesASampleTheSameBitsInAnyBatchPassAndTeam) {
  const Graph graph = build_network(usual_spec("resnet20"));
  const std::vector<float> whole = logits_of(graph, {.batch = 19, .engine = Caches{}});
  for (const Setting& setting : {Setting{1, 1, kSmallCaches}, Setting{19, 2, kSmallCaches},
                                 Setting{7, 3, Caches{3, 1 << 20}}}) {
    const std::vector<float> part = logits_of(graph, setting);
    EXPECT_EQ(part, std::vector(whole.begin(), whole.begin() + std::ssize(part))) << setting.batch;
  }
}

TEST(Engine, GivesASampleTheSameBitsThroughWideProducts) {
  Graph graph{.name = "wide", .input = {0, {7, 7, 3}}};
  const Net net(graph);
  const Value x = net.relu(net.conv("narrow", graph.input, {.filters = 272}));
  const Value y = net.add(x, net.batch_norm("bn", net.conv("wide", x, {.filters = 272})));
  net.dense("last", net.layer("rectifier", "", {y}, {{"a", {0}}, {"b", {0.5}}}), {.outputs = 130});
  fuse_epilogues(graph);
  EXPECT_EQ(count_of<Activate>(plan(ModelTensors(graph, {}, {}), 4, Caches{})), 0);
  const std::vector<float> whole = logits_of(graph, {.batch = 7, .engine = Caches{}});
  EXPECT_LT(relative_difference(whole, logits_of(graph, {.batch = 7})), 1e-5);
  for (const Setting& setting : {Setting{1, 1, kSmallCaches}, Setting{5, 3, kSmallCaches}}) {
    const std::vector<float> part = logits_of(graph, setting);
    EXPECT_EQ(part, std::vector(whole.begin(), whole.begin() + std::ssize(part))) << setting.batch;
  }
}

TEST(Engine, GivesASampleTheSameBitsThroughTransposedConvolutions) {
  for (const auto& [window, stride] : {std::pair(2, 2), {3, 1}, {3, 2}}) {
    Graph graph{.name = "transposed", .input = {0, {8, 8, 3}}};
    const Net net(graph);
    const Value x = net.relu(net.conv("narrow", graph.input, {.filters = 256}));
    const Value y = net.transposed_conv(
        "up", x, {.filters = 128, .window = window, .stride = stride, .padding = window / 3});
    net.dense("last", y, {.outputs = 5});
    fuse_epilogues(graph);
    const std::vector<float> whole = logits_of(graph, {.batch = 40, .engine = Caches{}});
    for (const Setting& setting : {Setting{1, 1, kSmallCaches}, Setting{5, 3, Caches{}}}) {
      const std::vector<float> part = logits_of(graph, setting);
      EXPECT_EQ(part, std::vector(whole.begin(), whole.begin() + std::ssize(part)))
          << "window " << window << ", stride " << stride << ", batch " << setting.batch;
    }
  }
}

TEST(Engine, LeavesNoBatchNormBiasAddOrReluOfItsOwn) {
  for (const std::string name : {"convnet", "mnist-cnn", "resnet20", "resnet50", "inception-v4"}) {
    const Graph graph = build_network(usual_spec(name));
    const ModelTensors model(graph, {}, {});
    const EvaluationStep plain = plan(model, 4, {});
    const EvaluationStep engine = plan(model, 4, Caches{});
    EXPECT_EQ(count_of<FusedConv>(engine), count_of<ConvForward>(plain)) << name;
    EXPECT_EQ(count_of<FusedDense>(engine), count_of<DenseForward>(plain)) << name;
    EXPECT_EQ(
        count_of<Affine>(engine) + count_of<FrozenCoefficients>(engine) + count_of<Dropout>(engine),
        0)
        << name;
    EXPECT_TRUE(plain.program.set_up().empty());
  }
}

TEST(Engine, KeepsOnlyAPassOfActivationsInMemory) {
  const Graph graph = build_network(usual_spec("resnet20"));
  const ModelTensors model(graph, {}, {});
  const auto pool_bytes = [&](const std::optional<Caches>& engine) {
    return MemoryPlan(plan(model, 1000, engine).program).pool_bytes;
  };
  EXPECT_LT(pool_bytes(Caches{}), pool_bytes({}));
  EXPECT_LT(pool_bytes(Caches{2, 1 << 20}), 4 << 20);
}

}  // namespace
}  // namespace lockstep::testing
