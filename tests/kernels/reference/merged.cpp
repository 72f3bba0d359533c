#include <cmath>
#include <functional>
#include <map>
#include <string>

#include "kernels/api/merging.h"
#include "tests/kernels/reference/reference.h"

namespace lockstep::test {
namespace {

Expectations reference_of_part(const Op& part) {
  Expectations expect;
  std::visit(
      [&]<class Request>(const Request& op) {
        if constexpr (std::is_constructible_v<Merged::Part, Request>) reference(op, expect);
      },
      part);
  return expect;
}

bool is_long_sum(const Op& op) {
  return std::holds_alternative<ConvForward>(op) || std::holds_alternative<ConvBackwardData>(op) ||
         std::holds_alternative<DenseForward>(op) || std::holds_alternative<Moments>(op) ||
         std::holds_alternative<ChannelSums>(op);
}

std::map<std::string, double> typical_values(const Expectations& expect) {
  std::map<std::string, double> squares, counts;
  for (const Expectation& value : expect.all()) {
    squares[value.label] += value.value * value.value;
    ++counts[value.label];
  }
  for (auto& [label, sum] : squares) sum = std::sqrt(sum / counts[label]);
  return squares;
}

}  // namespace

// The references of the parts in turn, each on the results of those before. The cases keep every
// activation in between exact in 16 bits, so only a long sum passes an error on, and what follows
// one gets the bound of a convolution on top of its own.
void reference(const Merged& op, Expectations& expect) {
  const Tensor room(DType::u8, {inner_bytes(op)});
  const auto bytes = std::make_shared<std::vector<std::byte>>(room.bytes());
  room.block()->memory = {bytes, bytes->data()};
  const std::less<const void*> is_below;
  bool follows_a_sum = false;
  for (const Op& part : plain_ops_of(op, room)) {
    const Expectations of_part = reference_of_part(part);
    std::map<std::string, double> typical = typical_values(of_part);
    for (Expectation result : of_part.all()) {
      encode(result.dtype, result.value, const_cast<void*>(result.address));
      if (!is_below(result.address, bytes->data()) &&
          is_below(result.address, bytes->data() + bytes->size()))
        continue;
      if (follows_a_sum) result.tolerance += 5e-5 * typical[result.label];
      // That error may tip a conversion the other way.
      if (follows_a_sum && std::holds_alternative<Convert>(part))
        result.tolerance += 2 * rounding_of(result.dtype) * std::abs(result.value);
      expect.add(result);
    }
    follows_a_sum = follows_a_sum || is_long_sum(part);
  }
}

}  // namespace lockstep::test
