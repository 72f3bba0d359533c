#include "layers/networks/networks.h"

namespace lockstep::networks {

// The default network: five 3x3 convolutions and two dense layers, with batch norm.
Value convnet(const Net& net, Value x, Index classes) {
  const auto stage = [&](const std::string& number, const Value& input, Index filters) {
    const Value y =
        net.conv("conv" + number, input, {.filters = filters, .window = 3, .padding = 1});
    return net.relu(net.batch_norm("bn" + number, y));
  };
  x = net.max_pool(stage("1", x, 16), {});
  x = net.max_pool(stage("3", stage("2", x, 32), 32), {});
  x = net.max_pool(stage("5", stage("4", x, 64), 64), {});
  x = net.relu(net.batch_norm("bn6", net.dense("fc1", x, {.outputs = 128, .bias = false})));
  return net.dense("fc2", x, {.outputs = classes});
}

}  // namespace lockstep::networks
