// Small whole numbers multiply and add exactly in every format, so a sound multiplier gives just
// the bits that a loop does.
#include <vector>

#include "kernels/base/random.h"
#include "kernels/cpu/conv/tiling.h"
#include "kernels/cpu/multipliers/multiplier.h"

namespace lockstep::cpu {
namespace {

// Ragged against every tile, and with several along each axis.
constexpr Index kRows = 70, kColumns = 75, kDepth = 101;

struct SampleFactor {
  std::vector<float> values;
  std::vector<Index> lines, depths;
  Factor::Runs runs;

  SampleFactor(Index count, Factor::Runs order) : values(count * kDepth), runs(order) {
    const bool along = runs == Factor::Runs::along_depths;
    lines = multiples_of(along ? kDepth : 1, count);
    depths = multiples_of(along ? 1 : count, kDepth);
    for (Index i = 0; i < std::ssize(values); ++i)
      values[i] = static_cast<float>(Random(count).at(i).below(15)) - 7;
  }

  float at(Index line, Index depth) const { return values[lines[line] + depths[depth]]; }

  std::vector<float> packed(const Multiplier& multiplier, Multiplier::Pack* pack) const {
    std::vector<float> room(multiplier.packed_size(std::ssize(lines), kDepth));
    pack({values.data(), lines, depths, runs}, room.data());
    return room;
  }
};

}  // namespace

bool multiplies_rightly(const Multiplier& multiplier) {
  const std::vector<Index> rows = multiples_of(kColumns, kRows);
  for (const auto runs : {Factor::Runs::along_depths, Factor::Runs::across_lines}) {
    const SampleFactor left(kRows, runs), right(kColumns, runs);
    const std::vector<float> a = left.packed(multiplier, multiplier.pack_left);
    const std::vector<float> b = right.packed(multiplier, multiplier.pack_right);
    std::vector<float> sums(kRows * kColumns, NAN);
    multiplier.multiply({.rows = kRows,
                         .columns = kColumns,
                         .depth = kDepth,
                         .a = a.data(),
                         .b = b.data(),
                         .c = sums.data(),
                         .c_rows = rows.data()},
                        nullptr);
    for (Index i = 0; i < std::ssize(sums); ++i) {
      for (Index d = 0; d < kDepth; ++d)
        sums[i] -= left.at(i / kColumns, d) * right.at(i % kColumns, d);
      if (sums[i] != 0) return false;
    }
  }
  return true;
}

}  // namespace lockstep::cpu
