// The fixtures hold PyTorch's exports of a network, one batch, and its weights after one step.

#include <onnx.pb.h>

#include <fstream>

#include "io/formats/onnx_file.h"
#include "io/formats/safetensors.h"
#include "tests/trainer/harness.h"

namespace lockstep::testing {
namespace {

using Tensors = std::vector<NamedTensor>;
using Numbers = std::vector<Index>;

const std::map<std::string, std::string> kOnnxFixtures{
    {"spelt", "--axes hwc"},       {"gated", "--axes hwc --task field"},
    {"signal", "--axes hwc"},      {"scored", "--axes hwc"},
    {"transformer", "--axes hwc"}, {"perceptron", "--axes hwc --task regress"},
    {"binary", "--axes dhwc"}};

std::string onnx_fixture(const std::string& file) {
  return source_folder() / "tests/fixtures/onnx" / file;
}

std::string onnx_data(const std::string& name) {
  return fmt::format(" --data {} {} --batch 4", onnx_fixture(name + ".h5"), kOnnxFixtures.at(name));
}

std::string onnx_run(const std::string& name, const std::string& exporter = "dynamo") {
  return fmt::format("--model {}-{}.onnx --scale 1 --lr 0.05 --momentum 0{}", onnx_fixture(name),
                     exporter, onnx_data(name));
}

std::string written_by(const std::string& arguments, const std::string& file) {
  const Outcome outcome = trainer(arguments + " " + file);
  if (outcome.code != 0) throw std::runtime_error(arguments + "\n" + outcome.err);
  return file;
}

Tensors sorted_floats_in(const std::string& file) {
  Tensors tensors = io::read_safetensors(file).tensors;
  std::ranges::sort(tensors, {}, &NamedTensor::name);
  for (NamedTensor& tensor : tensors) {
    if (tensor.name.ends_with("num_batches_tracked")) tensor.values = {0};
  }
  return tensors;
}

Tensors state_dict_of(const std::string& load) {
  const ScratchFolder folder;
  return sorted_floats_in(written_by("export --load " + load + " --out", folder / "a.safetensors"));
}

Tensors logits_from(const std::string& load) {
  const ScratchFolder folder;
  return sorted_floats_in(written_by(
      fmt::format("predict --load {} --out {} --logits", load, (folder / "out.h5").string()),
      folder / "a.safetensors"));
}

// A file with an input x of 2 x 4 x 4 and an output y, to which a test adds nodes.
struct HandMadeOnnx {
  ScratchFolder folder;
  io::OnnxModel model{.name = "net",
                      .input = {"x", {2, 4, 4}},
                      .output = {"y", {3}},
                      .constants = {{"w", {3, 2, 1, 1}, {1, 2, 3, 4, 5, 6}}}};

  std::string write(const std::function<void(io::proto::onnx::Model&)>& change = {}) const {
    io::proto::onnx::Model record;
    record.ParseFromString(io::onnx_bytes(model));
    if (change) change(record);
    std::filesystem::create_directory(folder / "in");
    const std::string path = folder / "in/net.onnx";
    std::ofstream(path) << record.SerializeAsString();
    return path;
  }
};

TEST(OnnxImport, EveryFixtureMakesPyTorchsStepAndGivesItsStateDict) {
  for (const auto& [name, options] : kOnnxFixtures) {
    const Tensors wanted = sorted_floats_in(onnx_fixture(name + ".safetensors"));
    for (const char* exporter : {"dynamo", "script"}) {
      SCOPED_TRACE(name + " " + exporter);
      const TrainingRun run;
      run.finish(onnx_run(name, exporter) +
                 " --steps 1 --dropout 0 --schedule constant --warmup-epochs 0");
      const Tensors found = state_dict_of(run.path());
      ASSERT_EQ(found.size(), wanted.size());
      for (std::size_t i = 0; i < found.size(); ++i) {
        EXPECT_EQ(found[i].name, wanted[i].name);
        EXPECT_EQ(found[i].shape, wanted[i].shape) << wanted[i].name;
        EXPECT_THAT(found[i].values,
                    ::testing::Pointwise(::testing::FloatNear(1e-6F), wanted[i].values))
            << wanted[i].name;
      }
    }
  }
}

TEST(OnnxImport, WhatIsSpeltOutBecomesOneLayer) {
  for (const std::string exporter : {"dynamo", "script"}) {
    const std::string table = trainer("inspect " + onnx_fixture("spelt-" + exporter + ".onnx")).out;
    for (const char* kind : {" swish ", " gelu ", " gelu-tanh ", " hard-swish ", " mish ",
                             " layer-norm ", " permute "}) {
      EXPECT_THAT(table, HasSubstr(kind));
      EXPECT_EQ(table.find(kind), table.rfind(kind)) << kind;
    }
    EXPECT_THAT(table, AllOf(Not(HasSubstr("multiply")),
                             ::testing::ContainsRegex("group +group-norm +8x6x8 +16 ")));
  }
}

TEST(OnnxImport, AttentionBecomesOneLayerThatReadsJoinedProjectionsInPlace) {
  for (const std::string exporter : {"dynamo", "script"}) {
    const std::string table =
        trainer("inspect " + onnx_fixture("transformer-" + exporter + ".onnx")).out;
    const auto count = [&](const std::string& kind) {
      int found = 0;
      for (std::size_t at = 0; (at = table.find(kind, at + 1)) != std::string::npos;) ++found;
      return found;
    };
    EXPECT_EQ(count(" attention, 2 heads "), 3) << table;
    EXPECT_EQ(count(" concatenate "), 2);  // the class token, and the projections that are apart
    EXPECT_EQ(count(" slice-channels ") + count(" rescale "), 0);
  }
}

TEST(OnnxImport, ScoresThatAreNotAttentionsGetLayersOfTheirOwn) {
  HandMadeOnnx file;
  file.model.constants.push_back({"mask", {4}, {0, 0, -9, -9}});
  const auto inspect = [&](const std::string& scores, Index axis) {
    file.model.nodes = {{"Conv", {"x", "w"}, "conv"},
                        {"MatMul", {"conv", "conv"}, "scores"},
                        {"Add", {"scores", "mask"}, "masked"},
                        {"Softmax", {scores}, "shares", {{"axis", axis}}},
                        {"MatMul", {"shares", "conv"}, "y"}};
    return trainer("inspect " + file.write());
  };
  EXPECT_THAT(inspect("scores", 3).out, HasSubstr("attention, 3 heads"));
  for (const Outcome& other : {inspect("scores", 2), inspect("masked", 3)})
    EXPECT_THAT(other.out, AllOf(HasSubstr("matrix-product"), Not(HasSubstr("attention"))));
}

TEST(OnnxImport, ExportsComeBackWholeOrElseByTheirNodes) {
  for (const auto& [name, options] : kOnnxFixtures) {
    SCOPED_TRACE(name);
    const TrainingRun run;
    const std::string path = run.finish(onnx_run(name) + " --steps 2 --std 2").path();
    const Tensors wanted = logits_from(path + onnx_data(name));
    for (const char* file : {"/a.safetensors", "/a.onnx"}) {
      written_by("export --load " + path + " --out", path + file);
      EXPECT_EQ(logits_from(path + file + onnx_data(name)), wanted) << file;
      EXPECT_EQ(state_dict_of(path + file), state_dict_of(path)) << file;
    }
    // An unknown field: the card no longer counts, and the nodes must say the same.
    std::ofstream(path + "/a.onnx", std::ios::app) << "\x28\x01";
    EXPECT_TRUE(refused(trainer("eval --load " + path + "/a.onnx" + onnx_data(name)), {"--scale"}));
    if (name == "binary") continue;  // its two logits are exported as they are
    EXPECT_LT(relative_distance(logits_from(path + "/a.onnx --scale 1" + onnx_data(name)), wanted),
              1e-5);
  }
}

TEST(OnnxImport, ABuiltInNetworkComesBackAsItself) {
  const TrainingRun run;
  const std::string path = run.finish("--model convnet --steps 1 --batch 4 --eval-every 0").path();
  const std::string file = written_by("export --load " + path + " --out", path + "/a.onnx");
  EXPECT_EQ(trainer_json("inspect --json " + file).text("model"), "convnet");
  EXPECT_EQ(state_dict_of(file), state_dict_of(path));
}

TEST(OnnxImport, GivesOneHashOnOneAndThreeRanks) {
  const std::string options = onnx_run("spelt") + " --steps 3 --reproducible --micro-batch 1";
  EXPECT_EQ(TrainingRun().finish(options, 3).hash(), TrainingRun().finish(options).hash());
}

TEST(OnnxImport, TrainsInBf16) {
  for (const char* name : {"spelt", "gated"}) {
    const std::string options = onnx_run(name) + " --steps 3 --dropout 0 --log-every 1";
    const std::vector<double> exact = TrainingRun().finish(options).column("loss");
    const std::vector<double> rough =
        TrainingRun().finish(options + " --precision bf16").column("loss");
    ASSERT_EQ(rough.size(), 3);
    for (int i = 0; i < 3; ++i) EXPECT_NEAR(rough[i], exact[i], 0.03 * exact[i]) << name;
  }
}

TEST(OnnxImport, OnlyInitDrawsNewWeights) {
  const std::string options = onnx_run("signal") + " --steps 1 --seed ";
  const TrainingRun kept;
  kept.finish(options + "1");
  const auto distance = [&](const std::string& other) {
    return relative_distance(TrainingRun().finish(other).weights(), kept.weights());
  };
  EXPECT_LT(distance(options + "2"), 1e-6);
  EXPECT_LT(distance("--config " + (kept.path() / "config.ini").string()), 1e-6);
  EXPECT_GT(distance(options + "1 --init kaiming"), 0.1);
  EXPECT_TRUE(refused(TrainingRun().start(options + "1 --load " + kept.path().string()),
                      {"cannot go with --load"}));
}

TEST(OnnxImport, APausedRunContinues) {
  const std::string options = onnx_run("binary") + " --steps 4 --reproducible --micro-batch 2";
  EXPECT_EQ(TrainingRun().pause(options + " --stop-after-steps 2").finish(options).hash(),
            TrainingRun().finish(options).hash());
}

TEST(OnnxImport, OtherClassesGetANewHeadButAnotherSizeIsRefused) {
  const TrainingRun run;
  const Tensors tensors =
      state_dict_of(run.finish(onnx_run("signal") + " --steps 1 --classes 5").path());
  EXPECT_EQ(std::ranges::find(tensors, "7.weight", &NamedTensor::name)->shape, (Shape{5, 16}));
  EXPECT_TRUE(
      refused(TrainingRun().start(onnx_run("spelt") + " --size 6x8"), {"made for the size 8x6"}));
  EXPECT_TRUE(refused(trainer("inspect --task regress " + onnx_fixture("spelt-script.onnx")),
                      {"ends in a softmax"}));
}

TEST(OnnxImport, OneRefusalNamesEveryUnsupportedNode) {
  HandMadeOnnx file;
  file.model.nodes = {{"Conv", {"x", "w"}, "conv"},
                      {"Sin", {"conv"}, "wave"},
                      {"Erf", {"wave"}, "inner"},
                      {"Floor", {"inner"}, "root"},
                      {"Sin", {"root"}, "again"},
                      {"MaxPool",
                       {"again"},
                       "wide",
                       {{"kernel_shape", Numbers{2, 2}}, {"dilations", Numbers{2, 2}}}},
                      {"Cos", {"conv"}, "unread"},
                      {"Softmax", {"wide"}, "y"}};
  const Outcome outcome = trainer("inspect " + file.write());
  EXPECT_TRUE(refused(outcome, {"Sin at 'wave', 'again'", "Erf at 'inner':", "Floor at 'root'",
                                "MaxPool at 'wide': a dilated pool"}));
  EXPECT_THAT(outcome.err, Not(HasSubstr("Cos")));
}

TEST(OnnxImport, AnInstanceNormThatEvaluatesByRunningStatisticsIsRefused) {
  HandMadeOnnx file;
  file.model.constants.push_back({"scale", {3}, {1, 2, 3}});
  file.model.nodes = {{"Conv", {"x", "w"}, "conv"},
                      {"InstanceNormalization", {"conv", "scale", "scale"}, "y"}};
  const auto inspect = [&](const std::string& statistics) {
    return trainer("inspect " + file.write([&](io::proto::onnx::Model& record) {
      auto& property = *record.mutable_graph()->mutable_node(1)->add_metadata_props();
      property.set_key("pkg.torch.onnx.fx_node");
      property.set_value(
          "%instance_norm : [num_users=1] = call_function[target=torch.ops.aten."
          "instance_norm.default](args = (%conv2d, %p_n_weight, %p_n_bias, " +
          statistics + ", True, 0.1, 1e-05, True), kwargs = {})");
    }));
  };
  EXPECT_TRUE(refused(inspect("%b_n_running_mean, %b_n_running_var"), {"track_running_stats"}));
  EXPECT_EQ(inspect("None, None").code, 0);
}

TEST(OnnxImport, ProbabilitiesThatAreClampedAreNoLogits) {
  HandMadeOnnx file;
  file.model.constants.push_back({"least", {1}, {0.25}});
  for (const char* function : {"Sigmoid", "Softmax"}) {
    file.model.nodes = {{"Conv", {"x", "w"}, "conv"},
                        {function, {"conv"}, "shares", {{"axis", Index{1}}}},
                        {"Clip", {"shares", "least"}, "y"}};
    if (function[1] == 'i') file.model.nodes[1].attributes.clear();
    EXPECT_TRUE(refused(trainer("inspect --task segment " + file.write()), {"for logits"}));
    EXPECT_EQ(trainer("inspect --task field " + file.write()).code, 0);
  }
}

TEST(OnnxImport, TrainedTensorsThatMayNotBeParametersAreNamed) {
  HandMadeOnnx file;
  const auto notes_on = [&](const std::string& name) {
    file.model.constants[0].name = name;
    file.model.nodes = {{"Conv", {"x", name}, "y"}};
    const auto from_pytorch = [](auto& record) { record.set_producer_name("pytorch"); };
    return trainer("inspect " + file.write(from_pytorch)).err;
  };
  EXPECT_EQ(notes_on("conv.weight"), "");
  EXPECT_THAT(notes_on("sobel"), HasSubstr("--freeze would keep them: sobel"));
  EXPECT_THAT(notes_on("val_3"), HasSubstr("load_state_dict will not"));
}

TEST(OnnxImport, NodesMayNotMixSamplesOrAskForMuchMemory) {
  HandMadeOnnx file;
  file.model.integer_lists = {{"rows", {-1, 4}}, {"huge", {40'000, 40'000}}};
  file.model.nodes = {{"Conv", {"x", "w"}, "conv"}, {"Reshape", {"conv", "rows"}, "y"}};
  EXPECT_TRUE(refused(trainer("inspect " + file.write()), {"Reshape at 'y'", "mixes the samples"}));
  file.model.nodes = {{"ConstantOfShape", {"huge"}, "zeros"}, {"Add", {"x", "zeros"}, "y"}};
  EXPECT_TRUE(refused(trainer("inspect " + file.write()), {"far more values"}));
  const auto lengthen = [](auto& record) {
    record.mutable_graph()->mutable_initializer(0)->set_dims(0, 1 << 29);
  };
  EXPECT_TRUE(refused(trainer("inspect " + file.write(lengthen)), {"'w' do not fill"}));
}

TEST(OnnxImport, ExternalWeightsComeOnlyFromItsFolder) {
  HandMadeOnnx file;
  file.model.nodes = {{"Conv", {"x", "w"}, "y"}};
  const auto from = [&](const std::string& location) {
    return trainer("inspect " + file.write([&](auto& record) {
      auto& tensor = *record.mutable_graph()->mutable_initializer(0);
      tensor.clear_raw_data();
      tensor.set_data_location(1);
      tensor.add_external_data()->set_key("location");
      tensor.mutable_external_data(0)->set_value(location);
    }));
  };
  EXPECT_TRUE(refused(from("absent"), {"'absent'", "not there"}));
  for (const char* name : {"outside", "in/inside"})
    std::ofstream(file.folder / name) << std::string(24, '\0');
  std::ofstream(file.folder / "in/short") << "1234";
  std::filesystem::create_symlink("../outside", file.folder / "in/link");
  EXPECT_EQ(from("inside").code, 0);
  EXPECT_TRUE(refused(from("short"), {"does not hold the 24 bytes"}));
  for (const std::string& location :
       std::vector<std::string>{"../outside", "link", file.folder / "outside"})
    EXPECT_TRUE(refused(from(location), {"outside its folder"})) << location;
}

TEST(OnnxImport, RandomMasksBecomeDropoutOfTheirOwnShape) {
  HandMadeOnnx file;
  file.model.constants.push_back({"keep", {}, {0.75F}});
  file.model.constants.push_back({"half", {}, {0.5F}});
  const auto inspect = [&](const Numbers& mask, const std::string& divisor) {
    file.model.integer_lists = {{"shape", mask}};
    file.model.nodes = {{"Conv", {"x", "w"}, "conv"},
                        {"ConstantOfShape", {"shape"}, "empty"},
                        {"RandomUniformLike", {"empty"}, "noise"},
                        {"Less", {"noise", "keep"}, "kept"},
                        {"Cast", {"kept"}, "ones", {{"to", Index{1}}}},
                        {"Div", {"ones", divisor}, "mask"},
                        {"Mul", {"conv", "mask"}, "y"}};
    return trainer("inspect " + file.write());
  };
  using ::testing::ContainsRegex;
  EXPECT_THAT(inspect({1, 3, 4, 4}, "keep").out, ContainsRegex("dropout 0.25 +4x4x3 "));
  EXPECT_THAT(inspect({1, 3, 1, 1}, "keep").out, ContainsRegex("dropout 0.25 +1x1x3 "));
  EXPECT_THAT(inspect({1, 1, 1, 1}, "keep").out, ContainsRegex("dropout 0.25 +1x1x1 "));
  EXPECT_TRUE(refused(inspect({1, 3, 4, 4}, "half"), {"Div at 'mask'", "random numbers"}));
}

TEST(OnnxImport, TrainingSaysThatBatchNormWasFolded) {
  HandMadeOnnx file;
  file.model.constants = {{"onnx::Conv_7", {2, 2, 1, 1}, {1, 2, 3, 4}},
                          {"onnx::Conv_8", {2}, {1, 2}}};
  file.model.nodes = {{"Conv", {"x", "onnx::Conv_7", "onnx::Conv_8"}, "conv"},
                      {"GlobalAveragePool", {"conv"}, "y"}};
  const Outcome outcome =
      TrainingRun().start("--scale 1/255 --steps 1 --eval-every 0 --load " + file.write());
  EXPECT_EQ(outcome.code, 0);
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("folded batch norm"), HasSubstr("optimize=False")));
}

TEST(OnnxImport, AnOpenSizeFollowsTheUserWhereLayersDependOnIt) {
  HandMadeOnnx file;
  const auto open = [](auto& record) {
    auto& shape = *record.mutable_graph()
                       ->mutable_input(0)
                       ->mutable_type()
                       ->mutable_tensor_type()
                       ->mutable_shape();
    for (const int axis : {2, 3}) shape.mutable_dim(axis)->clear_dim_value();
  };
  file.model.nodes = {{"Conv", {"x", "w"}, "y"}};
  EXPECT_THAT(trainer("inspect " + file.write(open)).out, HasSubstr("224x224x3"));
  file.model.nodes = {{"Conv", {"x", "w"}, "conv"},
                      {"ReduceSum", {"conv"}, "y", {{"axes", Numbers{2, 3}}}}};
  EXPECT_TRUE(refused(trainer("inspect " + file.write(open)), {"give --size"}));
  EXPECT_THAT(trainer("inspect --size 5x7 " + file.write(open)).out, HasSubstr("5x7x3"));
}

}  // namespace
}  // namespace lockstep::testing
