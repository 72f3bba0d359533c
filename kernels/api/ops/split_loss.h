#pragma once

#include "kernels/api/ops/ends.h"
#include "kernels/base/range.h"

// CrossEntropy, where each rank has the logits of a run of the classes, for all ranks' samples.
// Collectives go between these three ops. Columns of `logits` beyond the run are padding.
namespace lockstep {

// What one rank knows of one sample. All are f32, which holds class numbers exactly.
struct SoftmaxPart {
  static constexpr Index kFloats = 6;
  float classes;
  float largest;
  float predicted;     // the first class that has the largest logit
  float exponentials;  // the sum of exp(logit - largest)
  float gaps;          // the sum of largest - logit
  float of_label;      // the label's logit; 0 if another rank has it
};

struct SplitSoftmax {
  static constexpr auto kName = "split-softmax";
  Range classes;
  In logits;
  In labels;  // i32 [N]
  Out parts;  // f32 [N, kFloats]
  auto operands() { return std::tie(logits, labels, parts); }
};

struct SplitCrossEntropy {
  static constexpr auto kName = "split-cross-entropy";
  Range classes;
  float smoothing = 0;
  In logits, labels;
  In parts;           // f32 [ranks, N, kFloats], in the order of their classes
  In weights, state;  // f32 [N] in place of `gradient_weight`; both optional, with dlogits
  Out results;        // N SampleResult records, whose label_place is 0
  Out ahead;          // f32 [N]: how many of these classes come before the label
  Out dlogits;        // optional; may be logits; its padding becomes zero
  auto operands() {
    return std::tie(logits, labels, parts, weights, state, results, ahead, dlogits);
  }
};

// Gives what CrossEntropy gives, once `ahead` has been summed over the ranks.
struct SettleResults {
  static constexpr auto kName = "settle-results";
  In drafts, ahead;
  Out results;
  Out totals;  // optional
  auto operands() { return std::tie(drafts, ahead, results, totals); }
};

}  // namespace lockstep
