#include "src/plan/lane_order.h"

#include <array>
#include <unordered_map>

#include "kernels/base/range.h"

namespace lockstep {
namespace {

struct Access {
  const Block* block;  // null for the pool, in which different temporaries share bytes
  Range bytes;
  bool writes;
};

struct Pending {
  Index instruction;
  std::vector<Access> accesses;
};

bool conflict(const std::vector<Access>& earlier, const std::vector<Access>& later) {
  for (const Access& a : earlier) {
    for (const Access& b : later) {
      if (a.block == b.block && (a.writes || b.writes) && a.bytes.overlaps(b.bytes)) return true;
    }
  }
  return false;
}

}  // namespace

std::vector<Index> find_waits(const Program& program, const MemoryPlan& memory) {
  std::unordered_map<const Block*, Index> pool_offsets;
  for (std::size_t i = 0; i < program.temporaries().size(); ++i) {
    pool_offsets[program.temporaries()[i].block().get()] = memory.offsets[i];
  }
  const auto accesses_of = [&](const Op& op) {
    // A reduce-scatter may use its source as scratch.
    const auto* collective = std::get_if<Collective>(&op);
    const bool spoils_source =
        collective != nullptr && collective->exchange == Exchange::reduce_scatter;
    std::vector<Access> accesses;
    for (const auto& [tensor, read, written] : operands_of(op)) {
      Access access{
          tensor.block().get(), {tensor.offset(), tensor.bytes()}, written || spoils_source};
      if (const auto pooled = pool_offsets.find(access.block); pooled != pool_offsets.end()) {
        access.block = nullptr;
        access.bytes.first += pooled->second;
      }
      accesses.push_back(access);
    }
    return accesses;
  };

  std::vector<Index> waits;
  std::array<std::vector<Pending>, 2> unawaited;  // by lane: what the other has not waited for
  for (const Instruction& instruction : program.instructions()) {
    const int lane = instruction.lane == Lane::network ? 1 : 0;
    Pending current{std::ssize(waits), accesses_of(instruction.op)};
    std::vector<Pending>& others = unawaited[1 - lane];
    const auto latest = std::find_if(others.rbegin(), others.rend(), [&](const Pending& other) {
      return conflict(other.accesses, current.accesses);
    });
    waits.push_back(latest == others.rend() ? kNoWait : latest->instruction);
    others.erase(others.begin(), latest.base());
    unawaited[lane].push_back(std::move(current));
  }
  return waits;
}

}  // namespace lockstep
