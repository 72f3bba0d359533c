#pragma once

#include <deque>
#include <set>

#include "src/model/keras/import.h"

namespace lockstep::keras {

// A tensor of the Keras model. Ours have their channels last, so Keras's axes may be in another
// order: [C] is C, [A, C] is A x 1 x C, and [C, H, W] may be H x W x C.
struct Flow {
  int value = 0;  // as DescribedLayer::inputs counts
  Shape shape;    // ours
  int rank = 3;   // Keras's, without the batch
  bool channels_first = false;
  std::string origin;  // "Dense 'fc'"
  // Logits are what we give, so a softmax is only noted here, and nothing may compute after it.
  bool after_softmax = false;

  std::vector<Index> keras_extents() const;
};

using Settings = LayerSettings;

inline std::vector<double> reals(const std::vector<Index>& values) {
  return {values.begin(), values.end()};
}

// The description that is being written. It builds its graph as it grows, which gives the shapes.
class Translation {
 public:
  Translation(const io::KerasModel& model, const WeightSource& weights, const Shape& image);

  const io::KerasModel& model;
  const WeightSource& read_weight;
  Imported result;

  Flow image() const { return {.shape = graph_.input.shape, .origin = "its input"}; }
  void resize_image(Index height, Index width);
  const Description& layers() const { return graph_.description; }
  const DescribedLayer* producer_of(int value) const;  // null for the image
  Flow with_value(Flow flow, int value) const;

  // A name that no other layer has.
  std::string unique_name(const std::string& wish);
  // The result has the rank and order of the first input.
  Flow add(const std::string& kind, const std::string& name, const std::vector<Flow>& inputs,
           Settings settings = {});
  void add_weight(const std::string& name, std::vector<float> values);
  // Until it is called with none, layers with weights use those of these `layers()`, in order.
  void share_weights_of(Range first_call);

  // The same Keras tensor, such that our channels are its first axis, or its last.
  Flow arranged(const Flow& x, bool channels_first, const std::string& name);
  // The same values in Keras's order, under other extents.
  Flow reshaped(const Flow& x, const std::vector<Index>& extents, const std::string& name);

  void note(const std::string& text);
  void note_for_training(const std::string& text);

 private:
  Graph graph_;
  bool is_sharing_ = false;
  std::deque<std::string> shared_names_;
  std::map<std::string, int> name_uses_;
};

// One call of one layer.
struct Call {
  Translation& out;
  const io::KerasLayer& layer;
  const io::KerasSettings& settings;
  const io::KerasSettings& arguments;
  std::string name;  // ours
  std::vector<Flow> inputs;

  const Flow& x() const;  // the only input
  bool is_channels_first() const { return settings.text("data_format") == "channels_first"; }
  Flow image() const;  // x, arranged for the layer's data format
  // Exactly `count` whole numbers; one in the file serves all.
  std::vector<Index> integers(const std::string& key, std::size_t count,
                              std::optional<Index> otherwise = {}) const;
  std::vector<float> weight(const std::string& role, const std::vector<Index>& extents) const {
    return out.read_weight(layer, role, extents);
  }
  Flow add(const std::string& kind, const std::vector<Flow>& from, Settings values = {}) const {
    return out.add(kind, name, from, std::move(values));
  }
};

using Handlers = std::map<std::string, Flow (*)(const Call&)>;  // by Keras's class name

// Each has the file of its name.
const Handlers& weighted_layers();
const Handlers& shaping_layers();
const Handlers& pointwise_layers();

// The window of a convolution or a pool. It takes over a zero padding that `x` comes from.
Settings window_of(const Call& call, Flow& x, const std::string& size_key);
// Applies the layer's "activation".
Flow activated(const Call& call, const Flow& x);
// Checks that `output` is a classifier's, and completes the result.
void finish(Translation& out, const Flow& output);

}  // namespace lockstep::keras
