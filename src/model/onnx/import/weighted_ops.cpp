// Dense layers, attention and norms.

#include <cmath>

#include "io/text.h"
#include "src/model/onnx/import/arithmetic.h"
#include "src/model/onnx/import/moments.h"
#include "src/model/onnx/import/scores.h"

namespace lockstep::onnx {
namespace {

// On the last axis of `x`.
Flow dense(const Call& call, bool has_outputs_first) {
  Translation& out = call.out;
  const Flow& x = call.flow();
  Literal weights = call.literal(1);
  if (weights.extents.size() != 2 || weights.count() == 0 || x.rank() == 0 ||
      x.extents().back() != weights.extents[has_outputs_first ? 1 : 0]) {
    reject("it cannot multiply {} by weights of {}", io::extents_text(call.extents()),
           io::extents_text(weights.extents));
  }
  if (!has_outputs_first) weights = weights.transposed({1, 0}, out.budget);
  LayerSettings settings{{"outputs", reals({weights.extents[0]})}};
  const Axes last{x.rank() - 1};
  // A dense layer flattens an image as PyTorch does, without moving it.
  const Shape shape = out.shape_of(x.value);
  const bool is_ready =
      x.rank() == 1 &&
      x.runs_of(last) == merged({{shape.channels(), 1}, {shape.rows(), shape.channels()}});
  if (x.rank() > 1) settings["last-axis"] = {1};
  const int input = is_ready ? x.value : out.with_channels(x, last).value;
  return out.result_like(x, last, out.add("dense", {input}, settings, {{"weight", weights}}));
}

Item gemm(const Call& call) {
  if (call.integer("transA", 0) != 0)
    throw Unsupported("transA, which mixes the samples of a batch,");
  if (call.extents().size() != (call.batch_place == BatchPlace() ? 2 : 3))
    reject("its input is no matrix");
  Translation& out = call.out;
  const Flow y = dense(call, call.integer("transB", 0) != 0);
  const double alpha = call.real("alpha", 1), beta = call.real("beta", 1);
  if (!call.has(2) || beta == 0) return linear(out, y, alpha);
  return linear(out, plus(out, Item(linear(out, y, alpha / beta)), call.item(2)), beta);
}

Flow channels_in_place(const Call& call) {
  if (call.flow().rank() == 0) reject("its input has no channels");
  return call.out.with_channels(call.flow(), {0});
}

LayerSettings with_epsilon(const Call& call) {
  return {{"epsilon", {call.real("epsilon", 1e-5F)}}};
}

Item batch_normalization(const Call& call) {
  // From PyTorch that means model.train(), and model.eval() would use the running statistics.
  const bool is_training = call.integer("training_mode", 0) != 0 || call.step.outputs.size() > 1;
  if (is_training && !(call.item(3).literal && call.out.tensors.is_named(call.literal(3))))
    throw Unsupported("using the batch's statistics at inference");
  const Flow x = channels_in_place(call);
  std::vector<Slot> slots;
  for (const char* role : {"weight", "bias", "running_mean", "running_var"})
    slots.push_back({role, call.literal(slots.size() + 1).reshaped({x.extents()[0]})});
  LayerSettings settings = with_epsilon(call);
  const auto is_made_up = [&](int slot, double value) {
    return slots[slot].values.sources.empty() && slots[slot].values.is_all(value);
  };
  if (is_made_up(0, 1) && is_made_up(1, 0)) {
    slots.erase(slots.begin(), slots.begin() + 2);
    settings["plain"] = {1};
  }
  if (const double momentum = 1 - call.real("momentum", 0.9); std::abs(momentum - 0.1) > 1e-6) {
    call.out.training_notes.insert(fmt::format(
        "running statistics move by 0.1 a step here, and by {:.3g} in the file", momentum));
  }
  return call.out.apply("batch-norm", x, settings, slots);
}

// A norm, a scale and a bias are joined at the end, however the file has spelt them.
Flow scaled_and_shifted(const Call& call, Flow y,
                        const std::function<Literal(const Literal&)>& fit) {
  y = times(call.out, y, fit(call.literal(1)));
  return call.has(2) ? plus(call.out, y, fit(call.literal(2))) : y;
}

Flow group_norm(const Call& call, const Flow& x, Index groups) {
  LayerSettings settings = with_epsilon(call);
  settings["groups"] = reals({groups});
  return call.out.apply("group-norm", x, settings);
}

// ONNX's op has no running statistics, so PyTorch's exporter leaves them out. Its record of the
// call still lists them: (input, weight, bias, running mean, ...).
bool drops_running_statistics(const io::OnnxStep& step) {
  const auto record = step.metadata.find("pkg.torch.onnx.fx_node");
  if (record == step.metadata.end()) return false;
  const std::string& text = record->second;
  std::size_t at = text.find("aten.instance_norm.default](args = (");
  for (int skipped = 0; skipped < 3 && at != std::string::npos; ++skipped)
    at = text.find(", ", at + 1);
  return at != std::string::npos && text.compare(at, 3, ", %") == 0;
}

// A group norm arrives as this, on a view whose first axis is the groups.
Item instance_normalization(const Call& call) {
  if (drops_running_statistics(call.step))
    throw Unsupported("an instance norm with track_running_stats=True");
  Flow x = call.flow();
  if (x.rank() < 2) reject("it needs a signal, an image or a volume");
  const Index groups = x.extents()[0], channels = call.out.shape_of(x.value).channels();
  const bool is_in_place = !x.repeats() && channels % groups == 0 &&
                           x.runs_of({0}) == merged({{groups, channels / groups}});
  if (!is_in_place) x = channels_in_place(call);
  const Flow y = group_norm(call, x, groups);
  const bool is_of_groups = groups < call.out.shape_of(x.value).channels();
  const Tensors& tensors = call.out.tensors;
  const bool is_plain =
      call.literal(1).is_all(1) && call.literal(2).is_all(0) && !tensors.is_named(call.literal(1));
  if (is_plain && (is_of_groups || tensors.is_from_pytorch())) return y;
  return scaled_and_shifted(call, y,
                            [&](const Literal& values) { return along_channels(values, y); });
}

Item group_normalization(const Call& call) {
  const Flow y = group_norm(call, channels_in_place(call), call.integer("num_groups", 0));
  return scaled_and_shifted(call, y,
                            [&](const Literal& values) { return along_channels(values, y); });
}

Item layer_normalization(const Call& call) {
  Axes axes{call.own_axis(call.integer("axis", -1))};
  while (axes.back() + 1 < call.flow().rank()) axes.push_back(axes.back() + 1);
  const Flow y = layer_norm(call.out, call.flow(), axes, call.real("epsilon", 1e-5F));
  return scaled_and_shifted(call, y, std::identity());
}

}  // namespace

Handlers weighted_ops() {
  return {{"Gemm", gemm},
          {"MatMul", [](const Call& call) { return Item(dense(call, false)); }},
          {"Attention", attention_op},
          {"BatchNormalization", batch_normalization},
          {"InstanceNormalization", instance_normalization},
          {"GroupNormalization", group_normalization},
          {"LayerNormalization", layer_normalization}};
}

}  // namespace lockstep::onnx
