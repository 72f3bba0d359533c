#pragma once

#include <vector>

#include "kernels/api/ops/operand.h"
#include "kernels/api/topology.h"

namespace lockstep {

// With R ranks in the scope, and "part r" the r-th of R equal parts:
enum class Exchange {
  all_reduce,      // target = the sum of all sources; in place
  reduce_scatter,  // rank r's target = part r of the sum; the source may be overwritten, and
                   // the target may be that very part of it
  all_gather,      // part r of target = rank r's source, which may be that very part
  all_to_all,      // row i of rank r's target = part r of the source of senders[i]
  reduce,          // rank 0's target = the sum, the others' is undefined; in place
  broadcast,       // target = rank 0's source; in place
};

// Runs on the network lane, in the same order on all ranks of its scope, on f32, f16 or bf16.
// It sums and never averages; partial sums are rounded to the operands' type. Ranks that receive
// the same sum receive the same bits.
struct Collective {
  static constexpr auto kName = "collective";
  Exchange exchange = Exchange::all_reduce;
  Scope scope = Scope::world;
  std::vector<int> senders;  // all_to_all only, ascending; the other ranks leave the source out
  In source;
  Out target;
  auto operands() { return std::tie(source, target); }
};

}  // namespace lockstep
