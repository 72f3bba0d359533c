#pragma once

#include "src/tune/sum_probe.h"

namespace lockstep {

// Both are collective. They fail unless a sum of known terms is exact on every rank, and return the
// seconds that one takes.
double time_route(Device& device, const mpi::Cluster& cluster, SumProbe::Setting setting);
double time_mpi(const mpi::Cluster& cluster, Index bytes);

// As nccl-tests reckon it: from what each rank of a ring would have sent.
double bus_gigabytes_per_second(Index bytes, int ranks, double seconds);

}  // namespace lockstep
