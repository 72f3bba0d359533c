#include "layers/networks/networks.h"

// Szegedy, Ioffe, Vanhoucke and Alemi, "Inception-v4, Inception-ResNet and the Impact of Residual
// Connections on Learning" (2017). Braces evaluate left to right, which fixes the parameter order.
namespace lockstep::networks {
namespace {

// The paper marks unpadded convolutions with a V, for "valid".
ConvOptions same(Index filters, Pair window) {
  return {.filters = filters, .window = window, .padding = {window.rows / 2, window.columns / 2}};
}
ConvOptions valid(Index filters, int stride = 1) {
  return {.filters = filters, .window = 3, .stride = stride};
}

Value unit(const Net& net, const Value& x, const ConvOptions& options) {
  return net.relu(net.batch_norm("bn", net.conv("conv", x, options), 1e-3F));
}

Value chain(const Net& net, Value x, std::initializer_list<ConvOptions> units) {
  int place = 0;
  for (const ConvOptions& options : units) x = unit(net / place++, x, options);
  return x;
}

Value reducing_pool(const Net& net, const Value& x) {
  return net.max_pool(x, {.window = 3, .stride = 2});
}

Value pooled_branch(const Net& net, const Value& x, Index filters) {
  return unit(net / 1, net.average_pool(x, {.window = 3, .stride = 1, .padding = 1}),
              same(filters, 1));
}

Value stem(const Net& net, Value x) {
  x = chain(net, x, {valid(32, 2), valid(32), same(64, 3)});
  x = (net / 3).concatenate({reducing_pool(net / 3, x), unit(net / "3.conv", x, valid(96, 2))});
  x = (net / 4).concatenate({
      chain(net / "4.branch0", x, {same(64, 1), valid(96)}),
      chain(net / "4.branch1", x, {same(64, 1), same(64, {1, 7}), same(64, {7, 1}), valid(96)}),
  });
  return (net / 5).concatenate({unit(net / "5.conv", x, valid(192, 2)), reducing_pool(net / 5, x)});
}

Value inception_a(const Net& net, const Value& x) {
  return net.concatenate({
      unit(net / "branch0", x, same(96, 1)),
      chain(net / "branch1", x, {same(64, 1), same(96, 3)}),
      chain(net / "branch2", x, {same(64, 1), same(96, 3), same(96, 3)}),
      pooled_branch(net / "branch3", x, 96),
  });
}

Value reduction_a(const Net& net, const Value& x) {
  return net.concatenate({
      unit(net / "branch0", x, valid(384, 2)),
      chain(net / "branch1", x, {same(192, 1), same(224, 3), valid(256, 2)}),
      reducing_pool(net, x),
  });
}

Value inception_b(const Net& net, const Value& x) {
  return net.concatenate({
      unit(net / "branch0", x, same(384, 1)),
      chain(net / "branch1", x, {same(192, 1), same(224, {1, 7}), same(256, {7, 1})}),
      chain(net / "branch2", x,
            {same(192, 1), same(192, {7, 1}), same(224, {1, 7}), same(224, {7, 1}),
             same(256, {1, 7})}),
      pooled_branch(net / "branch3", x, 128),
  });
}

Value reduction_b(const Net& net, const Value& x) {
  return net.concatenate({
      chain(net / "branch0", x, {same(192, 1), valid(192, 2)}),
      chain(net / "branch1", x,
            {same(256, 1), same(256, {1, 7}), same(320, {7, 1}), valid(320, 2)}),
      reducing_pool(net, x),
  });
}

Value inception_c(const Net& net, const Value& x) {
  std::vector<Value> parts{unit(net / "branch0", x, same(256, 1))};
  const auto fork = [&](const std::string& name, const Value& y) {
    parts.push_back(unit(net / (name + "a"), y, same(256, {1, 3})));
    parts.push_back(unit(net / (name + "b"), y, same(256, {3, 1})));
  };
  fork("branch1_1", unit(net / "branch1_0", x, same(384, 1)));
  Value y = unit(net / "branch2_0", x, same(384, 1));
  y = unit(net / "branch2_1", y, same(448, {3, 1}));
  fork("branch2_3", unit(net / "branch2_2", y, same(512, {1, 3})));
  parts.push_back(pooled_branch(net / "branch3", x, 256));
  return net.concatenate(parts);
}

}  // namespace

Value inception_v4(const Net& net, Value x, Index classes) {
  const Net features = net / "features";
  x = stem(features, x);
  int place = 6;
  for (int i = 0; i < 4; ++i) x = inception_a(features / place++, x);
  x = reduction_a(features / place++, x);
  for (int i = 0; i < 7; ++i) x = inception_b(features / place++, x);
  x = reduction_b(features / place++, x);
  for (int i = 0; i < 3; ++i) x = inception_c(features / place++, x);
  return net.dense("last_linear", net.dropout(net.global_average_pool(x), 0), {.outputs = classes});
}

}  // namespace lockstep::networks
