#include "src/plan/split_head.h"

#include <numeric>

namespace lockstep {

SplitHead::SplitHead(Program& program, const ModelTensors& model, int rank,
                     std::vector<Index> samples, Pass* pass, const Tensor& labels)
    : program_(program),
      model_(model),
      classifier_(model.graph->split_classifier.value_or(Classifier())),
      rank_(rank),
      samples_(std::move(samples)),
      ranks_(std::ssize(samples_)),
      rows_per_rank_(std::ranges::max(samples_)),
      pass_(pass) {
  const Node& dense = model.graph->nodes[classifier_.first_node];
  program.set_label(dense.name);
  if (pass != nullptr) pass->move_to(dense);
  const DType dtype = model.format.activations;
  features_ =
      gather(pass != nullptr ? pass->input() : Tensor(), dtype, dense.inputs[0].shape.elements());
  // Nothing but copies touch the labels while they pass for f32.
  labels_ = gather(labels ? labels.view(0, DType::f32, labels.shape()) : Tensor(), DType::f32, 1)
                .view(0, DType::i32, {ranks_ * rows_per_rank_});

  const Tensor weights = matrix(model.narrow_weights ? model.narrow_weights : model.weights);
  logits_ = program.temporary(dtype, {ranks_ * rows_per_rank_, weights.shape()[0]});
  program.emit(DenseForward{features_, weights, logits_});
  if (classifier_.first_parameter + 1 < std::ssize(model.graph->parameters))
    program.emit(Affine{.x = logits_, .shift = parameter(1, model.weights), .y = logits_});
}

Tensor SplitHead::parameter(Index index, const Tensor& arena) const {
  return slice(arena, model_.layout.parameters[classifier_.first_parameter + index]);
}

Tensor SplitHead::matrix(const Tensor& arena) const {
  const Tensor values = parameter(0, arena);
  return values.reshaped({values.elements() / features_.shape()[1], features_.shape()[1]});
}

// Rows that a rank has no sample for are zero.
Tensor SplitHead::gather(const Tensor& own, DType dtype, Index width) {
  const Index samples = samples_[rank_];
  Tensor source = own;
  if (samples < rows_per_rank_) {
    source = program_.temporary(dtype, {rows_per_rank_, width});
    program_.emit(Zero{source});
    if (samples > 0) {
      program_.emit(ShiftChannels{.source = own.reshaped({samples, width}),
                                  .target = source.slice(0, samples)});
    }
  }
  Tensor all = program_.temporary(dtype, {ranks_ * rows_per_rank_, width});
  program_.emit(Collective{.exchange = Exchange::all_gather, .source = source, .target = all});
  return all;
}

void SplitHead::emit_loss(const CrossEntropy& loss) {
  program_.set_label("loss");
  const Index rows = ranks_ * rows_per_rank_;
  const Range classes = model_.graph->parameters.back().own_rows;
  const Tensor parts = program_.temporary(DType::f32, {ranks_, rows, SoftmaxPart::kFloats});
  program_.emit(SplitSoftmax{classes, logits_, labels_, parts.row(rank_)});
  program_.emit(
      Collective{.exchange = Exchange::all_gather, .source = parts.row(rank_), .target = parts});

  SplitCrossEntropy op{.classes = classes,
                       .smoothing = loss.smoothing,
                       .logits = logits_,
                       .labels = labels_,
                       .parts = parts,
                       .state = loss.state,
                       .results = program_.temporary(DType::u8, {rows, sizeof(SampleResult)}),
                       .ahead = program_.temporary(DType::f32, {rows})};
  if (loss.state) {
    std::vector<float> weights(rows);
    for (Index rank = 0; rank < ranks_; ++rank)
      std::fill_n(&weights[rank * rows_per_rank_], samples_[rank], loss.gradient_weight);
    op.weights = program_.constant(weights).view(0, DType::f32, {rows});
    op.dlogits = logits_;
  }
  program_.emit(op);
  program_.emit(Collective{.source = Tensor(op.ahead), .target = op.ahead});
  const Range own{rank_ * rows_per_rank_, samples_[rank_]};
  if (own.count == 0) return;
  program_.emit(
      SettleResults{slice(op.results, own), slice(op.ahead, own), loss.results, loss.totals});
}

void SplitHead::emit_backward(const std::vector<Tensor>& gradients) {
  const Node& dense = model_.graph->nodes[classifier_.first_node];
  program_.set_label(backward_label(dense));
  const Tensor weights = matrix(model_.narrow_weights ? model_.narrow_weights : model_.weights);
  const bool is_first_layer = dense.inputs[0].id == model_.graph->input.id;
  Tensor own;
  // First, so that the sum travels while the weights' gradient is computed.
  if (!is_first_layer) {
    const Tensor all = program_.temporary(features_.dtype(), features_.shape());
    own = program_.temporary(features_.dtype(), features_.shape().with(0, rows_per_rank_));
    program_.emit(DenseBackwardData{logits_, weights, all});
    program_.emit(Collective{.exchange = Exchange::reduce_scatter, .source = all, .target = own});
  }
  program_.emit(DenseBackwardWeights{features_, logits_, gradients[0].reshaped(weights.shape())});
  if (gradients.size() > 1) program_.emit(ChannelSums{.dy = logits_, .sum = gradients[1]});
  if (pass_ == nullptr || is_first_layer) return;
  pass_->give_gradient(0, own.slice(0, samples_[rank_]).reshaped(pass_->input().shape()));
}

void SplitHead::emit_whole_logits(const Tensor& whole) {
  const Tensor wide = program_.temporary(DType::f32, logits_.shape());
  program_.emit(Convert{logits_, wide});
  const Tensor parts = program_.temporary(DType::f32, {ranks_, rows_per_rank_, logits_.shape()[1]});
  std::vector<int> senders(ranks_);
  std::iota(senders.begin(), senders.end(), 0);
  program_.emit(Collective{Exchange::all_to_all, Scope::world, senders, wide, parts});
  // In the order of the classes, so that each part overwrites the padding of the one before.
  for (Index rank = 0; rank < ranks_; ++rank) {
    program_.emit(ShiftChannels{.shift = even_share(whole.shape()[1], ranks_, rank).first,
                                .source = parts.row(rank),
                                .target = whole});
  }
}

}  // namespace lockstep
