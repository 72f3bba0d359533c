#include "layers/networks/described.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "kernels/base/error.h"

namespace lockstep {
namespace {

constexpr int kMostExtent = 1 << 28;
constexpr int kMostWindow = 1 << 14;
constexpr double kMostElements = 0x1p31;  // of a parameter, or of one sample's activation

void check_size(const Shape& shape) {
  double elements = 1;
  for (const Index extent : shape) elements *= static_cast<double>(extent);
  if (elements > kMostElements) reject("a tensor of {} is too large", shape.to_string());
}

// One layer with its inputs, and checked access to its settings.
struct Request {
  const Net& outer;  // for layers that name their tensors
  Net net;           // within the layer's name
  const DescribedLayer& layer;
  std::vector<Value> inputs;
  Index classes;

  const std::vector<Value>& exactly(std::size_t count) const {
    if (inputs.size() != count) reject("it has {} inputs, not {}", inputs.size(), count);
    return inputs;
  }
  const Value& x() const { return exactly(1)[0]; }
  const Value& image() const {
    if (x().shape.rank() != 3) reject("it needs an image, not {} values", x().shape.to_string());
    return x();
  }

  bool has(const std::string& key) const { return layer.settings.contains(key); }
  // `count` is 0 for any.
  const std::vector<double>& numbers(const std::string& key, std::size_t count = 0) const {
    if (!has(key) || layer.settings.at(key).empty() ||
        (count > 0 && layer.settings.at(key).size() != count))
      reject("its '{}' is missing or has the wrong length", key);
    return layer.settings.at(key);
  }
  std::vector<float> reals(const std::string& key, std::size_t count = 0) const {
    std::vector<float> values;
    for (const double value : numbers(key, count)) {
      if (!(std::abs(value) < 1e38)) reject("its '{}' is {}", key, value);
      values.push_back(static_cast<float>(value));
    }
    return values;
  }
  float real(const std::string& key, float otherwise) const {
    return has(key) ? reals(key, 1)[0] : otherwise;
  }
  std::vector<int> integers(const std::string& key, std::size_t count, int low, int high) const {
    std::vector<int> values;
    for (const double value : numbers(key, count)) {
      if (value < low || value > high || value != std::floor(value))
        reject("its '{}' is {}, not a whole number from {} to {}", key, value, low, high);
      values.push_back(static_cast<int>(value));
    }
    return values;
  }
  Pair pair(const std::string& key) const {
    if (!has(key)) return 1;
    const std::vector<int> both = integers(key, 2, 1, kMostWindow);
    return {both[0], both[1]};
  }

  // The head has none of its own, so that it can be trained for other classes.
  Index outputs() const {
    if (has("outputs")) return integers("outputs", 1, 1, kMostExtent)[0];
    return has("odds") && classes == 2 ? 1 : classes;
  }

  Window window() const {
    const Pair size = pair("window");
    const Pair stride = pair("stride");
    const Pair dilation = pair("dilation");
    const std::vector<int> padding =
        has("padding") ? integers("padding", 4, 0, kMostWindow) : std::vector<int>(4);
    const auto slide = [&](int axis, int taps, int step, int spread) {
      Slide result{(taps - 1) * spread + 1, step, padding[2 * axis], padding[2 * axis + 1]};
      if (result.size > kMostWindow) reject("its window is too large");
      if (has("same")) {
        const Index extent = image().shape[axis];
        const Index total =
            std::max<Index>((ceil_div(extent, step) - 1) * step + result.size - extent, 0);
        result.pad_before = static_cast<int>(total / 2);
        result.pad_after = static_cast<int>(total - total / 2);
      }
      if (std::max(result.pad_before, result.pad_after) >= result.size)
        reject("its padding is as large as its window");
      return result;
    };
    return {slide(0, size.rows, stride.rows, dilation.rows),
            slide(1, size.columns, stride.columns, dilation.columns)};
  }
};

Value conv(const Request& request) {
  const Value& x = request.image();
  const Window window = request.window();
  const int groups = request.has("groups") ? request.integers("groups", 1, 1, kMostExtent)[0] : 1;
  check_size({request.outputs(), window.rows.size, window.columns.size, x.channels() / groups});
  return request.outer.conv_over(request.layer.name, x, window,
                                 {.filters = request.outputs(),
                                  .dilation = request.pair("dilation"),
                                  .groups = groups,
                                  .bias = request.has("bias")});
}

Value dense(const Request& request) {
  check_size(request.x().shape.batched(request.outputs()));
  return request.outer.dense(request.layer.name, request.x(),
                             {.outputs = request.outputs(), .bias = request.has("bias")});
}

Value batch_norm(const Request& request) {
  const float epsilon = request.reals("epsilon", 1)[0];
  if (epsilon < 0) reject("its epsilon is negative");
  return request.outer.batch_norm(request.layer.name, request.x(), epsilon);
}

Value dropout(const Request& request) {
  const float rate = request.reals("rate", 1)[0];
  if (rate < 0 || rate >= 1) reject("its rate is {}", rate);
  return request.net.dropout(request.x(), rate);
}

Value reshape(const Request& request) {
  if (!request.has("shape"))
    return request.net.reshape(request.x(), {request.x().shape.elements()});
  const std::vector<int> extents = request.integers("shape", 3, 1, kMostExtent);
  const Shape shape{extents[0], extents[1], extents[2]};
  check_size(shape);
  return request.net.reshape(request.x(), shape);
}

Value permute(const Request& request) {
  const std::vector<int> order = request.integers("order", 3, 0, 2);
  return request.net.permute(request.image(), {order[0], order[1], order[2]});
}

Value pad(const Request& request) {
  const std::vector<int> sides = request.integers("padding", 4, -kMostWindow, kMostWindow);
  return request.net.pad(request.image(), {sides[0], sides[2]}, {sides[1], sides[3]});
}

// The softmax of (0, z) is (1 - sigmoid(z), sigmoid(z)).
Value odds(const Request& request) {
  return request.x().channels() == 1 ? request.net.pad_channels(request.x(), 1, 0) : request.x();
}

using R = const Request&;
const std::map<std::string, Value (*)(R)> kBuilders{
    {"conv", conv},
    {"dense", dense},
    {"batch-norm", batch_norm},
    {"dropout", dropout},
    {"reshape", reshape},
    {"permute", permute},
    {"pad", pad},
    {"odds", odds},
    {"relu", [](R r) { return r.net.relu(r.x()); }},
    {"rescale", [](R r) { return r.net.rescale(r.x(), r.reals("scale"), r.reals("shift")); }},
    {"add", [](R r) { return r.net.add(r.exactly(2)[0], r.exactly(2)[1]); }},
    {"multiply", [](R r) { return r.net.multiply(r.exactly(2)[0], r.exactly(2)[1]); }},
    {"concatenate", [](R r) { return r.net.concatenate(r.inputs); }},
    {"max-pool", [](R r) { return r.net.max_pool_over(r.image(), r.window()); }},
    {"average-pool", [](R r) { return r.net.average_pool_over(r.image(), r.window()); }},
    {"global-max-pool", [](R r) { return r.net.global_max_pool(r.image()); }},
    {"global-average-pool", [](R r) { return r.net.global_average_pool(r.image()); }}};

Value build(const Request& request) {
  const std::string& kind = request.layer.kind;
  if (kBuilders.contains(kind)) return kBuilders.at(kind)(request);
  const auto function = activation_named(kind);
  if (!function) reject("this release has no layer '{}'", kind);
  const float no_b = *function == Activation::Kind::rectifier ? INFINITY : 0;
  return request.net.activation(request.x(),
                                {*function, request.real("a", 1), request.real("b", no_b)});
}

// A value that nothing reads would get no gradient.
void check_whole(const Graph& graph, const Value& logits, Index classes) {
  if (logits.shape != Shape{classes})
    reject("it gives {} values, not {} logits", logits.shape.to_string(), classes);
  if (graph.parameters.empty()) reject("it has no weights");
  const std::vector<int> readers = graph.reader_counts();
  for (const Node& node : graph.nodes) {
    if ((readers[node.output.id] == 0) != (node.output.id == logits.id))
      reject("the output of {} leads nowhere", node.name);
  }
  std::set<std::string> names;
  for (const Parameter& parameter : graph.parameters) {
    if (!names.insert(parameter.name).second) reject("it has two tensors '{}'", parameter.name);
  }
}

}  // namespace

Value add_described(const Net& net, const DescribedLayer& layer, const std::vector<Value>& values,
                    Index classes) {
  try {
    Request request{net, net / layer.name, layer, {}, classes};
    if (layer.inputs.empty()) reject("it has no input");
    for (const int input : layer.inputs) {
      if (input < 0 || input >= std::ssize(values)) reject("it reads a layer that comes later");
      request.inputs.push_back(values[input]);
    }
    const Value y = build(request);
    check_size(y.shape);
    return y;
  } catch (const Error& error) {
    reject("{}", error.what());  // here a layer that fails is the file's fault
  }
}

void build_described(const Net& net, const Description& layers, Index classes) {
  const Graph& graph = net.graph();
  std::vector<Value> values{graph.input};
  std::string place;
  try {
    check_size(graph.input.shape);
    for (const DescribedLayer& layer : layers) {
      place = fmt::format(", at layer '{}'", layer.name);
      values.push_back(add_described(net, layer, values, classes));
    }
    place.clear();
    check_whole(graph, values.back(), classes);
  } catch (const Error& error) {
    reject("the imported network {} cannot be built for images of {} and {} classes{}: {}",
           graph.name, graph.input.shape.to_string(), classes, place, error.what());
  }
}

}  // namespace lockstep
