#pragma once

#include <functional>

#include "kernels/mpi/group.h"

namespace lockstep {

// Runs `work`, which must not be collective, on every rank. If it throws on any of them, all throw
// the lowest rank's error, so the job ends in good order and nobody waits.
void on_every_rank(const mpi::Group& group, const std::function<void()>& work);

// The same for work that rank 0 does alone.
void on_root(const mpi::Group& group, const std::function<void()>& work);

// The same for work that needs the other ranks now and then: each time that it calls `ask`, with a
// request that is not empty, they run `serve`. Both may then be collective.
using Request = std::function<void(const std::string& request)>;
void on_root_with_help(const mpi::Group& group, const std::function<void(const Request& ask)>& work,
                       const Request& serve);

}  // namespace lockstep
