// --freeze, and what Keras had frozen.

#include <set>

#include "io/formats/safetensors.h"
#include "tests/trainer/harness.h"
#include "tests/trainer/shards.h"

namespace lockstep::testing {
namespace {

// The tensors that a run has left as they are in `file`.
std::set<std::string> unchanged(const TrainingRun& run, const std::string& file) {
  const std::vector<NamedTensor> before = io::read_safetensors(file).tensors;
  std::set<std::string> names;
  for (const NamedTensor& tensor : run.weights()) {
    const auto old = std::ranges::find(before, tensor.name, &NamedTensor::name);
    if (old != before.end() && old->values == tensor.values) names.insert(tensor.name);
  }
  return names;
}

TEST(Freezing, KeepsWhatItNamesUnderEveryWayOfUpdating) {
  const ScratchFolder folder;
  const std::string start = source_folder() / "tests/fixtures/convnet.safetensors";
  const std::string options = fmt::format(
      "{} --load {} --model convnet --std 1 --steps 4 --batch 12 --weight-decay 0.1 --eval-every "
      "0 ",
      small_data(folder.path()), start);
  const std::string freeze = "--freeze 'conv1.*, bn1.weight,bn1.bias,bn2.weight' ";
  const std::set<std::string> expected{"conv1.weight",     "bn1.weight",      "bn1.bias",
                                       "bn1.running_mean", "bn1.running_var", "bn2.weight"};
  for (const char* more : {"--optimizer adamw --precision bf16",
                           "--optimizer lars --shard-optimizer --shard-classifier"})
    EXPECT_EQ(unchanged(TrainingRun().finish(options + freeze + more, 2), start), expected) << more;

  const std::string same_bits = options + "--reproducible --micro-batch 2 ";
  const TrainingRun broken;
  broken.pause(same_bits + freeze + "--stop-after-steps 2", 3);
  EXPECT_TRUE(refused(broken.start(same_bits + "--freeze none"), {"--freeze"}));
  EXPECT_EQ(broken.finish(same_bits).hash(), TrainingRun().finish(same_bits + freeze).hash());

  EXPECT_TRUE(refused(TrainingRun().start(options + "--freeze conv1"), {"no tensor", "'conv1.*'"}));
  EXPECT_TRUE(refused(TrainingRun().start(options + "--freeze 'fc2.*'"), {"fc2.weight", "afresh"}));
}

TEST(Freezing, FollowsKeras) {
  for (const auto& [name, count] : {std::pair{"k3_transfer", 6U}, {"k2_transfer", 8U}}) {
    const ScratchFolder folder;
    const std::string model = source_folder() / fmt::format("tests/fixtures/keras/{}.h5", name);
    const std::string start = folder / "start.safetensors";
    ASSERT_EQ(trainer(fmt::format("export --load {} --out {}", model, start)).code, 0);
    const std::string options = fmt::format(
        "--data {} --images images --labels labels --steps 2 --batch 4 --weight-decay 0.1 ", model);
    // A convolution and a batch norm. Keras 2 also keeps the statistics under training=False.
    const std::set<std::string> frozen =
        unchanged(TrainingRun().finish(fmt::format("{}--load {}", options, model)), start);
    EXPECT_EQ(frozen.size(), count) << name;
    EXPECT_EQ(unchanged(TrainingRun().finish(fmt::format("{}--load {}", options, start)), start),
              frozen);
    EXPECT_THAT(
        unchanged(TrainingRun().finish(fmt::format("{}--freeze none --load {}", options, model)),
                  start),
        ::testing::IsEmpty());
  }
}

}  // namespace
}  // namespace lockstep::testing
