#include "kernels/api/chain.h"

#include "kernels/base/error.h"
#include "tests/kernels/cases/cases.h"

namespace lockstep::test {
namespace {

constexpr Activation kLeaky{Activation::Kind::rectifier, 0.25F, 6};

Tensor per_channel(TensorMaker& make, const Tensor& tensor) {
  return make.vector({tensor.shape().channels()});
}

// Each is listed from the product outwards. The makers find NaN in what they are to write.
std::vector<Op> forward_makers(TensorMaker& make, const Tensor& x) {
  const Shape& shape = x.shape();
  const Tensor normalised = make.blank(shape);
  return {Activate{kLeaky, normalised, filled(x, [](Index) { return NAN; })},
          Affine{true, make.normal(shape), per_channel(make, x), per_channel(make, x),
                 make.normal(shape), normalised, TensorMaker::blank(DType::u8, mask_shape(shape))}};
}

std::vector<Op> backward_makers(TensorMaker& make, const Tensor& dy) {
  const Shape& shape = dy.shape();
  return {AffineBackward{make.normal(shape), make.mask(shape), make.normal(shape),
                         make.vector({3, shape.channels()}),
                         filled(dy, [](Index) { return NAN; })}};
}

std::vector<Op> forward_takers(TensorMaker& make, const Tensor& y) {
  const Tensor shifted = make.blank(y.shape());
  return {Affine{.x = y, .shift = per_channel(make, y), .y = shifted},
          Moments{shifted, TensorMaker::blank_vector({3, y.shape().channels()})}};
}

std::vector<Op> backward_takers(TensorMaker& make, const Tensor& dx) {
  const Shape &shape = dx.shape(), vector{shape.channels()};
  const Tensor gated = make.blank(shape), x = make.normal(shape);
  return {ActivateBackward{kLeaky, dx, x, gated},
          ChannelSums{gated, make.mask(shape), x, per_channel(make, dx),
                      TensorMaker::blank_vector(vector), TensorMaker::blank_vector(vector)}};
}

}  // namespace

std::optional<Merged> chain_around(const Op& product, TensorMaker& make) {
  std::optional<Chain> chain = Chain::of(product);
  if (!chain || std::holds_alternative<Merged>(product)) return std::nullopt;
  for (const Chain::Side side : {Chain::kX, Chain::kY}) {
    const Tensor tensor = chain->tensor_at(side);
    if (tensor.shape().rows() < Chain::kLeastRows) return std::nullopt;
    const bool is_target = chain->is_target(side), is_x = side == Chain::kX;
    const auto make_ops = is_target ? (is_x ? backward_takers : forward_takers)
                                    : (is_x ? forward_makers : backward_makers);
    for (const Op& op : make_ops(make, tensor)) {
      if (!(is_target ? chain->try_append(op) : chain->try_prepend(op)))
        fail("{} does not join the chain of {}", name_of(op), name_of(product));
    }
  }
  return chain->merged();
}

void add_chain_cases(Cases& cases) {
  const Slide slide{3, 1, 1, 1};
  const Window window{slide, slide};
  const Shape x{2, 5, 6, 8}, filter{11, 3, 3, 8}, y{2, 5, 6, 11};
  const auto add = [&](const std::string& name, const std::function<Op(TensorMaker&)>& product) {
    cases.push_back({"merged chain around " + name, [=](TensorMaker& make) -> Op {
                       const std::optional<Merged> chain = chain_around(product(make), make);
                       if (!chain) fail("{} takes no chain", name);
                       return *chain;
                     }});
  };
  add("conv", [=](TensorMaker& make) {
    return ConvForward{window, 1, make.blank(x), make.normal(filter), make.blank(y)};
  });
  add("conv-backward-data", [=](TensorMaker& make) {
    return ConvBackwardData{window, 1, make.blank(y), make.normal(filter), make.blank(x)};
  });
  add("conv-backward-filter", [=](TensorMaker& make) {
    return ConvBackwardFilter{window, 1, make.blank(x), make.blank(y), make.blank(filter)};
  });
  add("dense", [](TensorMaker& make) {
    return DenseForward{make.blank({9, 24}), make.normal({16, 24}), make.blank({9, 16})};
  });
}

}  // namespace lockstep::test
