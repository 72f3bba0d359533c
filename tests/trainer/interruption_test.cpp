#include <csignal>
#include <fstream>

#include "tests/trainer/harness.h"
#include "tests/trainer/shards.h"

namespace lockstep::testing {
namespace {

bool catches(pid_t pid, int signal) {
  const std::string status = read_text(fmt::format("/proc/{}/status", pid));
  const std::size_t mask = status.find("SigCgt:");
  return status.starts_with("Name:\ttrainer") &&
         (std::stoull(status.substr(mask + 7), nullptr, 16) >> (signal - 1) & 1) != 0;
}

// `field` is VmRSS, or VmHWM for the peak. 0 once the process has ended.
Index resident_mib(pid_t pid, const std::string& field) {
  const std::string status = read_text(fmt::format("/proc/{}/status", pid));
  const std::size_t at = status.find(field + ":");
  return at == std::string::npos ? 0 : std::stoll(status.substr(at + field.size() + 1)) / 1024;
}

class Interruption : public ::testing::Test {
 protected:
  ScratchFolder folder;
  std::string recipe = small_data(folder.path()) +
                       " --reproducible --batch 24 --micro-batch 4 --checkpoint-every 1000000 ";
  std::string endless = recipe + "--steps 1000000 --eval-every 0 ";
  TrainingRun run;

  bool has_stepped() const { return !read_text(run.path() / "metrics.jsonl").empty(); }
};

TEST_F(Interruption, ASignalToOneRankPausesAllAtOneStep) {
  for (const auto& [signal, rank] : {std::pair{SIGUSR1, 2}, {SIGTERM, 0}}) {
    const std::size_t before = read_text(run.path() / "metrics.jsonl").size();
    Process job(run.command(endless, 3));
    ASSERT_TRUE(
        job.wait_until([&] { return read_text(run.path() / "metrics.jsonl").size() > before; }));
    const pid_t pid = job.find_rank(rank);
    ASSERT_GT(pid, 0);
    kill(pid, signal);
    kill(pid, signal);  // as Slurm may
    const Outcome outcome = job.wait();
    ASSERT_EQ(outcome.code, 75) << outcome;
    EXPECT_EQ(run.summary().text("status"), "paused");
    EXPECT_EQ(trainer_json("inspect " + run.path().string()).number("step"),
              run.column("step").back());
  }
  EXPECT_EQ(run.hash(),
            TrainingRun().finish(endless + "--steps " + run.summary().text("steps")).hash());
}

class CheckpointMemory : public Interruption {
 protected:
#ifdef LOCKSTEP_SANITIZED
  void SetUp() override { GTEST_SKIP() << "a sanitizer's allocator keeps what is freed"; }
#endif

  // The weights take 43 MiB, and so does each of the two slots.
  static constexpr Index kSlackMib = 20;
  std::string large = endless + "--device cpu --model resnet18-cifar --optimizer adam --batch 4 ";
};

TEST_F(CheckpointMemory, APauseNeedsNoCopy) {
  Process job(run.command(large, 1));
  ASSERT_TRUE(job.wait_until([&] { return has_stepped(); }));
  const pid_t pid = job.find_rank(0);
  ASSERT_GT(pid, 0);
  const Index training = resident_mib(pid, "VmRSS");
  kill(pid, SIGUSR1);
  Index peak = 0;
  job.wait_until([&] {
    peak = std::max(peak, resident_mib(pid, "VmHWM"));
    return false;
  });
  EXPECT_EQ(job.wait().code, 75);
  EXPECT_THAT(peak, AllOf(::testing::Ge(training), ::testing::Lt(training + kSlackMib)));
}

TEST_F(CheckpointMemory, TheCopyForTheBackgroundIsGivenBack) {
  Process job(run.command(large + "--checkpoint-every 8", 1));
  ASSERT_TRUE(job.wait_until([&] { return has_stepped(); }));
  const pid_t pid = job.find_rank(0);
  ASSERT_GT(pid, 0);
  const Index training = resident_mib(pid, "VmRSS");
  const auto has_saved = [&](const char* file) {
    return std::filesystem::exists(run.path() / "checkpoints" / file);
  };
  ASSERT_TRUE(job.wait_until([&] { return has_saved("step-00000008.h5"); }));
  Index least = resident_mib(pid, "VmRSS");
  ASSERT_TRUE(job.wait_until([&] {
    least = std::min(least, resident_mib(pid, "VmRSS"));
    return least < training + kSlackMib || has_saved("step-00000032.h5");
  }));
  EXPECT_LT(least, training + kSlackMib);
  EXPECT_LT(resident_mib(pid, "VmHWM"), training + 3 * 43 + 2 * kSlackMib);
}

TEST_F(Interruption, ASignalDuringStartUpPausesBeforeTheFirstStep) {
  // Rank 0 cannot get out of MPI_Init while the test holds rank 1 back.
  const std::string gate = folder / "gate";
  Process job(fmt::format(R"({} : -np 1 sh -c "until test -e {}; do sleep 0.05; done; exec {}")",
                          run.command(endless, 1), gate, run.command(endless)));
  ASSERT_TRUE(job.wait_until([&] { return catches(job.find_rank(0), SIGUSR1); }));
  kill(job.find_rank(0), SIGUSR1);
  write_text(gate, "");
  const Outcome outcome = job.wait();
  ASSERT_EQ(outcome.code, 75) << outcome;
  EXPECT_EQ(run.summary().number("steps"), 0);
  EXPECT_EQ(run.pause(endless + "--stop-after-steps 2").hash(),
            TrainingRun().finish(endless + "--steps 2").hash());
}

TEST_F(Interruption, ASignalDuringValidationLeavesThatToTheResume) {
  const std::string options = recipe + "--steps 1 " + small_data(folder / "long", {.val = 60'000});
  Process job(run.command(options, 2));
  ASSERT_TRUE(job.wait_until([&] { return has_stepped(); }));
  const pid_t pid = job.find_rank(1);
  ASSERT_GT(pid, 0);
  kill(pid, SIGUSR1);
  const Outcome outcome = job.wait();
  ASSERT_EQ(outcome.code, 75) << outcome;
  EXPECT_THAT(run.rows("val"), ::testing::IsEmpty());
  EXPECT_EQ(run.finish(options, 2).summary().number("val/total"), 60'000);
  EXPECT_EQ(run.rows("val").size(), 1U);
  EXPECT_EQ(run.rows("train").size(), 1U);
}

TEST_F(Interruption, TheTimeLimitPausesAndEveryJobGetsSomewhere) {
  const Outcome outcome = run.start(endless + "--time-limit 0:00:01", 2);
  ASSERT_EQ(outcome.code, 75) << outcome;
  EXPECT_THAT(outcome.out, HasSubstr("--time-limit"));
  EXPECT_GE(run.summary().number("steps"), 1);

  // Three steps and a validation take five jobs at most, though each is out of time at once.
  const TrainingRun validated;
  int jobs = 1;
  while (jobs < 9 && validated.start(recipe + "--steps 3 --time-limit 0:00:01").code == 75) ++jobs;
  EXPECT_LE(jobs, 5);
  EXPECT_EQ(validated.summary().number("val/step"), 3);
}

TEST_F(Interruption, AFrozenRankIsNamed) {
  Process job(run.command(endless + "--stall-timeout 5", 3));
  ASSERT_TRUE(job.wait_until([&] { return has_stepped(); }));
  const pid_t pid = job.find_rank(2);
  ASSERT_GT(pid, 0);
  kill(pid, SIGSTOP);
  const Outcome outcome = job.wait();
  EXPECT_EQ(outcome.code, 1) << outcome;
  EXPECT_THAT(outcome.err, HasSubstr("rank 2"));
}

TEST_F(Interruption, RanksThatDifferAreCaughtAtStartUp) {
  const auto start_two = [&](const std::string& second) {
    return Process(run.command(recipe, 1) + " : -np 1 " + second).wait();
  };
  EXPECT_TRUE(refused(start_two(run.command(recipe + "--lr 0.3")), {"rank 1", "--lr 0.3"}));
  EXPECT_TRUE(refused(start_two(run.command(recipe + small_data(folder / "other", {.seed = 1}))),
                      {"rank 1", "data"}));
  EXPECT_TRUE(refused(start_two(run.command(recipe + "--data nowhere")), {"nowhere"}));

  // The same program with a byte appended.
  std::string command = run.command(recipe);
  const std::size_t first = command.find('\'') + 1;
  const std::string program = command.substr(first, command.find('\'', first) - first);
  const std::filesystem::path copy = folder / "trainer";
  std::filesystem::copy_file(program, copy);
  std::ofstream(copy, std::ios::app) << '\n';
  EXPECT_TRUE(
      refused(start_two(command.replace(first, program.size(), copy)), {"rank 1", "build"}));
}

TEST_F(Interruption, LastingNaNEndsTheRunAndKeepsAGoodCheckpoint) {
  // The rate leaps after the first epoch.
  const std::string options = recipe +
                              "--model mnist-cnn --steps 200 --schedule multistep --milestones 1 "
                              "--gamma 1e30 --checkpoint-every 1 --keep 1";
  const Outcome outcome = run.start(options, 2);
  EXPECT_EQ(outcome.code, 1) << outcome;
  EXPECT_THAT(outcome.err, HasSubstr("diverged"));
  EXPECT_EQ(outcome.err.find("diverged"), outcome.err.rfind("diverged"));
  const std::string good = run.path() / "checkpoints/step-00000004.h5";
  EXPECT_LT(trainer_json("eval --load " + good + " --data " + (folder / "shards").string())
                .number("loss"),
            2);
  EXPECT_EQ(TrainingRun().start(options + " --steps 6").code, 1);
  EXPECT_EQ(TrainingRun().start(recipe + "--precision fp16 --loss-scale 1e20 --steps 10").code, 1);
}

}  // namespace
}  // namespace lockstep::testing
