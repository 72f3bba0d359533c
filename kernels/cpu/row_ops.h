#pragma once

#include <atomic>
#include <vector>

#include "kernels/api/chain.h"
#include "kernels/cpu/conv/ahead.h"
#include "kernels/cpu/row_kernel.h"

namespace lockstep::cpu {

// Runs the row ops on one side of a Chain while its product runs. Rows go through all of them in
// pieces that fit the cache. A piece is done by whichever thread first needs it, or last adds to
// it.
class RowOps {
 public:
  RowOps(const Chain& chain, Chain::Side side, WorkspaceLayout& layout);

  // These three come before and after the product, outside its Team::run.
  void begin(std::byte* workspace);
  void run_the_rest();
  void end();

  // For a source: returns once these rows are made.
  void need(Range rows);
  // For a target: so many more channels of these rows are final.
  void note_finished(Range rows, Index channels);
  // What the ops touch on the pieces that start within these rows.
  Ahead ahead(Range rows) const;

 private:
  enum State { kWaiting, kRunning, kDone };
  struct Piece {
    std::atomic<State> state;
    std::atomic<Index> finished_values;
  };

  Range rows_of(Index piece) const;
  void run_if_waiting(Index piece);

  std::vector<Tensor> tensors_;
  Index rows_, channels_;
  std::vector<RowKernel> kernels_;
  std::vector<Slot<std::byte>> slots_;  // of the kernels
  int piece_shift_ = 0;                 // a piece has two to this many rows
  std::vector<Piece> pieces_;
  std::vector<Index> distances_;  // of the tensors from the first
  std::byte* workspace_ = nullptr;
};

}  // namespace lockstep::cpu
