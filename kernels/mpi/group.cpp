#include "kernels/mpi/group.h"

#include <algorithm>
#include <cstring>
#include <functional>

#include "kernels/mpi/algorithms.h"

namespace lockstep::mpi {
namespace {

std::string_view name_of(Exchange exchange) {
  switch (exchange) {
    case Exchange::all_reduce:
      return "an all-reduce";
    case Exchange::reduce_scatter:
      return "a reduce-scatter";
    case Exchange::all_gather:
      return "an all-gather";
    case Exchange::all_to_all:
      return "an all-to-all";
    case Exchange::reduce:
      return "a reduce";
    case Exchange::broadcast:
      return "a broadcast";
  }
  return {};
}

// The longer of source and target; all_to_all's target.
Index count_of(const Collective& op) {
  return op.exchange == Exchange::reduce_scatter ? op.source.elements() : op.target.elements();
}

void place(std::span<float> target, const float* source) {
  if (!target.empty() && source != nullptr && source != target.data()) {
    std::memmove(target.data(), source, target.size_bytes());
  }
}

void all_to_all(Transfers& wire, const std::vector<int>& senders, const float* source,
                std::span<float> target) {
  const Parts<float> rows{target, static_cast<int>(senders.size())};
  const Index length = std::ssize(rows[0]);
  if (std::ranges::binary_search(senders, wire.rank())) {
    // Each sender begins with another receiver, so that they do not all queue at one.
    for (int ahead = 1; ahead < wire.size(); ++ahead) {
      const int to = (wire.rank() + ahead) % wire.size();
      wire.send(to, source + to * length, length);
    }
  }
  for (int row = 0; row < rows.count; ++row) {
    if (senders[row] == wire.rank()) {
      place(rows[row], source + wire.rank() * length);
    } else {
      wire.receive(senders[row], rows[row].data(), length);
    }
  }
  wire.wait();
}

template <class Combine>
void combine_all(const Group& group, std::string_view name, std::span<Index> values,
                 Combine combine) {
  std::vector<Index> scratch(all_reduce_scratch<Index>(std::ssize(values), group.size()));
  Transfers wire(group.handle(), name, 0);
  all_reduce(wire, values, scratch.data(), combine);
}

}  // namespace

int Group::rank() const { return handle_->rank; }
int Group::size() const { return handle_->size; }

Group Group::duplicate() const {
  barrier();  // MPI spins until all ranks have come
  const Waiting waiting("a new communicator of " + handle_->members);
  MPI_Comm copy = MPI_COMM_NULL;
  check(MPI_Comm_dup(handle_->comm, &copy));
  return Group(std::make_shared<Handle>(copy, handle_->members));
}

void Group::barrier() const {
  const char sent = 0;
  char received = 0;
  Transfers wire(*handle_, "a barrier", 0);
  for (int distance = 1; distance < size(); distance *= 2) {
    wire.receive((rank() + size() - distance) % size(), &received, 1);
    wire.send((rank() + distance) % size(), &sent, 1);
    wire.wait();
  }
}

Index Group::max(Index value) const {
  combine_all(*this, "an agreement", {&value, 1}, [](Index a, Index b) { return std::max(a, b); });
  return value;
}

void Group::sum(std::span<Index> values) const {
  combine_all(*this, "a sum of counts", values, std::plus());
}

std::string Group::broadcast(const std::string& bytes, int root) const {
  Index length = std::ssize(bytes);
  std::string result = rank() == root ? bytes : "";
  Transfers wire(*handle_, name_of(Exchange::broadcast), 0);
  broadcast_from(wire, root, std::span(&length, 1));
  result.resize(length);
  broadcast_from(wire, root, std::span<char>(result));
  return result;
}

std::vector<std::string> Group::all_gather(const std::string& bytes) const {
  std::vector<Index> lengths(size());
  std::string padded;
  Transfers wire(*handle_, name_of(Exchange::all_gather), 0);
  lengths[rank()] = std::ssize(bytes);
  all_gather_parts(wire, std::span(lengths));

  const Index longest = std::ranges::max(lengths);
  padded.resize(longest * size());
  bytes.copy(padded.data() + longest * rank(), bytes.size());
  all_gather_parts(wire, std::span<char>(padded));

  std::vector<std::string> result(size());
  for (int from = 0; from < size(); ++from) {
    result[from] = padded.substr(longest * from, lengths[from]);
  }
  return result;
}

Index Group::scratch_bytes(const Collective& op) const {
  if (size() == 1) return 0;
  const Index count = count_of(op);
  Index floats = 0;
  if (op.exchange == Exchange::all_reduce) floats = all_reduce_scratch<float>(count, size());
  if (op.exchange == Exchange::reduce_scatter)
    floats = reduce_scatter_scratch<float>(count, size());
  if (op.exchange == Exchange::reduce) floats = count;
  return floats * Index{sizeof(float)};
}

void Group::run(const Collective& op, float* source, float* target, std::byte* scratch) const {
  const std::span result(target, op.target.elements());
  if (size() == 1) return place(result, source);

  auto* const spare = reinterpret_cast<float*>(scratch);
  Transfers wire(*handle_, name_of(op.exchange), count_of(op) * Index{sizeof(float)});
  switch (op.exchange) {
    case Exchange::all_reduce:
      place(result, source);
      return all_reduce(wire, result, spare, std::plus());
    case Exchange::reduce_scatter: {
      const Parts<float> parts{std::span(source, op.source.elements()), size()};
      reduce_scatter(wire, parts.data, spare, std::plus());
      return place(result, parts[rank()].data());
    }
    case Exchange::all_gather:
      place(Parts<float>{result, size()}[rank()], source);
      return all_gather_parts(wire, result);
    case Exchange::all_to_all:
      return all_to_all(wire, op.senders, source, result);
    case Exchange::reduce:
      place(result, source);
      return reduce_to_first(wire, result, spare, std::plus());
    case Exchange::broadcast:
      if (rank() == 0) place(result, source);
      return broadcast_from(wire, 0, result);
  }
}

}  // namespace lockstep::mpi
