#include "src/plan/memory_plan.h"

#include <algorithm>
#include <map>
#include <unordered_map>
#include <unordered_set>

namespace lockstep {
namespace {

// Best fit, in a pool that grows when nothing fits. Activations come and go much like a stack, so
// this leaves few holes, and it reuses the bytes that are likeliest to be in cache.
class Pool {
 public:
  Index take(Index bytes) {
    auto best = holes_.end();
    for (auto hole = holes_.begin(); hole != holes_.end(); ++hole) {
      if (hole->second >= bytes && (best == holes_.end() || hole->second < best->second))
        best = hole;
    }
    if (best == holes_.end()) {
      const Index offset = top_;
      top_ += bytes;
      peak_ = std::max(peak_, top_);
      return offset;
    }
    const auto [offset, size] = *best;
    holes_.erase(best);
    if (size > bytes) holes_[offset + bytes] = size - bytes;
    return offset;
  }

  void give_back(Index offset, Index bytes) {
    if (const auto next = holes_.extract(offset + bytes)) bytes += next.mapped();
    if (auto before = holes_.lower_bound(offset); before != holes_.begin()) {
      if (--before; before->first + before->second == offset) {
        offset = before->first;
        bytes += before->second;
        holes_.erase(before);
      }
    }
    if (offset + bytes == top_) {
      top_ = offset;
    } else {
      holes_[offset] = bytes;
    }
  }

  Index peak() const { return peak_; }

 private:
  std::map<Index, Index> holes_;  // offset to size
  Index top_ = 0;
  Index peak_ = 0;
};

struct Life {
  Index first = -1;
  Index last = -1;
};

}  // namespace

MemoryPlan::MemoryPlan(const Program& program) : offsets(program.temporaries().size()) {
  const std::vector<Tensor>& temporaries = program.temporaries();
  const Index length = std::ssize(program.instructions());
  std::unordered_map<const Block*, Life> lives;
  for (const Tensor& tensor : temporaries) lives[tensor.block().get()] = {};

  std::unordered_set<const Block*> lasting;
  for (Index at = 0; at < length; ++at) {
    const Instruction& instruction = program.instructions()[at];
    for (const Operand& operand : operands_of(instruction.op)) {
      const Block* block = operand.tensor.block().get();
      if (const auto found = lives.find(block); found != lives.end()) {
        Life& life = found->second;
        if (life.first < 0) life.first = at;
        // Reusing what the network lane touches would make computation wait for that lane.
        life.last = std::max(life.last, instruction.lane == Lane::network ? length - 1 : at);
      } else if (lasting.insert(block).second) {
        lasting_bytes += block->bytes;
      }
    }
  }

  std::vector<std::vector<std::size_t>> born(length);
  std::vector<std::vector<std::size_t>> dead(length);
  for (std::size_t i = 0; i < temporaries.size(); ++i) {
    const Life life = lives[temporaries[i].block().get()];
    if (life.first < 0) continue;
    born[life.first].push_back(i);
    dead[life.last].push_back(i);
  }

  const auto size = [&](std::size_t i) {
    return round_up(temporaries[i].bytes(), Device::kAlignment);
  };
  Pool pool;
  Index live = 0;
  for (Index at = 0; at < length; ++at) {
    for (const std::size_t i : born[at]) {
      offsets[i] = pool.take(size(i));
      live += size(i);
    }
    live_bytes.push_back(live);
    for (const std::size_t i : dead[at]) {
      pool.give_back(offsets[i], size(i));
      live -= size(i);
    }
  }
  pool_bytes = pool.peak();
}

}  // namespace lockstep
