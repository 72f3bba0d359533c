#include "src/model/weights.h"

#include <gmock/gmock.h>

#include <cmath>

#include "layers/networks/catalog.h"
#include "src/model/initial_weights.h"
#include "src/model/model_card.h"
#include "tests/support/rejection.h"

namespace lockstep::testing {
namespace {

using ::testing::HasSubstr;

const NamedTensor& named(const Weights& weights, const std::string& name) {
  return *std::ranges::find(weights, name, &NamedTensor::name);
}

void expect_deviation(const Weights& weights, const std::string& name, double expected) {
  const std::vector<float>& values = named(weights, name).values;
  double squares = 0;
  for (const float value : values) squares += value * value;
  EXPECT_NEAR(std::sqrt(squares / static_cast<double>(values.size())), expected, 0.02 * expected)
      << name;
}

TEST(Weights, AreDrawnAsPyTorchDrawsThem) {
  const Graph plain = build_network(usual_spec("convnet"));
  const Weights kaiming = initial_weights(plain, Init::kaiming, 0);
  expect_deviation(kaiming, "conv4.weight", std::sqrt(1.0 / (3 * 32 * 9)));
  expect_deviation(kaiming, "bn4.weight", 1);
  expect_deviation(kaiming, "bn4.running_var", 1);
  expect_deviation(kaiming, "bn4.bias", 0);
  const Weights xavier = initial_weights(plain, Init::xavier, 0);
  expect_deviation(xavier, "conv4.weight", std::sqrt(2.0 / (32 * 9 + 64 * 9)));
  expect_deviation(xavier, "fc1.weight", std::sqrt(2.0 / (576 + 128)));
  expect_deviation(xavier, "fc2.bias", 0);
  const Weights torchvision =
      initial_weights(build_network(usual_spec("resnet18-cifar")), Init::kaiming, 0);
  expect_deviation(torchvision, "layer2.0.conv1.weight", std::sqrt(2.0 / (128 * 9)));
}

TEST(Weights, DependOnTheSeedAndTheirNameAlone) {
  const auto draw = [](const char* network, std::uint64_t seed, const char* tensor) {
    return named(initial_weights(build_network(usual_spec(network)), Init::kaiming, seed), tensor)
        .values;
  };
  EXPECT_EQ(draw("resnet20", 1, "layer3.1.conv1.weight"),
            draw("resnet32", 1, "layer3.1.conv1.weight"));
  EXPECT_NE(draw("resnet20", 1, "layer3.1.conv1.weight"),
            draw("resnet20", 2, "layer3.1.conv1.weight"));
  EXPECT_NE(draw("resnet20", 1, "layer3.1.conv1.weight"),
            draw("resnet20", 1, "layer3.1.conv2.weight"));
}

TEST(Weights, LoadUnderWrappersNamesAndInAnyOrder) {
  const Graph graph = build_network(usual_spec("convnet"));
  const Weights weights = initial_weights(graph, Init::kaiming, 0);
  Weights file(weights.rbegin(), weights.rend());
  for (NamedTensor& tensor : file) tensor.name.insert(0, "_orig_mod.module.model.");
  file.push_back({"module.bn1.num_batches_tracked", {}, {5}});
  EXPECT_EQ(hash_of(exact_weights(graph, file, "file")), hash_of(weights));

  file.front().values.front() += 1;
  EXPECT_NE(hash_of(exact_weights(graph, file, "file")), hash_of(weights));
  file.push_back({"conv9.weight", {1}, {0}});
  EXPECT_THAT(rejection([&] { exact_weights(graph, file, "file"); }),
              HasSubstr("conv9.weight (only in the file)"));
}

Weights adopted(const NetworkSpec& into, const Weights& file) {
  const Graph graph = build_network(into);
  Weights weights = initial_weights(graph, Init::kaiming, 1);
  Log log(LogLevel::error, stdout);
  adopt_weights(weights, graph, file, "file", log);
  return weights;
}

Weights drawn(const char* network) {
  return initial_weights(build_network(usual_spec(network)), Init::kaiming, 0);
}

TEST(Weights, OnlyAHeadMayStartAfresh) {
  EXPECT_THAT(rejection([] { adopted(usual_spec("resnet32"), drawn("resnet20")); }),
              HasSubstr("layer1.3.conv1.weight (missing)"));
  EXPECT_THAT(rejection([] { adopted(usual_spec("resnet20"), drawn("resnet32")); }),
              HasSubstr("(only in the file)"));
  NetworkSpec larger = usual_spec("convnet");
  larger.input = {40, 40, 1};
  larger.classes = 3;
  Weights file = drawn("convnet");
  file.push_back({"projection.weight", {1}, {0}});
  EXPECT_EQ(named(adopted(larger, file), "conv4.weight").values,
            named(file, "conv4.weight").values);
}

TEST(Weights, TheFirstLayerIsAdaptedToTheChannels) {
  const Weights file = drawn("resnet20");
  const std::vector<float>& colour = named(file, "conv1.weight").values;  // 16 x 3 x 9
  NetworkSpec network = usual_spec("resnet20");
  network.input[2] = 1;
  EXPECT_FLOAT_EQ(named(adopted(network, file), "conv1.weight").values[9 + 4],
                  colour[27 + 4] + colour[36 + 4] + colour[45 + 4]);
  network.input[2] = 5;
  EXPECT_FLOAT_EQ(named(adopted(network, file), "conv1.weight").values[45 + 36 + 4],
                  0.6F * colour[36 + 4]);
}

TEST(ModelCard, OfALaterVersionIsRefused) {
  std::string text = ModelCard{usual_spec("convnet")}.to_json();
  text.replace(text.find(R"("version":2)"), 11, R"("version":3)");
  EXPECT_THAT(rejection([&] { ModelCard::from_json(text, "file"); }),
              HasSubstr("in version 3, and this release reads up to 2"));
}

TEST(ModelCard, WithAFractionForACountIsRefused) {
  std::string text = ModelCard{usual_spec("convnet")}.to_json();
  text.insert(text.find(',', text.find("\"classes\"")), ".5");
  EXPECT_THAT(rejection([&] { ModelCard::from_json(text, "file"); }),
              ::testing::HasSubstr("10.5, which is no whole number"));
}

}  // namespace
}  // namespace lockstep::testing
