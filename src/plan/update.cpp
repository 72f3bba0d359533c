#include "src/plan/update.h"

#include "kernels/api/formulas/optimizer.h"

namespace lockstep {
namespace {

struct ChunkTable {
  std::vector<Chunk> chunks;
  std::vector<ParameterRule> rules;
};

ChunkTable make_chunks(const ModelTensors& model, const UpdateOptions& options) {
  ChunkTable table;
  for (std::int32_t id = 0; id < std::ssize(model.graph->parameters); ++id) {
    const Range place = model.layout.parameters[id];
    const bool is_weight = model.graph->parameters[id].is_weight();
    table.rules.push_back(
        {.first_chunk = static_cast<std::int32_t>(table.chunks.size()),
         .chunks = static_cast<std::int32_t>(ceil_div(place.count, Chunk::kMaxCount)),
         .weight_decay = is_weight || options.decay_bias_and_norm ? options.weight_decay : 0,
         .adapts = is_weight ? 1 : 0});
    for (Index first = place.first; first < place.end(); first += Chunk::kMaxCount) {
      const Index count = std::min<Index>(Chunk::kMaxCount, place.end() - first);
      table.chunks.push_back({first, static_cast<std::int32_t>(count), id});
    }
  }
  return table;
}

void emit_statistics(Program& program, const ModelTensors& model, const OptimizerTensors& optimizer,
                     Index batch) {
  std::vector<float> counts;
  for (const Statistic& statistic : model.graph->statistics) {
    counts.insert(counts.end(), statistic.channels,
                  static_cast<float>(statistic.values_per_sample * batch));
  }
  if (counts.empty()) return;
  program.emit(
      TrackStatistics{.drift = slice(optimizer.sums, model.layout.drift),
                      .drift_squares = slice(optimizer.sums, model.layout.drift_squares),
                      .counts = program.constant(counts).view(0, DType::f32, {std::ssize(counts)}),
                      .state = optimizer.state,
                      .running_mean = model.running_mean,
                      .running_variance = model.running_variance});
}

}  // namespace

OptimizerTensors::OptimizerTensors(const ModelTensors& model, OptimizerKind kind)
    : sums(DType::f32, model.weights.shape()),
      first_slot(DType::f32, model.weights.shape()),
      second_slot(has_second_slot(kind) ? Tensor(DType::f32, model.weights.shape()) : Tensor()),
      state(Tensor::records<UpdateState>(1)) {}

void emit_update(Program& program, const ModelTensors& model, const OptimizerTensors& optimizer,
                 const UpdateOptions& options, const Tensor& learning_rate, Index batch) {
  const ChunkTable table = make_chunks(model, options);
  const Tensor chunks = program.constant(table.chunks);
  const Tensor rules = program.constant(table.rules);
  const auto squares_of = [&](const Tensor& arena) {
    Tensor squares = program.temporary(DType::f32, {std::ssize(table.chunks)});
    program.emit(ChunkSquares{chunks, arena, squares});
    return squares;
  };

  program.set_label("update");
  const Tensor gradient_squares = squares_of(optimizer.sums);
  program.emit(DecideUpdate{.rule = options.rule,
                            .clip_norm = options.clip_norm,
                            .dynamic_scale = options.dynamic_loss_scale,
                            .gradient_squares = gradient_squares,
                            .state = optimizer.state});
  Tensor trust;
  if (options.rule.kind == OptimizerKind::lars) {
    trust = program.temporary(DType::f32, {std::ssize(table.rules)});
    program.emit(
        TrustRatios{rules, gradient_squares, squares_of(model.weights), optimizer.state, trust});
  }
  program.emit(Update{.rule = options.rule,
                      .chunks = chunks,
                      .parameters = rules,
                      .gradients = optimizer.sums,
                      .state = optimizer.state,
                      .learning_rate = learning_rate,
                      .trust = trust,
                      .weights = model.weights,
                      .first_slot = optimizer.first_slot,
                      .second_slot = optimizer.second_slot,
                      .narrow_weights = model.narrow_weights});
  emit_statistics(program, model, optimizer, batch);
}

}  // namespace lockstep
