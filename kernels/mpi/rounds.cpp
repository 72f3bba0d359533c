#include "kernels/mpi/rounds.h"

namespace lockstep::mpi {

std::vector<Round> ring_rounds(int rank, int size) {
  std::vector<Round> rounds;
  for (int ahead = size - 1; ahead > 0; --ahead) {
    rounds.push_back({.to = (rank + 1) % size,
                      .from = (rank + size - 1) % size,
                      .sent = {(rank + ahead) % size, 1},
                      .received = {(rank + ahead - 1) % size, 1}});
  }
  return rounds;
}

// A rank holds the `held` parts from its own onwards. It hands the far half to the rank at which
// that half begins, for which they are the nearest parts.
std::vector<Round> halving_rounds(int rank, int size) {
  std::vector<Round> rounds;
  for (int held = size; held > 1; held = (held + 1) / 2) {
    const int kept = (held + 1) / 2;
    const int to = (rank + kept) % size;
    rounds.push_back({.to = to,
                      .from = (rank + size - kept) % size,
                      .sent = {to, held - kept},
                      .received = {rank, held - kept}});
  }
  return rounds;
}

}  // namespace lockstep::mpi
