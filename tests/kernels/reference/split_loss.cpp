#include <algorithm>
#include <cmath>
#include <limits>

#include "tests/kernels/reference/reference.h"

namespace lockstep::test {
namespace {

std::vector<double> row_of(const Tensor& logits, Index row, Range classes) {
  return values_of(logits.row(row).slice(0, classes.count));
}

void expect_result(Expectations& expect, const Tensor& record, double loss, double magnitude,
                   double place, double predicted, double probability) {
  expect.near("loss", words_of(record, DType::f32), 0, loss, magnitude);
  expect.exactly("label place", words_of(record, DType::i32), 1, place);
  expect.exactly("predicted", words_of(record, DType::i32), 2, predicted);
  expect.near("probability", words_of(record, DType::f32), 3, probability, 4 * probability);
}

}  // namespace

void reference(const SplitSoftmax& op, Expectations& expect) {
  for (Index row = 0; row < op.labels.elements(); ++row) {
    const std::vector<double> logits = row_of(op.logits, row, op.classes);
    const auto largest = std::ranges::max_element(logits);
    double exponentials = 0, gaps = 0;
    for (const double logit : logits) {
      exponentials += std::exp(logit - *largest);
      gaps += *largest - logit;
    }
    const Index label = op.labels.data<std::int32_t>()[row];
    const Tensor part = op.parts.row(row);
    expect.exactly("classes", part, 0, static_cast<double>(op.classes.count));
    expect.exactly("largest", part, 1, *largest);
    expect.exactly("predicted", part, 2,
                   static_cast<double>(op.classes.first + (largest - logits.begin())));
    expect.near("exponentials", part, 3, exponentials, 4 * exponentials);
    expect.near("gaps", part, 4, gaps, 4 * gaps);
    expect.exactly("of the label", part, 5,
                   op.classes.contains(label) ? logits[label - op.classes.first] : 0);
  }
}

void reference(const SplitCrossEntropy& op, Expectations& expect) {
  for (Index row = 0; row < op.labels.elements(); ++row) {
    // Doubles have the range for the textbook's sums, with no largest logit taken out.
    double classes = 0, total = 0, logit_sum = 0, of_label = 0;
    SoftmaxPart best = op.parts.data<SoftmaxPart>()[row];
    for (Index rank = 0; rank < op.parts.shape()[0]; ++rank) {
      const SoftmaxPart part = op.parts.row(rank).data<SoftmaxPart>()[row];
      classes += part.classes;
      total += part.exponentials * std::exp(double{part.largest});
      logit_sum += double{part.classes} * part.largest - part.gaps;
      of_label += part.of_label;
      if (part.largest > best.largest) best = part;
    }
    const double loss =
        std::log(total) - (1.0 - op.smoothing) * of_label - op.smoothing * logit_sum / classes;
    expect_result(expect, op.results.row(row), loss, 2 * (1 + loss), 0, best.predicted,
                  std::exp(double{best.largest}) / total);

    const std::vector<double> logits = row_of(op.logits, row, op.classes);
    const Index label = op.labels.data<std::int32_t>()[row] - op.classes.first;
    double ahead = 0;
    for (Index c = 0; c < op.classes.count; ++c)
      ahead += std::pair(-logits[c], c) < std::pair(-of_label, label) ? 1 : 0;
    expect.exactly("ahead", op.ahead, row, ahead);
    if (!op.dlogits) continue;

    const double weight = op.weights.data<float>()[row] * op.state.data<UpdateState>()->loss_scale;
    for (Index c = 0; c < op.logits.shape()[1]; ++c) {
      const double wanted = (c == label ? 1.0 - op.smoothing : 0) + op.smoothing / classes;
      if (c < op.classes.count) {
        expect.near("dlogits", op.dlogits.row(row), c,
                    (std::exp(logits[c]) / total - wanted) * weight, 2 * weight);
      } else {
        expect.exactly("padding", op.dlogits.row(row), c, 0);
      }
    }
  }
}

void reference(const SettleResults& op, Expectations& expect) {
  double loss = 0, first = 0, among_five = 0;
  for (Index i = 0; i < op.ahead.elements(); ++i) {
    const SampleResult draft = op.drafts.data<SampleResult>()[i];
    const double place = std::isfinite(draft.loss) ? double{op.ahead.data<float>()[i]}
                                                   : std::numeric_limits<std::int32_t>::max();
    expect_result(expect, op.results.row(i), draft.loss, 0, place, draft.predicted,
                  draft.probability);
    loss += draft.loss;
    first += place == 0 ? 1 : 0;
    among_five += place <= 4 ? 1 : 0;
  }
  expect.near("total loss", op.totals, 0, loss, loss);
  expect.exactly("top-1 hits", op.totals, 1, first);
  expect.exactly("top-5 hits", op.totals, 2, among_five);
}

}  // namespace lockstep::test
