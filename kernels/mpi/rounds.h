#pragma once

#include <vector>

#include "kernels/base/range.h"

namespace lockstep::mpi {

// One rank's round of a reduce-scatter over data that is cut into one part for each rank: it sends
// its partial sums of some parts away, and adds another rank's to its own. Run backwards, with
// copies for sums, the rounds are an all-gather.
struct Round {
  int to = 0;
  int from = 0;
  Range sent;  // of parts; part numbers wrap around after the last
  Range received;
};

// In both schedules a rank sends `size - 1` parts, the least possible, and ends with part `rank`.

// `size - 1` rounds between neighbours, so consecutive ranks load each link between nodes once.
std::vector<Round> ring_rounds(int rank, int size);

// ceil(log2(size)) rounds: the parts that a rank still holds are halved in each.
std::vector<Round> halving_rounds(int rank, int size);

}  // namespace lockstep::mpi
