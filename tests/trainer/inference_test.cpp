// Engine files, `eval --verify` and `predict`.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "io/files/hash.h"
#include "io/formats/safetensors.h"
#include "io/images/codec.h"
#include "io/text.h"
#include "tests/trainer/harness.h"

namespace lockstep::testing {
namespace {

using ::testing::ContainsRegex;
using ::testing::FloatNear;
using ::testing::Pointwise;
using ::testing::StartsWith;

class Inference : public ::testing::Test {
 protected:
  std::string file(const std::string& name) const { return folder / name; }

  std::string exported(const std::string& name, const std::string& options) const {
    const Outcome outcome = trainer(fmt::format("export {} --out {}", options, file(name)));
    EXPECT_EQ(outcome.code, 0) << outcome;
    return file(name);
  }

  struct Predictions {
    std::vector<std::string> lines;
    std::vector<float> logits;
    bool operator==(const Predictions&) const = default;
  };
  Predictions predict(const std::string& options, int ranks = 0) const {
    const Outcome outcome = trainer(fmt::format("predict {} --out {} --logits {}", options,
                                                file("p.csv"), file("l.safetensors")),
                                    ranks);
    if (outcome.code != 0) throw std::runtime_error(outcome.err);
    return {io::pieces_of(read_text(file("p.csv")), "\n"),
            io::read_safetensors(file("l.safetensors")).tensors.at(0).values};
  }

  ScratchFolder folder;
  std::string fixtures = source_folder() / "tests/fixtures";
  std::string first_engine = fixtures + "/engines/version-1.engine";
  std::string data = " --data " + fixtures + "/convnet-13 ";  // 13 samples of 10 classes
  std::string source = " --model convnet --size 8 --mean 0.4 --std 0.02 --load " + fixtures +
                       "/convnet.safetensors ";
};

TEST_F(Inference, AnEngineGivesTheBitsOfItsSourceInEachPrecision) {
  std::map<std::string, std::size_t> sizes;
  for (const std::string precision : {"fp32", "fp16", "bf16"}) {
    const std::string options = source + "--precision " + precision;
    const std::string engine = exported(precision + ".engine", options);
    EXPECT_EQ(predict("--load " + engine + data), predict(options + data)) << precision;
    EXPECT_EQ(trainer_json("inspect " + engine).text("precision"), precision);
    EXPECT_EQ(read_text(exported("again.engine", "--load " + engine)), read_text(engine));
    sizes[precision] = read_text(engine).size();
  }
  EXPECT_LT(sizes["fp16"], sizes["fp32"] * 0.55);
  EXPECT_THAT(trainer("eval --precision fp32 --load " + file("bf16.engine") + data).err,
              HasSubstr("rounded to bf16"));
  EXPECT_TRUE(refused(trainer("export --precision fp16 --out x.safetensors" + source),
                      {"--precision", ".engine"}));
}

TEST_F(Inference, OpensAnEngineOfTheFirstVersion) {
  const Json card = trainer_json("inspect " + first_engine);
  EXPECT_EQ(card.text("class_names/2"), "two");
  EXPECT_EQ(card.number("mean/0"), 0.4);
  const std::vector<float> expected =
      io::read_safetensors(fixtures + "/engines/logits.safetensors").tensors.at(0).values;
  const std::string options = "--load " + first_engine + data;
  EXPECT_THAT(predict(options + "--precision fp32").logits, Pointwise(FloatNear(1e-4), expected));
  EXPECT_THAT(predict(options, 2).logits, Pointwise(FloatNear(2e-2), expected));
}

TEST_F(Inference, RefusesEnginesThatAreDamagedNewerOrForeign) {
  const std::string whole = read_text(first_engine);
  const auto refuses = [&](const std::string& bytes, const std::string& words) {
    write_text(file("bad.engine"), bytes);
    return refused(trainer("eval --load " + file("bad.engine") + data), {"bad.engine", words});
  };
  for (const std::size_t at :
       {std::size_t{16}, std::size_t{50}, std::size_t{90}, whole.size() - 1}) {
    std::string changed = whole;
    changed[at] ^= 2;
    EXPECT_TRUE(refuses(changed, "checksum")) << at;
  }
  EXPECT_TRUE(refuses(whole.substr(0, 9), "cut short"));
  EXPECT_TRUE(refuses(whole.substr(0, 999), "it has 999 bytes"));
  EXPECT_TRUE(refuses(whole + "\n", "damaged"));
  EXPECT_TRUE(refuses("", "empty"));
  EXPECT_TRUE(refuses("ftrt and so on", "not a Lockstep engine"));

  std::string newer = whole;
  newer[16] = 3;
  newer.replace(32, 8, 8, '\0');
  const std::uint64_t checksum = io::hash_of(newer.substr(64), io::hash_of(newer.substr(0, 64)));
  newer.replace(32, 8, reinterpret_cast<const char*>(&checksum), 8);
  EXPECT_TRUE(refuses(newer, "newer Lockstep"));
  EXPECT_TRUE(refused(trainer("inspect " + file("bad.engine"), 2), {"format 3"}));
  EXPECT_TRUE(refused(trainer("eval --data " + first_engine + source), {"engine", "--load"}));
}

TEST_F(Inference, VerifyReportsTheDifferenceAndFailsPastTheTolerance) {
  const std::string options = source + data + "--batch 6 --precision ";
  const Json close = trainer_json("eval --verify " + options + "fp32");
  EXPECT_EQ(close.number("changed_predictions"), 0);
  EXPECT_LT(close.number("relative_difference"), 1e-5);
  EXPECT_GT(std::min(close.number("engine_seconds"), close.number("plain_seconds")), 0);
  EXPECT_EQ(trainer_json("eval --verify " + options + "tf32").number("plain/loss"),
            close.number("plain/loss"));

  const Predictions wide = predict(options + "fp32");
  const Predictions rounded = predict(options + "bf16", 2);
  double largest = 0;
  for (std::size_t i = 0; i < wide.logits.size(); ++i)
    largest = std::max<double>(largest, std::abs(wide.logits[i] - rounded.logits[i]));
  const Json far = trainer_json("eval --verify " + options + "bf16", 2);
  EXPECT_EQ(far.number("total"), 13);
  EXPECT_NEAR(far.number("largest_difference"), largest, 0.01 * largest);

  const Outcome failed = trainer("eval --verify --tolerance 1e-5 " + options + "bf16", 2);
  EXPECT_EQ(failed.code, 1);
  EXPECT_THAT(failed.out, HasSubstr("of 13 predictions changed"));
  EXPECT_THAT(failed.err, HasSubstr("--tolerance"));
  const Outcome overflow = trainer("eval --verify --json --scale 1e6 " + options + "fp16");
  EXPECT_EQ(overflow.code, 1);
  EXPECT_GT(Json(overflow.out).number("changed_predictions"), 0);
  EXPECT_THAT(overflow.err, HasSubstr("not finite"));
}

TEST_F(Inference, PredictRanksTheClassesAndKeepsTheOrderOnAnyRanks) {
  const Predictions alone = predict(source + data + "--top-k 3 --batch 2");
  EXPECT_EQ(predict(source + data + "--top-k 3 --batch 6", 3), alone);
  ASSERT_EQ(alone.lines.size(), 14U);
  EXPECT_EQ(alone.lines[0],
            "index,source,label,predicted,class,probability,predicted_2,class_2,probability_2,"
            "predicted_3,class_3,probability_3");
  for (std::size_t index = 0; index < 13; ++index) {
    const std::vector<std::string> fields = io::pieces_of(alone.lines[index + 1], ",");
    const std::span logits(&alone.logits[10 * index], 10);
    std::vector<int> order(10);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [&](int c) { return std::pair(-logits[c], c); });
    double sum = 0;
    for (const float logit : logits) sum += std::exp(logit);
    EXPECT_EQ(fields.at(0), std::to_string(index));
    for (std::size_t place = 0; place < 3; ++place) {
      EXPECT_EQ(std::stoi(fields.at(3 + 3 * place)), order[place]);
      EXPECT_NEAR(std::stod(fields.at(5 + 3 * place)), std::exp(logits[order[place]]) / sum, 2e-6);
    }
  }
  EXPECT_THAT(predict(source + data + "--top-k 99").lines[0],
              ::testing::EndsWith("probability_10"));
}

TEST_F(Inference, PredictTakesLooseImagesAndShowsThem) {
  std::filesystem::create_directory(file("photos"));
  io::Image image(8, 8, 1);
  std::fill_n(image.pixels.begin(), 32, 255);
  for (const char* name : {"photos/a.png", "photos/b,c.png"})
    write_text(file(name), io::encode_png(image));
  const std::string options = "--load " + first_engine + " --data " + file("photos");
  const Predictions both = predict(options, 3);
  ASSERT_EQ(both.lines.size(), 3U);
  EXPECT_THAT(both.lines[2], StartsWith("1,\"b,c.png\",,"));
  EXPECT_EQ(predict(options + "/a.png").lines.at(1), both.lines[1]);

  const std::string name = io::pieces_of(both.lines[1], ",").at(3);
  EXPECT_THAT(trainer("predict --show " + options + "/a.png").out,
              AllOf(HasSubstr("@@@@@@@@  0: a.png\n"), ContainsRegex("%  " + name + "\n")));
  EXPECT_TRUE(refused(trainer("predict " + options), {"--out", "--show"}));
  EXPECT_TRUE(refused(trainer("predict --out missing/p.csv " + options, 2), {"missing/p.csv"}));

  // A failure on another rank leaves the earlier table as it was.
  write_text(file("photos/b,c.png"), io::encode_png(image).substr(0, 50));
  const std::string before = read_text(file("p.csv"));
  EXPECT_TRUE(
      refused(trainer("predict --batch 2 --out " + file("p.csv") + " " + options, 2), {"b,c.png"}));
  EXPECT_EQ(read_text(file("p.csv")), before);
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 3);
}

}  // namespace
}  // namespace lockstep::testing
