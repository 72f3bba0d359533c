#include "layers/networks/networks.h"

namespace lockstep::networks {

// The classic Keras example: two unpadded convolutions, and no batch norm.
Value mnist_cnn(const Net& net, Value x, Index classes) {
  x = net.relu(net.conv("conv1", x, {.filters = 32, .window = 3, .bias = true}));
  x = net.relu(net.conv("conv2", x, {.filters = 64, .window = 3, .bias = true}));
  x = net.dropout(net.max_pool(x, {}), 0.25F);
  x = net.dropout(net.relu(net.dense("fc1", x, {.outputs = 128})), 0.5F);
  return net.dense("fc2", x, {.outputs = classes});
}

}  // namespace lockstep::networks
