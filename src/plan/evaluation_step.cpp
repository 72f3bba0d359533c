#include "src/plan/evaluation_step.h"

#include "layers/graph/layer.h"
#include "src/plan/split_head.h"

namespace lockstep {
namespace {

void optimise(Program& program, const ModelTensors& model, const Caches& caches) {
  FixedBlocks fixed;
  for (const Tensor& tensor :
       {model.weights, model.narrow_weights, model.running_mean, model.running_variance}) {
    if (tensor) fixed.insert(tensor.block().get());
  }
  fold_constants(program, fixed);
  fuse_products(program, fixed);
  cut_into_passes(program, fixed, caches);
}

}  // namespace

EvaluationStep::EvaluationStep(const ModelTensors& model, InputPacket packet,
                               const std::optional<Caches>& engine, bool keeps_logits)
    : input(std::move(packet)), results(Tensor::records<SampleResult>(input.labels.elements())) {
  const Graph& graph = *model.graph;
  const Index samples = input.labels.elements();
  const Shape shape = graph.logits().shape.batched(samples);
  if (keeps_logits) logits = Tensor(DType::f32, shape);
  Wave wave{.program = &program};
  Pass& pass =
      wave.passes.emplace_back(program, graph, model.start_pass(program, input, {0, samples}));
  for (const Node& node : std::span(graph.nodes).first(graph.replicated_nodes())) {
    program.set_label(node.name);
    pass.move_to(node);
    node.layer->forward(wave);
  }
  if (const auto& split = graph.split_classifier) {
    SplitHead head(program, model, split->rank, std::vector(split->ranks, samples), &pass,
                   input.labels);
    head.emit_loss({.results = results});
    if (logits) head.emit_whole_logits(logits);
  } else {
    program.set_label("loss");
    const Tensor wide = logits ? logits : program.temporary(DType::f32, shape);
    program.emit(Convert{pass.output(), wide});
    program.emit(CrossEntropy{.logits = wide, .labels = input.labels, .results = results});
  }
  if (engine) optimise(program, model, *engine);
}

}  // namespace lockstep
