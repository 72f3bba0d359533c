// What commands make of a trained run and of the files around it.

#include <cmath>

#include "io/files/file.h"
#include "io/formats/safetensors.h"
#include "io/images/codec.h"
#include "tests/io/fixtures.h"
#include "tests/trainer/harness.h"
#include "tests/trainer/shards.h"

namespace lockstep::testing {
namespace {

struct LoadedRuns : ::testing::Test {
  // Two classes of pictures, of which the second is named like a formula.
  std::string write_pictures() const {
    for (int i = 0; i < 12; ++i) {
      write_file(folder / fmt::format("pictures/{}/{}/{}.png", i < 8 ? "train" : "val",
                                      i % 2 ? "=1+1" : "cat", i),
                 io::encode_png(smooth_image(8, 8, 3, i)));
    }
    return fmt::format("--data {} --batch 4 ", (folder / "pictures").string());
  }
  std::string load() const { return fmt::format(" --load {} ", run.path().string()); }

  ScratchFolder folder;
  TrainingRun run;
};

TEST_F(LoadedRuns, EvaluationReadsLabelsAsTheRunDidAlsoFromAnExport) {
  Values pixels, digits, decoys;
  for (int i = 0; i < 16; ++i) {
    pixels.insert(pixels.end(), 64, i % 2 * 200);
    digits.push_back(1 + i % 2);
    decoys.push_back(1 - i % 2);
  }
  Hdf5File(folder / "a.h5")
      .array("images", {16, 8, 8}, pixels)
      .array("digit", {16}, digits)
      .array("labels", {16}, decoys);
  Hdf5File(folder / "new.h5").array("images", {16, 8, 8}, pixels);
  const std::string data = "--data " + (folder / "a.h5").string();
  const std::string engine = folder / "net.engine";
  run.finish(data + " --labels digit --label-base 1 --batch 16 --epochs 40 --lr 0.01");
  ASSERT_EQ(trainer("export" + load() + "--out " + engine).code, 0);
  EXPECT_EQ(trainer_json("eval" + load() + data).number("correct"), 16);
  EXPECT_EQ(trainer_json(fmt::format("eval --load {} {}", engine, data)).number("correct"), 16);
  EXPECT_EQ(trainer_json("eval --labels labels --label-base 0" + load() + data).number("correct"),
            0);
  EXPECT_EQ(trainer("predict --out p.csv" + load() + "--data " + (folder / "new.h5").string()).code,
            0);
}

TEST_F(LoadedRuns, AListOfLabelsGoesWithItsImagesAndNoPathGoesIntoAnExport) {
  for (int i = 0; i < 4; ++i)
    write_file(folder / fmt::format("set/{}.png", i), io::encode_png(smooth_image(8, 8, 3, i)));
  write_file(folder / "set/labels.csv", "0.png,old\n1.png,old\n2.png,older\n3.png,older");
  write_file(folder / "mended.csv", "0.png,a\n1.png,b\n2.png,a\n3.png,b");
  const std::string root = folder.path(), engine = folder / "a.engine";
  run.finish(fmt::format("--batch 4 --steps 1 --data {0}/set --labels {0}/mended.csv", root));
  ASSERT_EQ(trainer("export" + load() + "--out " + engine).code, 0);
  EXPECT_THAT(read_file(engine), Not(HasSubstr(root)));
  EXPECT_THAT(trainer(fmt::format("eval --load {} --data {}/./set/", engine, root)).err,
              HasSubstr("mended.csv"));
}

TEST_F(LoadedRuns, TheCheckpointThatIsTakenIsNamedAndMayBeTheBest) {
  const std::string data = small_data(folder.path());
  // The rate leaps for the last epoch, and undoes the learning.
  const Outcome trained = run.start(
      data + " --batch 8 --epochs 3 --lr 0.02 --schedule multistep --milestones 2 --gamma 300");
  const Json summary = run.summary();
  ASSERT_LT(summary.number("val/correct"), summary.number("best_val/correct"));
  EXPECT_THAT(trained.out, ::testing::ContainsRegex("best +epoch [12], .*checkpoints/best.h5"));
  EXPECT_THAT(trainer("eval" + load() + data).out,
              AllOf(HasSubstr("step-00000036.h5"), HasSubstr("--best would take")));
  EXPECT_EQ(trainer_json("eval --best" + load() + data, 2).number("correct"),
            summary.number("best_val/correct"));
  EXPECT_TRUE(
      refused(trainer("eval --best --load " + run.checkpoints().back().string() + " " + data),
              {"needs a run folder"}));
  EXPECT_TRUE(refused(TrainingRun().start("--best"), {"--load RUN"}));
}

TEST_F(LoadedRuns, ValidatingOnTheTrainingDataIsSaid) {
  const std::string data = write_pictures() + "--steps 1 --val " + (folder / "pictures").string();
  EXPECT_THAT(run.start(data + "/train").err, HasSubstr("--val is the training data"));
  EXPECT_THAT(TrainingRun().start(data + "/val").err, Not(HasSubstr("--val is the training data")));
}

TEST_F(LoadedRuns, ABrokenValidationImageCostsNoStep) {
  const std::string options = write_pictures() + "--reproducible --micro-batch 2 --epochs 2";
  run.pause(options + " --stop-after-steps 3");
  const fs::path image = folder / "pictures/val/cat/10.png";
  fs::resize_file(image, fs::file_size(image) - 40);
  EXPECT_TRUE(refused(run.start(options, 2), {"10.png", "Step 4 is saved"}));
  fs::remove(image);
  EXPECT_THAT(run.start(options).out, HasSubstr("resuming at step 4"));
  EXPECT_EQ(run.summary().number("best_val/total"), 3);
  EXPECT_EQ(trainer_json("inspect " + (run.path() / "checkpoints/best-1.h5").string())
                .number("val/total"),
            4);
  EXPECT_EQ(run.hash(), TrainingRun().finish(options).hash());
}

TEST_F(LoadedRuns, WeightsThatAreNotFiniteAreRefused) {
  const std::string data = small_data(folder.path());
  const std::string file = folder / "weights.safetensors";
  run.finish(data + " --batch 8 --steps 1");
  ASSERT_EQ(trainer("export" + load() + "--out " + file).code, 0);
  io::Safetensors contents = io::read_safetensors(file);
  std::ranges::find(contents.tensors, "fc2.weight", &NamedTensor::name)->values[5] = NAN;
  io::write_safetensors(file, contents);
  for (const std::string& command : {"eval " + data, "predict --out p.csv " + data,
                                     "train --batch 8 " + data, std::string("export --out n.onnx")})
    EXPECT_TRUE(refused(trainer(fmt::format("{} --load {}", command, file)), {"fc2.weight", "NaN"}))
        << command;

  const Outcome diverged = TrainingRun().start(data + " --model mnist-cnn --batch 2 --lr 1e30");
  EXPECT_THAT(diverged.err, AllOf(HasSubstr("diverged"), Not(HasSubstr("checkpoint"))));
}

TEST_F(LoadedRuns, ColoursAreNotChangedInWhatIsNoPicture) {
  Hdf5File(folder / "a.h5")
      .array("images", {2, 8, 8, 8}, counting(1024))
      .array("labels", {2}, {0, 1});
  EXPECT_TRUE(
      refused(run.start("--batch 2 --augment jitter:0.4 --data " + (folder / "a.h5").string()),
              {"jitter", "8 channels"}));
}

TEST_F(LoadedRuns, NamesStayTextInASpreadsheet) {
  run.finish(write_pictures() + "--steps 1");
  for (const char* name : {"@SUM(A1).png", "caf\xe9.png", "\u00fc.png"})
    write_file(folder / "new" / name, io::encode_png(smooth_image(8, 8)));
  const std::string rows = folder / "rows.csv";
  ASSERT_EQ(trainer(fmt::format("predict --top-k 2 {} --data {} --out {}", load(),
                                (folder / "new").string(), rows))
                .code,
            0);
  EXPECT_TRUE(
      says(read_file(rows), {",'@SUM(A1).png,", ",'=1+1,", ",caf\\xe9.png,", ",\u00fc.png,"}));
}

TEST_F(LoadedRuns, NoOutputReplacesAFileInsideAnInputOrARun) {
  const std::string pictures = write_pictures();
  small_data(folder.path());
  const std::string root = folder.path(), out = run.path();
  run.finish(pictures + "--steps 1 --timeline " + out + "/trace.json");
  for (const std::string& command :
       {fmt::format("inspect {0}/shards --sheet {0}/shards/train-00000.h5", root),
        fmt::format("inspect {0}/shards --sheet {0}/shards/index.json", root),
        fmt::format("inspect {0}/pictures --sheet {0}/pictures/val/cat/8.png", root),
        fmt::format("inspect --model convnet --graphviz {}/checkpoints/best.h5", out),
        fmt::format("train {0} --out {1} --timeline {1}/config.ini", pictures, out),
        fmt::format("train {0} --out new --timeline new/metrics.jsonl", pictures)}) {
    EXPECT_TRUE(refused(trainer(command), {"would replace"})) << command;
  }
  run.finish(pictures + "--steps 2 --timeline " + out + "/trace.json");
}

}  // namespace
}  // namespace lockstep::testing
