#include <algorithm>
#include <unordered_map>

#include "layers/passes/inference.h"

namespace lockstep {

void fold_constants(Program& program, FixedBlocks& fixed) {
  for (const Constant& constant : program.constants()) fixed.insert(constant.tensor.block().get());
  std::vector<Instruction> instructions = program.take_instructions();
  std::unordered_map<const Block*, int> writers;
  for (const Instruction& instruction : instructions) {
    for (const Operand& operand : operands_of(instruction.op))
      writers[operand.tensor.block().get()] += operand.written ? 1 : 0;
  }
  const auto allows_folding = [&](const Operand& operand) {
    const Block* block = operand.tensor.block().get();
    if (operand.read) return !operand.written && fixed.contains(block);
    return writers[block] == 1 && program.is_temporary(operand.tensor);
  };

  for (Instruction& instruction : instructions) {
    const std::vector<Operand> operands = operands_of(instruction.op);
    if (instruction.lane != Lane::compute || std::ranges::none_of(operands, &Operand::read) ||
        !std::ranges::all_of(operands, allows_folding)) {
      program.append(std::move(instruction));
      continue;
    }
    for (const Operand& operand : operands) fixed.insert(operand.tensor.block().get());
    program.emit_once(std::move(instruction.op));
  }
}

}  // namespace lockstep
