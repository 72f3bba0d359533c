// Activations, arithmetic, and the layers that do nothing at inference.

#include <algorithm>

#include "kernels/base/error.h"
#include "src/model/keras/translation.h"

namespace lockstep::keras {
namespace {

Flow softmax(const Flow& x, Index axis) {
  if (axis < 0) axis += x.rank + 1;
  if (x.after_softmax) reject("it repeats the softmax of {}", x.origin);
  if (axis < 1 || axis > x.rank || x.keras_extents()[axis - 1] != x.shape.elements())
    reject("its softmax gives several results for each image, so the model is not a classifier");
  Flow y = x;
  y.after_softmax = true;
  return y;
}

Flow function(const Call& call, const Flow& x, const std::string& name) {
  constexpr double kSeluAlpha = 1.6732632423543772;
  constexpr double kSeluScale = 1.0507009873554805;
  const double hard_slope = call.out.model.major_version >= 3 ? 1.0 / 6 : 0.2;
  if (name == "linear") return x;
  if (name == "softmax" || name == "log_softmax") return softmax(x, -1);
  if (name == "relu6") return call.add("rectifier", {x}, {{"a", {0}}, {"b", {6}}});
  if (name == "leaky_relu") return call.add("rectifier", {x}, {{"a", {0.2}}});
  if (name == "elu" || name == "celu") return call.add("elu", {x}, {{"a", {1}}, {"b", {1}}});
  if (name == "selu") return call.add("elu", {x}, {{"a", {kSeluAlpha}}, {"b", {kSeluScale}}});
  if (name == "hard_sigmoid") return call.add("hard-sigmoid", {x}, {{"a", {hard_slope}}});
  if (name == "hard_silu" || name == "hard_swish")
    return call.add("hard-swish", {x}, {{"a", {1.0 / 6}}});
  if (name == "silu") return call.add("swish", {x});
  for (const char* same : {"relu", "swish", "sigmoid", "tanh", "gelu", "softplus", "softsign",
                           "mish", "exponential"}) {
    if (name == same) return call.add(name, {x});
  }
  reject("its activation '{}' is not supported", name);
}

Flow rectifier(const Call& call) {
  const io::KerasSettings& settings = call.settings;
  if (settings.number("threshold", 0) != 0) reject("a threshold other than 0 is not supported");
  Settings values{{"a", {settings.number("negative_slope", 0)}}};
  if (settings.contains("max_value")) values["b"] = {settings.number("max_value")};
  if (values == Settings{{"a", {0}}}) return call.add("relu", {call.x()});
  return call.add("rectifier", {call.x()}, values);
}

Flow leaky(const Call& call) {
  const double slope = call.settings.number("negative_slope", call.settings.number("alpha", 0.3));
  return call.add("rectifier", {call.x()}, {{"a", {slope}}});
}

Flow elu(const Call& call) {
  return call.add("elu", {call.x()}, {{"a", {call.settings.number("alpha", 1)}}, {"b", {1}}});
}

Flow softmax_layer(const Call& call) { return softmax(call.x(), call.integers("axis", 1, -1)[0]); }

Flow scaled(const Call& call, const Flow& x, double scale, double shift = 0) {
  return call.add("rescale", {x}, {{"scale", {scale}}, {"shift", {shift}}});
}

// Lists lie along the last axis, or in Keras 3 along the first if a global setting says so.
Flow rescaling(const Call& call) {
  const std::vector<double> scales = call.settings.numbers("scale");
  const std::vector<double> shifts = call.settings.numbers("offset", {0});
  const Index count = std::max(std::ssize(scales), std::ssize(shifts));
  const Flow& x = call.x();
  if (count > 1 && x.channels_first && x.keras_extents().back() == count)
    reject("its lists could mean the channels or the columns");
  return call.add("rescale", {x}, {{"scale", scales}, {"shift", shifts}});
}

// As in `x / 127.5 - 1`, or `1 - x`.
Flow with_number(const Call& call, char sign) {
  const bool is_first = call.arguments.contains("x");
  if (!is_first && !call.arguments.contains("y"))
    reject("one of its operands is neither a tensor nor a number");
  const double number = call.arguments.number(is_first ? "x" : "y");
  if (sign == '+') return scaled(call, call.x(), 1, number);
  if (sign == '*') return scaled(call, call.x(), number);
  if (sign == '-') return scaled(call, call.x(), is_first ? -1 : 1, is_first ? number : -number);
  if (number == 0) reject("it divides by zero");
  return scaled(call, call.x(), 1 / number);
}

// A layer that joins tensors, or an operator.
Flow arithmetic(const Call& call, char sign) {
  if (sign == '/' && (call.inputs.size() > 1 || call.arguments.contains("x")))
    reject("it divides by a tensor, which is not supported");
  if (call.inputs.size() == 1) return with_number(call, sign);
  Flow result = call.inputs[0];
  for (std::size_t i = 1; i < call.inputs.size(); ++i) {
    Flow next = call.inputs[i];
    if (sign == '*' && std::pair(next.shape.elements(), next.rank) >
                           std::pair(result.shape.elements(), result.rank))
      std::swap(next, result);
    if (next.rank == result.rank) {
      next = call.out.arranged(next, result.channels_first, call.name);
    } else if (sign == '*' && next.rank == 1) {
      result = call.out.arranged(result, false, call.name);
    } else {
      reject("its inputs differ in their number of axes");
    }
    if (sign == '-') next = scaled(call, next, -1);
    result = call.add(sign == '*' ? "multiply" : "add", {result, next});
  }
  return result;
}

Flow average(const Call& call) {
  if (call.inputs.size() == 1) return call.x();
  return scaled(call, arithmetic(call, '+'), 1.0 / static_cast<double>(call.inputs.size()));
}

// tf.keras records an operator by its function's name, which is only compared here.
Flow tensorflow_operator(const Call& call) {
  const std::map<std::string, char> signs{{"__operators__.add", '+'}, {"math.add", '+'},
                                          {"math.subtract", '-'},     {"math.multiply", '*'},
                                          {"math.truediv", '/'},      {"math.divide", '/'}};
  const std::string name = call.settings.text("function");
  if (!signs.contains(name)) reject("its function tf.{} is not supported", name);
  return arithmetic(call, signs.at(name));
}

void note_if_always_random(const Call& call) {
  if (!call.arguments.is_on("training", false)) return;
  call.out.note(fmt::format("{} is called with training=True, but is not random here at inference",
                            call.layer.kind));
}

Flow dropout(const Call& call) {
  note_if_always_random(call);
  if (call.layer.kind != "Dropout" || call.settings.contains("noise_shape"))
    call.out.note_for_training("dropout of whole channels or samples drops single values here");
  if (call.x().after_softmax) return call.x();
  return call.add("dropout", {call.x()}, {{"rate", {call.settings.number("rate")}}});
}

Flow only_in_training(const Call& call) {
  note_if_always_random(call);
  call.out.note_for_training(fmt::format("{} is left out; see --augment", call.layer.kind));
  return call.x();
}

Handlers make_handlers() {
  using C = const Call&;
  Handlers handlers{{"Activation", [](C call) { return activated(call, call.x()); }},
                    {"ReLU", rectifier},
                    {"LeakyReLU", leaky},
                    {"ELU", elu},
                    {"Softmax", softmax_layer},
                    {"Rescaling", rescaling},
                    {"Add", [](C call) { return arithmetic(call, '+'); }},
                    {"Subtract", [](C call) { return arithmetic(call, '-'); }},
                    {"Multiply", [](C call) { return arithmetic(call, '*'); }},
                    {"TrueDivide", [](C call) { return arithmetic(call, '/'); }},
                    {"Divide", [](C call) { return arithmetic(call, '/'); }},
                    {"Average", average},
                    {"TFOpLambda", tensorflow_operator},
                    {"Dropout", dropout},
                    {"SpatialDropout2D", dropout},
                    {"InputLayer", [](C call) { return call.x(); }},
                    {"Identity", [](C call) { return call.x(); }}};
  for (const char* kind :
       {"ActivityRegularization", "AlphaDropout", "GaussianDropout", "GaussianNoise",
        "RandomBrightness", "RandomColorJitter", "RandomContrast", "RandomErasing", "RandomFlip",
        "RandomGrayscale", "RandomHeight", "RandomHue", "RandomRotation", "RandomSaturation",
        "RandomSharpness", "RandomShear", "RandomTranslation", "RandomWidth", "RandomZoom"})
    handlers[kind] = only_in_training;
  return handlers;
}

}  // namespace

Flow activated(const Call& call, const Flow& x) {
  const std::string name = call.settings.text("activation", "linear");
  if (name != "ReLU" && name != "LeakyReLU" && name != "ELU" && name != "Softmax")
    return function(call, x, name);
  io::KerasSettings inner;  // of a layer that serves as the activation
  for (const auto& [key, setting] : call.settings) {
    if (key.starts_with("activation.")) inner[key.substr(key.find('.') + 1)] = setting;
  }
  // Some versions store no more than the class's name, and so lose its slope.
  if (inner.empty()) reject("the file does not hold the settings of its activation {}", name);
  return pointwise_layers().at(name)({call.out, call.layer, inner, call.arguments, call.name, {x}});
}

const Handlers& pointwise_layers() {
  static const Handlers handlers = make_handlers();
  return handlers;
}

}  // namespace lockstep::keras
