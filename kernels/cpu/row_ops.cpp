#include "kernels/cpu/row_ops.h"

#include <bit>
#include <cstdint>

#include "kernels/cpu/team.h"

namespace lockstep::cpu {
namespace {

constexpr Index kPieceValues = 4096;

RowKernel plan_row_op(const Op& op) {
  return std::visit(
      [](const auto& request) {
        if constexpr (requires { plan_by_rows(request); }) return plan_by_rows(request);
        return RowKernel();
      },
      op);
}

}  // namespace

RowOps::RowOps(const Chain& chain, Chain::Side side, WorkspaceLayout& layout)
    : tensors_(chain.tensors_beside(side)),
      rows_(tensors_[0].shape().rows()),
      channels_(tensors_[0].shape().channels()),
      distances_(tensors_.size()) {
  Index piece_rows = ceil_div(kPieceValues, channels_);
  for (const Op& op : chain.row_ops(side)) {
    const RowKernel& kernel = kernels_.emplace_back(plan_row_op(op));
    slots_.push_back(layout.add<std::byte>(kernel.workspace_bytes));
    piece_rows = std::max(piece_rows, kernel.unit);
  }
  piece_shift_ = static_cast<int>(std::bit_width(static_cast<std::uint64_t>(piece_rows - 1)));
  pieces_ = std::vector<Piece>(ceil_div(rows_, Index{1} << piece_shift_));
}

void RowOps::begin(std::byte* workspace) {
  workspace_ = workspace;
  for (Piece& piece : pieces_) {
    piece.state.store(kWaiting, std::memory_order_relaxed);
    piece.finished_values.store(0, std::memory_order_relaxed);
  }
  const auto address = [&](std::size_t i) { return std::bit_cast<Index>(tensors_[i].data()); };
  for (std::size_t i = 0; i < tensors_.size(); ++i) distances_[i] = address(i) - address(0);
}

void RowOps::run_the_rest() {
  if (std::ranges::all_of(pieces_, [](const Piece& piece) { return piece.state == kDone; })) return;
  share_out(std::ssize(pieces_), channels_ << piece_shift_, [&](Range share) {
    for (Index piece = share.first; piece < share.end(); ++piece) run_if_waiting(piece);
  });
}

void RowOps::end() {
  run_the_rest();
  for (std::size_t i = 0; i < kernels_.size(); ++i) kernels_[i].finish(slots_[i].in(workspace_));
}

Range RowOps::rows_of(Index piece) const {
  const Index first = piece << piece_shift_;
  return {first, std::min(Index{1} << piece_shift_, rows_ - first)};
}

void RowOps::run_if_waiting(Index piece) {
  std::atomic<State>& state = pieces_[piece].state;
  State waiting = kWaiting;
  if (state != kWaiting || !state.compare_exchange_strong(waiting, kRunning)) return;
  for (std::size_t i = 0; i < kernels_.size(); ++i)
    kernels_[i].run(rows_of(piece), slots_[i].in(workspace_));
  state = kDone;
  state.notify_all();
}

void RowOps::need(Range rows) {
  if (rows.count <= 0) return;
  const Index first = rows.first >> piece_shift_, last = (rows.end() - 1) >> piece_shift_;
  for (Index piece = first; piece <= last; ++piece) run_if_waiting(piece);
  for (Index piece = first; piece <= last; ++piece) pieces_[piece].state.wait(kRunning);
}

void RowOps::note_finished(Range rows, Index channels) {
  for (Index row = rows.first; row < rows.end();) {
    const Index piece = row >> piece_shift_;
    const Range whole = rows_of(piece);
    const Index end = std::min(whole.end(), rows.end());
    const Index finished = pieces_[piece].finished_values += (end - row) * channels;
    if (finished == whole.count * channels_) run_if_waiting(piece);
    row = end;
  }
}

Ahead RowOps::ahead(Range rows) const {
  const auto next_start = [&](Index row) {
    return std::min(round_up(row, Index{1} << piece_shift_), rows_);
  };
  const Index first = next_start(rows.first);
  return {tensors_[0].data<float>() + first * channels_,
          (next_start(rows.end()) - first) * channels_, distances_};
}

}  // namespace lockstep::cpu
