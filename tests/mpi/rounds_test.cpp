#include "kernels/mpi/rounds.h"

#include <gtest/gtest.h>

#include <bit>

namespace lockstep::mpi {
namespace {

// Plays all ranks' rounds. Each partial sum is the list of how often it counts each rank.
void expect_reduce_scatter(std::vector<Round> (*schedule)(int, int), int size) {
  using Counts = std::vector<int>;
  std::vector<std::vector<Round>> rounds(size);
  std::vector<std::vector<Counts>> held(size);
  for (int rank = 0; rank < size; ++rank) {
    rounds[rank] = schedule(rank, size);
    Counts own(size);
    own[rank] = 1;
    held[rank].assign(size, own);
  }

  Index parts_sent = 0;
  for (std::size_t round = 0; round < rounds[0].size(); ++round) {
    for (int rank = 0; rank < size; ++rank) {
      const Round& mine = rounds[rank][round];
      const Round& theirs = rounds[mine.from][round];
      ASSERT_EQ(theirs.to, rank);
      ASSERT_EQ(theirs.sent, mine.received);
      parts_sent += mine.sent.count;
      for (Index part = mine.received.first; part < mine.received.end(); ++part) {
        for (int i = 0; i < size; ++i)
          held[rank][part % size][i] += held[mine.from][part % size][i];
      }
    }
  }
  EXPECT_EQ(parts_sent, size * (size - 1));
  for (int rank = 0; rank < size; ++rank) EXPECT_EQ(held[rank][rank], Counts(size, 1));
}

TEST(Rounds, SumEveryRankOnceWithTheFewestParts) {
  for (int size = 1; size <= 40; ++size) {
    SCOPED_TRACE(size);
    expect_reduce_scatter(ring_rounds, size);
    expect_reduce_scatter(halving_rounds, size);
  }
}

TEST(Rounds, HalvingTakesLogarithmicallyMany) {
  for (unsigned size = 1; size <= 1100; ++size) {
    EXPECT_EQ(halving_rounds(0, size).size(), std::bit_width(size - 1));
  }
}

}  // namespace
}  // namespace lockstep::mpi
