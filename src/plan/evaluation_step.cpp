#include "src/plan/evaluation_step.h"

#include "layers/graph/layer.h"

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
                               const std::optional<Caches>& engine)
    : input(std::move(packet)),
      results(Tensor::records<SampleResult>(input.labels.elements())),
      logits(DType::f32, model.graph->logits().shape.batched(input.labels.elements())) {
  Wave wave{.program = &program};
  Pass& pass = wave.passes.emplace_back(
      program, *model.graph, model.start_pass(program, input, {0, input.labels.elements()}));
  for (const Node& node : model.graph->nodes) {
    program.set_label(node.name);
    pass.move_to(node);
    node.layer->forward(wave);
  }
  program.set_label("loss");
  program.emit(Convert{pass.output(), logits});
  program.emit(CrossEntropy{.logits = logits, .labels = input.labels, .results = results});
  if (engine) optimise(program, model, *engine);
}

}  // namespace lockstep
