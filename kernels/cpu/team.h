#pragma once

#include <cstdint>

#include "kernels/base/range.h"

// The threads that share one kernel.
namespace lockstep::cpu {

// While one exists, kernels that this thread plans or runs, oneDNN's too, use `threads` threads
// and treat subnormal numbers as zero: on many processors each costs a hundred cycles.
class Team {
 public:
  explicit Team(int threads);
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;
  ~Team();

  static int size();

  // Calls `body(member)` for every member below `members`, side by side.
  template <class Body>
  static void run(int members, const Body& body) {
    run(members, &body,
        [](const void* erased, int member) { (*static_cast<const Body*>(erased))(member); });
  }

 private:
  static void run(int members, const void* body, void (*call)(const void*, int));

  int previous_threads_;
  std::uint64_t previous_mode_;
};

// How many members are worth waking for `count` items that each touch about `item_size` values.
inline int members_for(Index count, Index item_size) {
  constexpr Index kLeastValues = 8192;
  const Index useful = std::min(count, count * item_size / kLeastValues);
  return static_cast<int>(std::clamp<Index>(useful, 1, Team::size()));
}

// Calls `body(range)` on ranges that together cover [0, count).
template <class Body>
void share_out(Index count, Index item_size, const Body& body) {
  const int members = members_for(count, item_size);
  Team::run(members, [&](int member) { body(even_share(count, members, member)); });
}

}  // namespace lockstep::cpu
