#include "src/train/accountant.h"

#include <gtest/gtest.h>

namespace lockstep {
namespace {

// On three ranks. All wait 2 ms for the network and spend 1 between steps. Rank 1 computes 3 ms
// longer, and in every fourth step rank 2 waits 6 ms for its data.
TEST(Accountant, TellsTheNetworkFromTheSlowestRank) {
  const mpi::Cluster cluster;
  const int rank = cluster.topology().rank;
  Accountant accountant(cluster);
  accountant.on_step({.seconds = 9, .lanes = {.work = 9}});
  for (int step = 0; step < 240; ++step) {
    const bool starves = step % 4 == 0;
    const double work = rank == 1 ? 13 : 10;
    const double data = rank == 2 && starves ? 6 : 0;
    const double late = (starves ? 16 : 13) - work - data;
    accountant.on_step({.seconds = (starves ? 19 : 16) * 1e-3,
                        .is_first_warm_step = step == 0,
                        .data_wait = {.seconds = data * 1e-3},
                        .lanes = {work * 1e-3, (late + 2) * 1e-3, (late + 7) * 1e-3}});
  }
  accountant.close();
  const StepAccount account = accountant.account().value_or(StepAccount());
  EXPECT_NEAR(account.total, 16.75e-3, 1e-8);
  EXPECT_NEAR(account.compute, 11e-3, 1e-8);
  EXPECT_NEAR(account.exposed, 2e-3, 1e-8);
  EXPECT_NEAR(account.hidden, 5e-3, 1e-8);
  EXPECT_NEAR(account.data, 0.5e-3, 1e-8);
  EXPECT_NEAR(account.slowest, 2.25e-3, 1e-8);
  EXPECT_NEAR(account.other, 1e-3, 1e-8);
  EXPECT_EQ(account.slowest_rank, 1);
}

}  // namespace
}  // namespace lockstep
