#include <algorithm>

#include "kernels/base/format.h"
#include "tests/kernels/cases/cases.h"
#include "tests/kernels/reference/reference.h"

namespace lockstep::test {
namespace {

void add_scope(Cases& cases, const Topology& topology, Scope scope, Index part, DType dtype) {
  const std::vector<int> members = ranks_in(scope, topology);
  const int ranks = static_cast<int>(members.size());
  const auto own = static_cast<int>(std::ranges::find(members, topology.rank) - members.begin());
  const auto blank = [=](Index size) { return TensorMaker::blank(dtype, {size}); };
  const auto source = [dtype, rank = topology.rank](const Tensor& tensor) {
    return filled(tensor, [&](Index i) { return source_value(rank, i, dtype); });
  };
  const auto add = [&](Exchange exchange, const std::string& form, const std::vector<int>& senders,
                       const Tensor& from, const Tensor& to) {
    cases.push_back(
        {fmt::format("{}{} {} {}", name_of(exchange, scope), form, part, name_of(dtype)),
         [=](TensorMaker&) -> Op {
           return Collective{exchange, scope, senders, from, to};
         }});
  };

  for (const Exchange exchange : {Exchange::all_reduce, Exchange::reduce, Exchange::broadcast}) {
    const Tensor values = source(blank(part));
    add(exchange, "", {}, values, values);
  }
  add(Exchange::reduce_scatter, "", {}, source(blank(ranks * part)), blank(part));
  const Tensor summed = source(blank(ranks * part));
  add(Exchange::reduce_scatter, " in place", {}, summed, summed.slice(own * part, part));
  add(Exchange::all_gather, "", {}, source(blank(part)), blank(ranks * part));
  const Tensor whole = blank(ranks * part);
  add(Exchange::all_gather, " in place", {}, source(whole.slice(own * part, part)), whole);
  for (const int first_sender : {0, ranks / 2}) {
    std::vector<int> senders;
    for (int rank = first_sender; rank < ranks; ++rank) senders.push_back(rank);
    add(Exchange::all_to_all, " from " + std::to_string(first_sender), senders,
        own >= first_sender ? source(blank(ranks * part)) : Tensor(),
        TensorMaker::blank(dtype, {std::ssize(senders), part}));
  }
}

}  // namespace

std::vector<OpCase> collective_cases(const Topology& topology) {
  Cases cases;
  for (const Scope scope : {Scope::world, Scope::node, Scope::cross}) {
    for (const DType dtype : kPrecisions) {
      for (const Index part : {3, 1032}) add_scope(cases, topology, scope, part, dtype);
    }
  }
  return cases;
}

}  // namespace lockstep::test
