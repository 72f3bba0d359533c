#include <cmath>

#include "tests/kernels/cases/cases.h"

namespace lockstep::test {
namespace {

// This is the second of three ranks, which all have `count` classes and three columns of padding.
SplitSoftmax softmax(TensorMaker& make, Index rows, Index count, bool ties) {
  const Shape shape{rows, count + 3};
  return {.classes = {count, count},
          .logits =
              ties ? filled(make.blank(shape), [&](Index) { return 200.0 + make.draw().below(3); })
                   : make.normal(shape, 0, 3),
          .labels = make.vector({rows}, 0, 3.0 * static_cast<double>(count), DType::i32),
          .parts = make.blank_vector({rows, SoftmaxPart::kFloats})};
}

SplitCrossEntropy loss(TensorMaker& make, Index rows, Index count, bool ties) {
  const SplitSoftmax first = softmax(make, rows, count, ties);
  const Tensor parts = make.blank_vector({3, rows, SoftmaxPart::kFloats});
  for (Index i = 0; i < 3 * rows; ++i) {
    const Index rank = i / rows;
    const auto largest = static_cast<float>(ties ? 202 : 14 + make.draw().below(3));
    const float of_label = largest - static_cast<float>(ties ? 1 : 14);
    parts.data<SoftmaxPart>()[i] = {
        static_cast<float>(count),
        largest,
        static_cast<float>(rank * count + i % count),
        1 + make.draw().uniform(),
        static_cast<float>(count) * make.draw().uniform(),
        first.labels.data<std::int32_t>()[i % rows] / count == rank ? of_label : 0};
  }
  return {.classes = first.classes,
          .logits = first.logits,
          .labels = first.labels,
          .parts = parts,
          .results = make.records(std::vector<SampleResult>(rows, {-1, -1, -1, -1})),
          .ahead = make.blank_vector({rows})};
}

}  // namespace

void add_split_loss_cases(Cases& cases) {
  for (const Shape& shape : {Shape{9, 1}, Shape{6, 70}}) {
    for (const bool ties : {false, true}) {
      const std::string name = (ties ? " of large ties " : " ") + shape.to_string();
      add_in_every_precision(cases, "split-softmax" + name, [=](TensorMaker& make) -> Op {
        return softmax(make, shape[0], shape[1], ties);
      });
      add_in_every_precision(cases, "split-cross-entropy" + name, [=](TensorMaker& make) -> Op {
        return loss(make, shape[0], shape[1], ties);
      });
      add_in_every_precision(cases, "split-cross-entropy in training" + name,
                             [=](TensorMaker& make) -> Op {
                               SplitCrossEntropy op = loss(make, shape[0], shape[1], ties);
                               op.smoothing = 0.1F;
                               op.weights = with_values(make.vector({shape[0]}, 0, 0.1), {0});
                               op.state = make.records<UpdateState>({{.loss_scale = 64}});
                               op.dlogits = Tensor(op.logits);
                               return op;
                             });
    }
  }
  for (const float last_loss : {1.0F, INFINITY, NAN}) {
    cases.push_back({"settle-results " + std::to_string(last_loss), [=](TensorMaker& make) -> Op {
                       std::vector<SampleResult> drafts(70);
                       for (SampleResult& draft : drafts)
                         draft = {make.draw().uniform(), 0, 7, 0.25F};
                       drafts.back().loss = last_loss;
                       return SettleResults{
                           make.records(drafts),
                           filled(make.blank_vector({70}), [](Index i) { return i % 23; }),
                           make.records(std::vector<SampleResult>(70)), make.blank_vector({3})};
                     }});
  }
}

}  // namespace lockstep::test
