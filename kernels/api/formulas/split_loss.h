#pragma once

#include <cfloat>
#include <climits>
#include <cmath>

#include "kernels/api/ops/optimizer.h"
#include "kernels/api/ops/split_loss.h"

// A row is shared by `Lanes`: a warp, or one CPU thread. Each lane takes the columns from `first`
// on in steps of `kCount`, adds up in `Sum`, and gets from `sum` and `max` the result of all.
namespace lockstep {

template <class T>
struct SplitLogits {
  Index rows, columns;
  int first_class, classes;
  const T* values;
  const std::int32_t* labels;

  template <class Request>
  explicit SplitLogits(const Request& op)
      : rows(op.logits.shape()[0]),
        columns(op.logits.shape()[1]),
        first_class(static_cast<int>(op.classes.first)),
        classes(static_cast<int>(op.classes.count)),
        values(op.logits.template data<T>()),
        labels(op.labels.template data<std::int32_t>()) {}

  LOCKSTEP_SHARED float at(Index row, int column) const {
    return static_cast<float>(values[row * columns + column]);
  }
};

template <class T>
struct SplitSoftmaxFormula {
  SplitLogits<T> logits;
  SoftmaxPart* parts;

  explicit SplitSoftmaxFormula(const SplitSoftmax& op)
      : logits(op), parts(op.parts.data<SoftmaxPart>()) {}

  template <class Lanes>
  LOCKSTEP_SHARED void operator()(Index row, Lanes lanes) const {
    float largest = -FLT_MAX;
    for (int c = lanes.first; c < logits.classes; c += Lanes::kCount)
      largest = fmaxf(largest, logits.at(row, c));
    largest = lanes.max(largest);

    typename Lanes::Sum exponentials = 0, gaps = 0;
    int predicted = logits.classes - 1;
    for (int c = lanes.first; c < logits.classes; c += Lanes::kCount) {
      const float gap = largest - logits.at(row, c);
      exponentials += expf(-gap);
      gaps += gap;
      if (gap == 0 && c < predicted) predicted = c;
    }
    const int label = logits.labels[row] - logits.first_class;
    const SoftmaxPart part{static_cast<float>(logits.classes),
                           largest,
                           -lanes.max(-static_cast<float>(logits.first_class + predicted)),
                           static_cast<float>(lanes.sum(exponentials)),
                           static_cast<float>(lanes.sum(gaps)),
                           label >= 0 && label < logits.classes ? logits.at(row, label) : 0};
    if (lanes.first == 0) parts[row] = part;
  }
};

template <class T>
struct SplitCrossEntropyFormula {
  SplitLogits<T> logits;
  Index ranks;
  float smoothing;
  const SoftmaxPart* parts;
  const float* weights;
  const UpdateState* state;
  SampleResult* results;
  float* ahead;
  T* dlogits;

  explicit SplitCrossEntropyFormula(const SplitCrossEntropy& op)
      : logits(op),
        ranks(op.parts.shape()[0]),
        smoothing(op.smoothing),
        parts(op.parts.data<SoftmaxPart>()),
        weights(op.weights.data<float>()),
        state(op.state.data<UpdateState>()),
        results(op.results.data<SampleResult>()),
        ahead(op.ahead.data<float>()),
        dlogits(op.dlogits.data<T>()) {}

  LOCKSTEP_SHARED SoftmaxPart merged(Index row) const {
    SoftmaxPart all = parts[row];
    for (Index rank = 1; rank < ranks; ++rank) {
      const SoftmaxPart part = parts[rank * logits.rows + row];
      const float largest = fmaxf(all.largest, part.largest);
      const float own_gap = largest - all.largest;
      const float gap = largest - part.largest;
      all = {all.classes + part.classes,
             largest,
             own_gap > 0 ? part.predicted : all.predicted,
             all.exponentials * expf(-own_gap) + part.exponentials * expf(-gap),
             all.gaps + all.classes * own_gap + part.gaps + part.classes * gap,
             all.of_label + part.of_label};
    }
    return all;
  }

  template <class Lanes>
  LOCKSTEP_SHARED void operator()(Index row, Lanes lanes) const {
    const SoftmaxPart all = merged(row);
    const int label = logits.labels[row] - logits.first_class;
    const float spread = smoothing / all.classes;
    const float weight = (weights ? weights[row] : 1) * (state ? state->loss_scale : 1);
    int before = 0;
    for (int c = lanes.first; c < logits.columns; c += Lanes::kCount) {
      float gradient = 0;
      if (c < logits.classes) {
        const float logit = logits.at(row, c);
        before += logit > all.of_label || (logit == all.of_label && c < label) ? 1 : 0;
        const float wanted = c == label ? 1 - smoothing + spread : spread;
        if (dlogits) gradient = (expf(logit - all.largest) / all.exponentials - wanted) * weight;
      }
      if (dlogits) dlogits[row * logits.columns + c] = static_cast<T>(gradient);
    }
    before = lanes.sum(before);
    if (lanes.first != 0) return;
    float loss = logf(all.exponentials) + (1 - smoothing) * (all.largest - all.of_label);
    if (smoothing > 0) loss += spread * all.gaps;
    results[row] = {loss, 0, static_cast<std::int32_t>(all.predicted), 1 / all.exponentials};
    ahead[row] = static_cast<float>(before);
  }
};

// All samples are one row.
struct SettleResultsFormula {
  Index samples;
  const SampleResult* drafts;
  const float* ahead;
  SampleResult* results;
  float* totals;

  explicit SettleResultsFormula(const SettleResults& op)
      : samples(op.ahead.elements()),
        drafts(op.drafts.data<SampleResult>()),
        ahead(op.ahead.data<float>()),
        results(op.results.data<SampleResult>()),
        totals(op.totals.data<float>()) {}

  template <class Lanes>
  LOCKSTEP_SHARED void operator()(Index /*row*/, Lanes lanes) const {
    double loss = 0;
    int first = 0, among_five = 0;
    for (Index i = lanes.first; i < samples; i += Lanes::kCount) {
      SampleResult result = drafts[i];
      result.label_place = fabsf(result.loss) <= FLT_MAX ? static_cast<int>(ahead[i]) : INT_MAX;
      results[i] = result;
      loss += result.loss;
      first += result.label_place < 1 ? 1 : 0;
      among_five += result.label_place < 5 ? 1 : 0;
    }
    loss = lanes.sum(loss);
    first = lanes.sum(first);
    among_five = lanes.sum(among_five);
    if (!totals || lanes.first != 0) return;
    totals[0] = static_cast<float>(loss);
    totals[1] = static_cast<float>(first);
    totals[2] = static_cast<float>(among_five);
  }
};

}  // namespace lockstep
