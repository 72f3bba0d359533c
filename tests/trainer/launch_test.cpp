// What the program makes of the way that it was launched: its cores, and ranks that are alone.

#include <sched.h>

#include <csignal>

#include "tests/trainer/harness.h"
#include "tests/trainer/shards.h"

namespace lockstep::testing {
namespace {

std::string allowed_cores(const std::filesystem::path& task) {
  const std::string status = read_text(task / "status");
  const std::size_t first = status.find("Cpus_allowed_list");
  return status.substr(first, status.find('\n', first) - first);
}

double threads_with(const std::string& environment, const std::string& options = "") {
  const Outcome outcome =
      Process(fmt::format("env -u OMP_NUM_THREADS {} {}", environment,
                          trainer_command("doctor --device cpu --json " + options)))
          .wait();
  return Json(outcome.out).number("placement/0/threads");
}

TEST(Cores, NoThreadIsBoundWhateverOpenMpIsTold) {
  const TrainingRun run;
  Process job("env OMP_PROC_BIND=true OMP_PLACES=cores " +
              run.command("--device cpu --threads 2 --batch 8 --steps 1000000", 1));
  ASSERT_TRUE(job.wait_until([&] { return !run.rows("train").empty(); }));
  const pid_t pid = job.find_rank(0);
  kill(pid, SIGSTOP);  // or threads might end as they are listed
  for (const auto& task : std::filesystem::directory_iterator(fmt::format("/proc/{}/task", pid)))
    EXPECT_EQ(allowed_cores(task), allowed_cores("/proc/self"));
}

TEST(Cores, ThreadsAreCappedByTheEnvironmentAndTheAllocation) {
  const double all = threads_with("");
  if (all < 2) GTEST_SKIP() << "this needs two cores";
  EXPECT_EQ(threads_with("OMP_PLACES=threads GOMP_CPU_AFFINITY=0"), all);
  EXPECT_EQ(threads_with("OMP_NUM_THREADS=1,4"), 1);
  EXPECT_EQ(threads_with("OMP_NUM_THREADS=4096"), all);
  EXPECT_EQ(threads_with("", "--cores 1"), 1);
  EXPECT_EQ(threads_with("", "--cores 4096"), all);
  EXPECT_EQ(threads_with("OMP_NUM_THREADS=1", "--threads 3"), 3);
}

TEST(Cores, TheBannerGivesEachRanks) {
  const TrainingRun run;
  const std::string options = "--device cpu --batch 8 --steps 1 --eval-every 0 --cores 1";
  const Outcome outcome = Process(run.command(options, 2) + " : -np 1 " +
                                  run.command(options + " --threads 2 --workers 3"))
                              .wait();
  ASSERT_EQ(outcome.code, 0) << outcome;
  EXPECT_THAT(outcome.out,
              ::testing::ContainsRegex("cores +ranks 0-1: 1 core .*, 1 thread, 1 loader thread\n "
                                       "+rank 2: 1 core .*, 2 threads, 3 loader threads"));
}

Outcome as_task_of_srun(int task, const std::string& arguments) {
  return Process(fmt::format("SLURM_STEP_NUM_TASKS=4 SLURM_PROCID={} {}", task,
                             trainer_command(arguments)))
      .wait();
}

TEST(LoneRanks, AreRefusedByEveryCommandAndOnce) {
  for (const char* command :
       {"train", "pack", "inspect --model convnet", "eval", "predict", "export", "bench step"})
    EXPECT_TRUE(refused(as_task_of_srun(0, command), {"4 processes", "--mpi=pmix"})) << command;
  const Outcome other = as_task_of_srun(3, "train");
  EXPECT_EQ(other.code, 2);
  EXPECT_EQ(other.out + other.err, "");

  const Outcome examined = as_task_of_srun(0, "doctor --json");
  EXPECT_EQ(examined.code, 1);
  EXPECT_EQ(Json(examined.out).text("findings/0/check"), "launch");
  EXPECT_THAT(Json(examined.out).text("findings/0/message"), HasSubstr("--mpi=pmix"));
}

TEST(LoneRanks, OneRankOfMpirunInsideAStepIsNone) {
  EXPECT_EQ(Process("SLURM_STEP_NUM_TASKS=4 " + trainer_command("inspect --model convnet", 1))
                .wait()
                .code,
            0);
}

TEST(SmallShares, BatchNormPoolsThemByDefault) {
  const ScratchFolder folder;
  const std::string options = small_data(folder.path()) + " --batch 8 --steps 3 --eval-every 0 ";
  const TrainingRun whole, spread, unpooled;
  whole.finish(options);
  EXPECT_THAT(spread.start(options, 4).out, HasSubstr("pools 8 or more samples, across ranks"));
  EXPECT_THAT(spread.column("loss"),
              ::testing::Pointwise(::testing::DoubleNear(1e-4), whole.column("loss")));
  EXPECT_THAT(unpooled.start(options + "--bn-group 1", 4).err, HasSubstr("only 2 samples"));
}

}  // namespace
}  // namespace lockstep::testing
