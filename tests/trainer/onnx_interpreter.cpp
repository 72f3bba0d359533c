#include "tests/trainer/onnx_interpreter.h"

#include <onnx.pb.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <functional>

#include "kernels/base/error.h"
#include "tests/trainer/process.h"

namespace lockstep::testing {
namespace {

namespace onnx = io::proto::onnx;
using Place = std::array<Index, 4>;

onnx::Model parse(const std::filesystem::path& path) {
  onnx::Model model;
  if (!model.ParseFromString(read_text(path))) fail("{} is no ONNX file", path.string());
  return model;
}

bool is_inside(const Array& array, const Place& place) {
  for (int axis = 0; axis < array.shape.rank(); ++axis) {
    if (place[axis] < 0 || place[axis] >= array.shape[axis]) return false;
  }
  return true;
}

// Zero outside.
double at(const Array& array, const Place& place) {
  Index index = 0;
  for (int axis = 0; axis < array.shape.rank(); ++axis)
    index = index * array.shape[axis] + place[axis];
  return is_inside(array, place) ? array.values[index] : 0;
}

Array tabulate(const Shape& shape, const std::function<double(Place)>& value_at) {
  Array result{shape};
  for (Index i = 0; i < shape.elements(); ++i) {
    Place place{};
    Index rest = i;
    for (int axis = shape.rank() - 1; axis >= 0; rest /= shape[axis--])
      place[axis] = rest % shape[axis];
    result.values.push_back(value_at(place));
  }
  return result;
}

struct Step {
  const onnx::Node& node;
  std::vector<Array> in;

  const onnx::Attribute* find(const std::string& name) const {
    for (const onnx::Attribute& attribute : node.attribute()) {
      if (attribute.name() == name) return &attribute;
    }
    return nullptr;
  }
  Index list(const std::string& name, int i, Index otherwise = 1) const {
    return find(name) != nullptr ? find(name)->ints(i) : otherwise;
  }
  double real(const std::string& name) const { return find(name)->f(); }
  Index whole(int input, int i) const { return static_cast<Index>(in.at(input).values.at(i)); }
};

// Convolutions and pools.
Array slide(const Step& step, const std::string& type) {
  const Array& x = step.in[0];
  const bool is_conv = type == "Conv";
  const bool is_max = type.ends_with("MaxPool");
  const Place size{step.list("kernel_shape", 0, x.shape[2]),
                   step.list("kernel_shape", 1, x.shape[3])};
  Shape shape = x.shape.with(1, is_conv ? step.in[1].shape[0] : x.shape[1]);
  for (int i = 0; i < 2; ++i) {
    const Index room = x.shape[2 + i] + step.list("pads", i, 0) + step.list("pads", 2 + i, 0);
    shape[2 + i] =
        (room - (size[i] - 1) * step.list("dilations", i) - 1) / step.list("strides", i) + 1;
  }
  const Index depth = is_conv ? step.in[1].shape[1] : 1;
  const Index group_outputs = is_conv ? shape[1] / step.find("group")->i() : 1;
  const Place stride{step.list("strides", 0), step.list("strides", 1)};
  const Place spread{step.list("dilations", 0), step.list("dilations", 1)};
  const Place pad{step.list("pads", 0, 0), step.list("pads", 1, 0)};
  return tabulate(shape, [&](Place out) {
    double sum = 0, count = 0, largest = -INFINITY;
    for (Index tap = 0; tap < depth * size[0] * size[1]; ++tap) {
      const Index c = tap / size[1] / size[0], i = tap / size[1] % size[0], j = tap % size[1];
      const Place from{out[0], out[1] / group_outputs * depth + c,
                       out[2] * stride[0] + i * spread[0] - pad[0],
                       out[3] * stride[1] + j * spread[1] - pad[1]};
      if (!is_inside(x, from)) continue;
      sum += at(x, from) * (is_conv ? at(step.in[1], {out[1], c, i, j}) : 1);
      largest = std::max(largest, at(x, from));
      ++count;
    }
    return is_conv ? sum : is_max ? largest : sum / count;
  });
}

Array moved(const Step& step, const std::string& type) {
  const Array& x = step.in[0];
  Shape shape = x.shape;
  if (type == "Flatten") return {{shape[0], shape.elements() / shape[0]}, x.values};
  if (type == "Reshape")
    return {{shape[0], step.whole(1, 1), step.whole(1, 2), step.whole(1, 3)}, x.values};
  if (type == "Concat") {
    for (std::size_t i = 1; i < step.in.size(); ++i) shape[1] += step.in[i].shape[1];
    return tabulate(shape, [&](Place place) {
      auto part = step.in.begin();
      for (; place[1] >= part->shape[1]; ++part) place[1] -= part->shape[1];
      return at(*part, place);
    });
  }
  Place order{0, 1, 2, 3}, first{};
  for (int i = 0; i < shape.rank(); ++i) {
    if (type == "Transpose") {
      order[i] = step.list("perm", i);
      shape[i] = x.shape[order[i]];
    } else if (type == "Pad") {
      first[i] = -step.whole(1, i);
      shape[i] += step.whole(1, i) + step.whole(1, shape.rank() + i);
    } else if (type != "Slice") {
      fail("the test's interpreter lacks {}", type);
    } else if (i < step.in[3].shape[0]) {
      const auto axis = static_cast<int>(step.whole(3, i));
      const Index end = step.whole(2, i);
      first[axis] = step.whole(1, i);
      shape[axis] = (end < 0 ? shape[axis] + end : std::min(end, shape[axis])) - first[axis];
    }
  }
  return tabulate(shape, [&](Place place) {
    Place from{};
    for (int i = 0; i < shape.rank(); ++i) from[order[i]] = place[i] + first[i];
    return at(x, from);
  });
}

// `y` is the second input's value, if there is one.
std::function<double(double, double)> pointwise(const Step& s, const std::string& type) {
  using D = double;
  const std::map<std::string, std::function<D(D, D)>> functions{
      {"Add", [](D x, D y) { return x + y; }},
      {"Mul", [](D x, D y) { return x * y; }},
      {"Div", [](D x, D y) { return x / y; }},
      {"Min", [](D x, D y) { return std::min(x, y); }},
      {"Clip", [&s](D x, D y) { return std::clamp(x, y, s.in[2].values[0]); }},
      {"Relu", [](D x, D) { return std::max(x, 0.0); }},
      {"LeakyRelu", [&s](D x, D) { return x < 0 ? s.real("alpha") * x : x; }},
      {"Elu", [&s](D x, D) { return x < 0 ? s.real("alpha") * std::expm1(x) : x; }},
      {"Selu",
       [&s](D x, D) { return s.real("gamma") * (x < 0 ? s.real("alpha") * std::expm1(x) : x); }},
      {"HardSigmoid",
       [&s](D x, D) { return std::clamp(s.real("alpha") * x + s.real("beta"), 0.0, 1.0); }},
      {"Sigmoid", [](D x, D) { return 1 / (1 + std::exp(-x)); }},
      {"Softplus", [](D x, D) { return std::log1p(std::exp(x)); }},
      {"Softsign", [](D x, D) { return x / (1 + std::abs(x)); }},
      {"Tanh", [](D x, D) { return std::tanh(x); }},
      {"Erf", [](D x, D) { return std::erf(x); }},
      {"Exp", [](D x, D) { return std::exp(x); }}};
  return functions.contains(type) ? functions.at(type) : nullptr;
}

Array run(const Step& step) {
  const std::string& type = step.node.op_type();
  const Array& x = step.in[0];
  if (type == "Conv" || type.ends_with("Pool")) return slide(step, type);
  if (type == "Gemm" && step.find("transB")->i() == 1) {
    return tabulate({x.shape[0], step.in[1].shape[0]}, [&](Place out) {
      double sum = 0;
      for (Index i = 0; i < x.shape[1]; ++i)
        sum += at(x, {out[0], i}) * at(step.in[1], {out[1], i});
      return sum;
    });
  }
  if (type == "BatchNormalization") {
    return tabulate(x.shape, [&](Place place) {
      const auto of = [&](int input) { return step.in[input].values.at(place[1]); };
      return (at(x, place) - of(3)) / std::sqrt(of(4) + step.real("epsilon")) * of(1) + of(2);
    });
  }
  const auto function = pointwise(step, type);
  if (!function) return moved(step, type);
  const Array& y = step.in[step.in.size() > 1 ? 1 : 0];
  return tabulate(x.shape, [&](Place place) {
    Place from{};  // broadcasting aligns the last axes
    for (int i = 0; i < y.shape.rank(); ++i)
      from[i] = y.shape[i] == 1 ? 0 : place[i + x.shape.rank() - y.shape.rank()];
    return function(at(x, place), at(y, from));
  });
}

template <class Element>
std::vector<double> values_in(const std::string& bytes) {
  std::vector<Element> values(bytes.size() / sizeof(Element));
  std::memcpy(values.data(), bytes.data(), bytes.size());
  return {values.begin(), values.end()};
}

}  // namespace

Array run_onnx(const std::filesystem::path& path, const Array& input) {
  const onnx::Model model = parse(path);
  const onnx::Graph& graph = model.graph();
  const auto& dimensions = graph.input(0).type().tensor_type().shape().dim();
  for (int axis = 0; axis < 4; ++axis) {
    if (dimensions.at(axis).dim_value() != (axis == 0 ? 0 : input.shape[axis]))
      fail("{} does not take {}", path.string(), input.shape.to_string());
  }
  std::map<std::string, Array> values{{graph.input(0).name(), input}};
  for (const onnx::Tensor& tensor : graph.initializer()) {
    const std::vector<Index> extents(tensor.dims().begin(), tensor.dims().end());
    values[tensor.name()] = {Shape(extents), tensor.data_type() == 1
                                                 ? values_in<float>(tensor.raw_data())
                                                 : values_in<Index>(tensor.raw_data())};
  }
  for (const onnx::Node& node : graph.node()) {
    Step step{node};
    for (const std::string& name : node.input()) step.in.push_back(values.at(name));
    if (!values.emplace(node.output(0), run(step)).second)
      fail("two values are {}", node.output(0));
  }
  return values.at(graph.output(0).name());
}

std::map<std::string, std::string> onnx_metadata(const std::filesystem::path& path) {
  const onnx::Model model = parse(path);
  std::map<std::string, std::string> metadata;
  for (const auto& property : model.metadata_props()) metadata[property.key()] = property.value();
  return metadata;
}

}  // namespace lockstep::testing
