#include <algorithm>

#include "io/formats/safetensors.h"
#include "io/hdf5/writer.h"
#include "io/images/codec.h"
#include "io/text.h"
#include "tests/trainer/harness.h"
#include "tests/trainer/shards.h"

namespace lockstep::testing {
namespace {

class Trained : public ::testing::Test {
 protected:
  ScratchFolder folder;
  std::string data = small_data(folder.path());  // 31 samples to validate: a prime
  TrainingRun run;
  std::string load = " --load " + run.finish(data + " --batch 24 --epochs 2").path().string() + " ";
};

TEST_F(Trained, EvalCountsEverySampleOnceOnAnyRanks) {
  const Json alone = trainer_json("eval" + load + data);
  EXPECT_EQ(alone.number("total"), 31);
  EXPECT_EQ(alone.number("top1"), alone.number("correct") / 31);
  EXPECT_EQ(alone.number("top5"), 1);
  for (const int ranks : {2, 3}) {
    const Json shared = trainer_json("eval --batch 8" + load + data, ranks);
    EXPECT_EQ(shared.number("correct"), alone.number("correct"));
    EXPECT_NEAR(shared.number("loss"), alone.number("loss"), 1e-5);
  }
  EXPECT_EQ(trainer_json("eval --split train" + load + data).number("total"), 96);
  const std::string three = "eval" + load + small_data(folder / "three", {.train = 0, .val = 3});
  EXPECT_NEAR(trainer_json(three + " --batch 7", 7).number("loss"),
              trainer_json(three).number("loss"), 1e-5);
}

TEST_F(Trained, EvalNeedsDataAndTheSameOnAllRanks) {
  EXPECT_TRUE(refused(trainer("eval" + load), {"--data"}));
  const std::string other =
      trainer_command("eval" + load + small_data(folder / "other", {.seed = 1}));
  EXPECT_TRUE(
      refused(Process(trainer_command("eval" + load + data, 1) + " : -np 1 " + other).wait(),
              {"rank 1", "data"}));
}

TEST_F(Trained, OnBytesItReadsFloatsFromZeroToOne) {
  std::vector<float> pixels;
  for (const unsigned char pixel : read_text(folder / "idx/t10k-images-idx3-ubyte").substr(16))
    pixels.push_back(pixel / 255.0F);
  const std::string file = folder / "floats.h5";
  io::h5::Writer writer(file);
  writer.dataset("images", {31, 8, 8, 1}, io::h5::Number::f32, pixels.data());
  writer.dataset("labels", {31}, io::h5::Number::u8,
                 read_text(folder / "idx/t10k-labels-idx1-ubyte").data() + 8);
  writer.close();
  EXPECT_NEAR(trainer_json("eval" + load + "--data " + file).number("loss"),
              run.summary().number("val/loss"), 1e-5);
}

TEST_F(Trained, PredictWritesEveryRowInOrder) {
  const Outcome outcome =
      trainer(fmt::format("predict {} {} --batch 6 --out {} --logits {}", load, data,
                          (folder / "p.csv").string(), (folder / "l.safetensors").string()),
              3);
  ASSERT_EQ(outcome.code, 0) << outcome;
  const std::vector<std::string> lines = io::pieces_of(read_text(folder / "p.csv"), "\n");
  const NamedTensor logits = io::read_safetensors(folder / "l.safetensors").tensors.at(0);
  ASSERT_EQ(lines.size(), 32U);
  ASSERT_EQ(logits.shape, (Shape{31, 4}));
  EXPECT_EQ(lines[0], "index,source,label,predicted,class,probability");
  int correct = 0;
  for (int index = 0; index < 31; ++index) {
    const std::vector<std::string> fields = io::pieces_of(lines[index + 1], ",");
    const auto row = logits.values.begin() + 4 * index;
    EXPECT_EQ(std::stoi(fields.at(0)), index);
    EXPECT_EQ(std::stoi(fields.at(3)), std::max_element(row, row + 4) - row);
    correct += fields.at(2) == fields.at(3) ? 1 : 0;
  }
  EXPECT_EQ(correct, run.summary().number("val/correct"));
}

TEST_F(Trained, PredictDropsLabelsThatDoNotFitWhereEvalRefusesThem) {
  for (const char* name : {"a", "b", "c", "d", "e"}) {
    std::filesystem::create_directories(folder / "five" / name);
    io::Image image(8, 8, 1);
    image.pixels[0] = *name;
    write_text(folder / "five" / name / "0.png", io::encode_png(image));
  }
  const std::string table = folder / "p.csv";
  for (const auto& [other, samples] :
       {std::pair("--data " + (folder / "five").string(), 5U),
        std::pair(small_data(folder / "six", {.classes = 6}), 31U)}) {
    EXPECT_TRUE(refused(trainer("eval" + load + other),
                        {samples == 5 ? "not among the network's" : "out of range"}));
    const Outcome outcome = trainer(fmt::format("predict {} {} --out {}", load, other, table), 2);
    ASSERT_EQ(outcome.code, 0) << outcome;
    EXPECT_THAT(outcome.err, HasSubstr("unlabelled"));
    const std::vector<std::string> lines = io::pieces_of(read_text(table), "\n");
    EXPECT_EQ(lines.size(), 1 + samples);
    EXPECT_THAT(lines.back(), ::testing::MatchesRegex("[0-9]+,[^,]+,,[0-3],[0-3],[.0-9]+"));
  }
  EXPECT_TRUE(refused(trainer("predict --data nowhere --show" + load), {"nowhere"}));
}

TEST_F(Trained, ExportedWeightsScoreTheSameAndForeignOnesNeedAModel) {
  const std::string file = folder / "weights.safetensors";
  ASSERT_EQ(trainer("export" + load + "--out " + file).code, 0);
  const std::string eval = fmt::format("eval {} --load {}", data, file);
  const double loss = trainer_json("eval" + load + data).number("loss");
  EXPECT_EQ(trainer_json(eval).number("loss"), loss);

  io::write_safetensors(file, {io::read_safetensors(file).tensors});
  EXPECT_TRUE(refused(trainer(eval), {"--model"}));
  EXPECT_TRUE(refused(trainer(eval + " --model resnet20 --std 1"), {"does not fit resnet20"}));
  const Json saved = trainer_json("inspect " + run.path().string());
  EXPECT_NE(trainer_json(eval + " --model convnet --std 1").number("loss"), loss);
  EXPECT_EQ(trainer_json(fmt::format("{} --model convnet --mean {} --std {}", eval,
                                     saved.text("options/mean"), saved.text("options/std")))
                .number("loss"),
            loss);
  EXPECT_TRUE(refused(trainer("export" + load + "--out weights.txt"), {".safetensors"}));
}

TEST(Commands, PublishedResNet20ScoresItsKnownResult) {
  if (public_data().empty()) GTEST_SKIP() << "LOCKSTEP_TEST_DATA is not set";
  const Json score =
      trainer_json(fmt::format("eval --model resnet20 --load {0}/resnet20/resnet20.safetensors "
                               "--data {0}/cifar10-sample "
                               "--mean 0.485,0.456,0.406 --std 0.229,0.224,0.225",
                               public_data().string()),
                   3);
  EXPECT_EQ(score.number("correct"), 912);
  EXPECT_NEAR(score.number("loss"), 0.39151, 1e-5);
}

TEST(Commands, InspectDescribesDataNetworksAndPlans) {
  const ScratchFolder folder;
  small_data(folder.path());
  const Json data = trainer_json("inspect " + (folder / "shards").string(), 2);
  EXPECT_EQ(data.number("splits/train"), 96);
  EXPECT_EQ(data.text("classes/3"), "3");

  const Json network =
      trainer_json("inspect --model resnet50 --graphviz " + (folder / "net.dot").string());
  EXPECT_EQ(network.number("parameters"), 25'557'032);
  EXPECT_EQ(network.number("flops"), 2 * 4'089'184'256.0);
  EXPECT_THAT(read_text(folder / "net.dot"),
              AllOf(HasSubstr("digraph"), HasSubstr("layer4.2.conv3")));

  const Json plan = trainer_json("inspect --model resnet50 --plan --batch 8 --roofline 1,1e9");
  EXPECT_NEAR(plan.number("flops"), 3 * 8 * network.number("flops"), 0.01 * plan.number("flops"));
  EXPECT_NEAR(plan.number("roofline_ms"), plan.number("flops") / 1e9, 1e-3);
  EXPECT_GT(plan.number("peak_bytes"), 3 * 4 * network.number("parameters"));
}

TEST(Commands, BenchStepGivesARate) {
  EXPECT_GT(trainer_json("bench step --batch 8 --steps 3", 2).number("images_per_s"), 0);
  EXPECT_TRUE(refused(trainer("bench"), {"step"}));
}

TEST(Commands, EachHasHelpAndTheVersionNamesTheLibraries) {
  for (const std::string command :
       {"train", "pack", "inspect", "eval", "predict", "export", "bench", "doctor"}) {
    const Outcome outcome = trainer(command + " --help");
    EXPECT_EQ(outcome.code, 0);
    EXPECT_THAT(outcome.out, AllOf(HasSubstr(command), HasSubstr("--config FILE")));
  }
  EXPECT_EQ(trainer("--help", 3).out.size(), trainer("--help").out.size());
  EXPECT_THAT(trainer("--version").out, AllOf(HasSubstr("Lockstep"), HasSubstr("MPI"),
                                              HasSubstr("HDF5"), HasSubstr("oneDNN")));
  EXPECT_TRUE(refused(trainer("evl"), {"Did you mean eval?"}));
}

TEST(Commands, ACpuRunLoadsNoNvidiaLibrary) {
  const Outcome outcome =
      Process("LD_DEBUG=files " + TrainingRun().command("--steps 1 --eval-every 0 --device cpu"))
          .wait();
  ASSERT_EQ(outcome.code, 0) << outcome;
  EXPECT_THAT(outcome.err, HasSubstr("libdnnl"));
  for (const char* library :
       {"libcudart", "libcudnn", "libcublas", "libnccl", "liblockstep_cuda"}) {
    EXPECT_EQ(outcome.err.find(library), std::string::npos) << library;
  }
}

TEST(Commands, WithoutAGpuCudaIsAClearErrorAndAutoSaysWhatItTook) {
  const std::string no_gpu = "CUDA_VISIBLE_DEVICES= ";
  EXPECT_TRUE(refused(Process(no_gpu + TrainingRun().command("--device cuda", 2)).wait(),
                      {"--device cpu"}));
  EXPECT_THAT(Process(no_gpu + TrainingRun().command("--device auto --steps 1")).wait().out,
              HasSubstr("device   cpu"));
}

TEST(Docs, TheExamplesOfExtendingAreTheCompiledOnes) {
  const std::string page = read_text(source_folder() / "docs/extending.md");
  const std::string compiled = read_text(source_folder() / "tests/layers/extending_test.cpp") +
                               read_text(source_folder() / "src/app/options/option_table.cpp");
  int examples = 0;
  for (std::size_t at = page.find("```cpp\n"); at != std::string::npos;
       at = page.find("```cpp\n", at), ++examples) {
    at += 7;
    EXPECT_THAT(compiled, HasSubstr(page.substr(at, page.find("```", at) - at)));
  }
  EXPECT_GE(examples, 3);
}

}  // namespace
}  // namespace lockstep::testing
