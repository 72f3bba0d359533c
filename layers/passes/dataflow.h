#pragma once

#include <set>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "kernels/base/overlap.h"
#include "layers/graph/program.h"

namespace lockstep {

inline bool are_one(const Tensor& a, const Tensor& b) {
  return a.block() == b.block() && a.offset() == b.offset() && a.shape() == b.shape();
}

// Which instructions of a program touch which tensors. A place is an instruction's index, and a
// user of a tensor is any instruction that touches its block.
class Dataflow {
 public:
  static constexpr Index kNowhere = -1;

  // The program must keep its instructions as long as this is asked.
  explicit Dataflow(const Program& program);

  // Null if the place is nowhere, or holds another op.
  template <class Request>
  const Request* find(Index place) const {
    return place == kNowhere ? nullptr : std::get_if<Request>(&instructions_[place].op);
  }

  std::vector<Index> users(const Tensor& tensor) const;
  Index user_before(const Tensor& tensor, Index place) const;
  Index user_after(const Tensor& tensor, Index place) const;
  // Whether it is a temporary with just these users.
  bool is_private(const Tensor& tensor, const std::vector<Index>& places) const;
  // Whether an instruction can run at `to` instead, if those at `companions` do not count.
  bool can_move(Index from, Index to, const std::set<Index>& companions) const;

 private:
  struct Access {
    Index place;
    Range bytes;
    bool writes;
  };

  const std::vector<Instruction>& instructions_;
  std::unordered_map<const Block*, std::vector<Access>> accesses_;  // in the order of places
  std::unordered_set<const Block*> temporaries_;
};

}  // namespace lockstep
