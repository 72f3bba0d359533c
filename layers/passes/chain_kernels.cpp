// Batch norm and activations wait for memory, while a product has arithmetic to hide that behind.
// So each product first takes the row ops that follow it, whose input it leaves in the cache, and
// then those that lead to it. Ops move only one way in each round, so no two pass each other
// unseen.
#include "layers/passes/chain_kernels.h"

#include <algorithm>
#include <set>

#include "kernels/api/chain.h"
#include "layers/passes/dataflow.h"

namespace lockstep {
namespace {

enum class Direction { after, before };

// For each value of a row op. Beside more, the op takes a hundredth of the time, and fetching its
// tensors ahead would only push the filters out of the cache.
constexpr Index kMostMultiplyAdds = 640;

bool is_worth_chaining(const Chain& chain, const Op& op) {
  const std::vector<Operand> operands = operands_of(op);
  return !operands.empty() &&
         chain.weights() <= kMostMultiplyAdds * operands.front().tensor.shape().channels();
}

// Whether other layers run between two places, and not just these two for other micro-batches.
// An op that moved past them, such as one that recomputes, would hold its memory for longer.
bool lie_apart(const std::vector<Instruction>& instructions, Index first, Index last) {
  const auto is_elsewhere = [&](const Instruction& between) {
    return between.label != instructions[first].label && between.label != instructions[last].label;
  };
  return std::any_of(instructions.begin() + first, instructions.begin() + last, is_elsewhere);
}

bool makes_a_tensor(const Dataflow& flow, const Op& op, Index place) {
  return std::ranges::any_of(operands_of(op), [&](const Operand& operand) {
    return operand.written && operand.tensor.shape().rows() >= Chain::kLeastRows &&
           flow.user_before(operand.tensor, place) == Dataflow::kNowhere;
  });
}

// The nearest instructions beyond `edge` that touch the chain's large tensors, nearest first.
std::vector<Index> neighbours_of(const Chain& chain, const Dataflow& flow, Index edge,
                                 Direction direction) {
  std::set<Index> places;
  for (const Chain::Side side : {Chain::kX, Chain::kY}) {
    for (const Tensor& tensor : chain.tensors_beside(side)) {
      places.insert(direction == Direction::after ? flow.user_after(tensor, edge)
                                                  : flow.user_before(tensor, edge));
    }
  }
  places.erase(Dataflow::kNowhere);
  if (direction == Direction::after) return {places.begin(), places.end()};
  return {places.rbegin(), places.rend()};
}

void grow_chains(Program& program, Direction direction) {
  const Dataflow flow(program);
  std::vector<Instruction> instructions = program.instructions();
  std::vector<bool> is_taken(instructions.size());
  for (Index place = 0; place < std::ssize(instructions); ++place) {
    std::optional<Chain> chain = Chain::of(instructions[place].op);
    if (!chain) continue;
    std::set<Index> members{place};
    Index edge = place;  // of the members
    const auto try_to_take = [&](Index other) {
      const auto& [op, lane, label] = instructions[other];
      if (other > edge && makes_a_tensor(flow, op, other) && lie_apart(instructions, edge, other))
        return false;
      std::set<Index> companions = members;
      companions.insert(other);
      return !is_taken[other] && lane == instructions[place].lane &&
             is_worth_chaining(*chain, op) && flow.can_move(other, place, companions) &&
             (direction == Direction::after ? chain->try_append(op) : chain->try_prepend(op));
    };
    while (true) {
      const std::vector<Index> neighbours = neighbours_of(*chain, flow, edge, direction);
      const auto taken = std::ranges::find_if(neighbours, try_to_take);
      if (taken == neighbours.end()) break;
      edge = *taken;
      is_taken[edge] = true;
      members.insert(edge);
      instructions[place].op = chain->merged();
    }
  }
  program.take_instructions();
  for (std::size_t place = 0; place < instructions.size(); ++place) {
    if (!is_taken[place]) program.append(std::move(instructions[place]));
  }
}

}  // namespace

void chain_kernels(Program& program) {
  grow_chains(program, Direction::after);
  grow_chains(program, Direction::before);
}

}  // namespace lockstep
