#pragma once

#include "layers/passes/recompute.h"
#include "src/plan/reduction.h"
#include "src/plan/update.h"

namespace lockstep {

struct BucketSizes {
  Index bytes = Index{8} << 20;
  std::vector<Index> splits;  // if any, in place of `bytes`
  Index cross_bytes = Index{8} << 20;
};

struct StepOptions {
  ComputeFormat format;
  DType pixel_type = DType::u8;
  Index pixel_bytes_per_sample = 0;  // 0: what an image of the network's input size takes
  BatchOptions batch;
  LossOptions loss;
  UpdateOptions update;
  bool erases = false, mixes = false;  // see BlendSamples
  Recompute recompute = Recompute::off;
  bool chains_kernels = false;  // see DeviceFacts

  AllReduce allreduce = AllReduce::automatic;
  BucketSizes buckets;
  bool overlap = true;
  DType wire = DType::f32;  // in which gradients cross the slowest link
  bool shard_optimizer = false;
};

// One rank's whole training step, from stored pixels to new weights. Needs no device.
struct TrainingStep {
  // The graph must outlive the step. Rejects options that do not go together.
  TrainingStep(const Graph& graph, const Topology& topology, const StepOptions& options);

  BatchSplit split;
  Range samples;  // this rank's, in the global batch
  Route route;
  ModelTensors model;
  std::optional<ModelTensors> average;  // a step leaves its 16-bit weights alone
  OptimizerTensors optimizer;
  InputPacket input;
  Tensor totals;  // the loss's sums over the global batch, once a step has run
  std::vector<std::string> total_names;
  Program program;
};

}  // namespace lockstep
