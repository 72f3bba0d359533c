#include <sched.h>

#include <algorithm>

#include "tests/trainer/harness.h"
#include "tests/trainer/shards.h"

namespace lockstep::testing {
namespace {

namespace fs = std::filesystem;

// Those of one check, a line for each: "STATUS: MESSAGE".
std::string findings(const Json& report, const std::string& check) {
  std::string lines;
  for (int i = 0; report.has(fmt::format("findings/{}/check", i)); ++i) {
    const auto field = [&](const char* key) {
      return report.text(fmt::format("findings/{}/{}", i, key));
    };
    if (field("check") == check)
      lines += fmt::format("{}: {}\n", field("status"), field("message"));
  }
  return lines;
}

std::string doctor(const std::string& options, int ranks = 0) {
  return trainer_command("doctor --device cpu " + options, ranks);
}

Json failed_report(const std::string& command) {
  const Outcome outcome = Process(command).wait();
  EXPECT_EQ(outcome.code, 1) << outcome;
  EXPECT_EQ(std::ranges::count(outcome.out, '\n'), 1);
  EXPECT_THAT(outcome.err, HasSubstr("check failed"));
  EXPECT_EQ(outcome.err.find("trainer: "), outcome.err.rfind("trainer: "));
  Json report(outcome.out);
  EXPECT_EQ(report.text("status"), "failed");
  return report;
}

std::string files_in(const fs::path& folder) {
  return Process(fmt::format("find {} -type f -printf '%p %s %T@\\n' -o -print | sort",
                             folder.string()))
      .wait()
      .out;
}

TEST(Doctor, TakesATrainingCommandAndLeavesItsFoldersAlone) {
  const ScratchFolder folder;
  const std::string data = small_data(folder.path());
  const TrainingRun run;
  run.finish(data + " --batch 24 --steps 1");
  const std::string before = files_in(run.path());
  const Json report = trainer_json(
      fmt::format("doctor --device cpu --config {}/config.ini --lr 1 --ranks-per-node 2",
                  run.path().string()),
      4);
  EXPECT_EQ(files_in(run.path()), before);
  EXPECT_THAT(findings(report, "versions"), AllOf(HasSubstr("ok: Lockstep"), HasSubstr("HDF5")));
  EXPECT_THAT(findings(report, "data"), AllOf(HasSubstr("ok: "), HasSubstr("96 (")));
  EXPECT_THAT(findings(report, "out"), AllOf(HasSubstr("ok: "), HasSubstr("holds a run")));
  EXPECT_GT(report.number("checkpoint_bytes"), fs::file_size(run.checkpoints().back()));
  EXPECT_GT(report.number("free_bytes"), 0);
  EXPECT_EQ(report.number("placement/3/node"), 1);
  EXPECT_EQ(report.text("allreduce/0/route"), "hierarchical");
  EXPECT_EQ(report.text("allreduce/1/route"), "flat");
  EXPECT_GT(report.number("allreduce/1/bus_gb_per_s"), 0);
  EXPECT_EQ(findings(trainer_json("doctor --device cpu --resume " + run.path().string()), "data"),
            findings(report, "data"));
}

TEST(Doctor, AloneItPrintsTextAndMakesNoFolder) {
  const Outcome outcome =
      Process("mkdir empty && cd empty && " + doctor("--out a/b") + " && rmdir ../empty").wait();
  EXPECT_EQ(outcome.code, 0) << outcome;
  EXPECT_THAT(outcome.out,
              AllOf(HasSubstr("ok       data"), HasSubstr("generated"), HasSubstr("0 failures")));
  EXPECT_EQ(Json(Process(doctor("--json --epoch 1", 2)).wait().out).text("status"), "failed");
  EXPECT_TRUE(refused(Process(doctor("--epoch 1", 2)).wait(), {"--epochs"}));
  EXPECT_TRUE(refused(Process(doctor("--val v")).wait(), {"--data"}));
}

TEST(Doctor, GoesOnAfterAFailure) {
  const Json report = failed_report(doctor(
      "--json --load nothing --data nowhere --size 2 --out /proc/version/a --transport nccl", 2));
  for (const auto& [check, word] : {std::pair{"load", "nothing"},
                                    {"data", "nowhere"},
                                    {"network", "too small"},
                                    {"out", "--out"},
                                    {"device", "--transport"}}) {
    EXPECT_THAT(findings(report, check), AllOf(HasSubstr("failed: "), HasSubstr(word)));
  }
  EXPECT_THAT(findings(report, "allreduce"), HasSubstr("not tried"));
  EXPECT_TRUE(report.has("placement/1/cores"));
}

TEST(Doctor, NamesTheRankWithAnotherBuildAndOtherData) {
  const ScratchFolder folder;
  const std::string other = folder / "trainer";
  ASSERT_EQ(
      Process(fmt::format("set -- {0} && cp \"$1\" {1} && echo >>{1}", trainer_command(""), other))
          .wait()
          .code,
      0);
  const Json report = failed_report(fmt::format("{} : -np 1 {} doctor --device cpu --json {}",
                                                doctor("--json " + small_data(folder / "a"), 2),
                                                other, small_data(folder / "b", {.seed = 1})));
  EXPECT_THAT(findings(report, "versions"), AllOf(HasSubstr("failed: "), HasSubstr("rank 2 on"),
                                                  HasSubstr("program"), Not(HasSubstr("HDF5"))));
  EXPECT_THAT(findings(report, "data"), AllOf(HasSubstr("different data"), HasSubstr("rank 2 on")));
  EXPECT_THAT(findings(report, "allreduce"), HasSubstr("exact"));
}

TEST(Doctor, FindsABadShardThatTrainingWouldOpenLate) {
  const ScratchFolder folder;
  const std::string data = small_data(folder.path(), {}, "--shard-samples 2");
  const fs::path shard = folder / "shards/train-00040.h5";
  write_text(shard, std::string(fs::file_size(shard), '\0'));
  EXPECT_THAT(findings(failed_report(doctor("--json " + data)), "data"),
              HasSubstr("train-00040.h5"));
}

TEST(Doctor, ManyRanksOnOneCoreAreAShortWarning) {
  const int core = sched_getcpu();
  const Outcome outcome =
      Process(fmt::format("taskset -c {} {}", core, doctor("--threads 2", 17))).wait();
  ASSERT_EQ(outcome.code, 0) << outcome;
  EXPECT_THAT(outcome.out,
              AllOf(HasSubstr("warning  placement ranks 0-16 on"), HasSubstr("--cpus-per-task"),
                    HasSubstr("--threads"), HasSubstr("and 1 more")));
  EXPECT_LT(std::ranges::count(outcome.out, '\n'), 45);
}

TEST(Doctor, ARankBoundToOneOfManyCoresIsWarned) {
  const Json free = trainer_json("doctor --device cpu");
  const Json bound(
      Process(fmt::format("taskset -c {} {}", sched_getcpu(), doctor("--json"))).wait().out);
  EXPECT_EQ(bound.number("placement/0/threads"), 1);
  const int threads_per_core = read_text("/sys/devices/system/cpu/smt/active") == "1\n" ? 2 : 1;
  if (free.number("placement/0/threads") <= threads_per_core)
    GTEST_SKIP() << "this needs two cores";
  EXPECT_THAT(findings(bound, "placement"),
              AllOf(HasSubstr("warning: "), HasSubstr("--bind-to none")));
}

}  // namespace
}  // namespace lockstep::testing
