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
    const bool is_weight = model.graph->parameters[id].is_weight;
    table.rules.push_back(
        {.first_chunk = static_cast<std::int32_t>(table.chunks.size()),
         .chunks = static_cast<std::int32_t>(ceil_div(place.count, Chunk::kMaxCount)),
         .weight_decay = is_weight || options.decay_bias_and_norm ? options.weight_decay : 0,
         .adapts = is_weight ? 1 : 0});
    for (Index first = place.first; first < place.end(); first += Chunk::kMaxCount) {
      const Index count = model.graph->parameters[id].is_frozen
                              ? 0
                              : std::min<Index>(Chunk::kMaxCount, place.end() - first);
      table.chunks.push_back({first, static_cast<std::int32_t>(count), id, first});
    }
  }
  return table;
}

// The same table, so that squares of different ranks add up row by row.
std::vector<Chunk> cut_to_shard(std::vector<Chunk> chunks, const ArenaLayout& layout,
                                const OptimizerTensors& optimizer) {
  for (Chunk& chunk : chunks) {
    const auto [own, in_slot] = optimizer.pieces[layout.bucket_of[chunk.parameter]];
    const Index first = std::clamp(chunk.offset, own.first, own.end());
    const Index end = std::clamp(chunk.offset + chunk.count, own.first, own.end());
    chunk = {first, static_cast<std::int32_t>(end - first), chunk.parameter,
             in_slot.first + first - own.first};
  }
  return chunks;
}

std::vector<OptimizerTensors::Piece> pieces_of(const ArenaLayout& layout, const Shard& shard) {
  std::vector<OptimizerTensors::Piece> pieces;
  for (int bucket = 0; bucket < std::ssize(layout.buckets); ++bucket) {
    const Range elements = layout.buckets[bucket].elements;
    const Range own = layout.is_classifier(bucket) ? elements : shard.part_of(elements);
    pieces.push_back({own, {pieces.empty() ? 0 : pieces.back().in_slot.end(), own.count}});
  }
  return pieces;
}

void emit_gather(Program& program, const ModelTensors& model, const Shard& shard) {
  for (const Range& bucket : model.layout.summed_buckets()) {
    const std::vector<Range> parts = shard.nested_parts(bucket);
    for (std::size_t i = shard.levels.size(); i > 0; --i) {
      program.emit(Collective{.exchange = Exchange::all_gather,
                              .scope = shard.levels[i - 1].scope,
                              .source = slice(model.weights, parts[i]),
                              .target = slice(model.weights, parts[i - 1])});
    }
  }
  if (model.narrow_weights) program.emit(Convert{model.weights, model.narrow_weights});
}

void emit_statistics(Program& program, const ModelTensors& model, const OptimizerTensors& optimizer,
                     Index batch) {
  std::vector<float> counts;
  for (const Statistic& statistic : model.graph->statistics) {
    counts.insert(
        counts.end(), statistic.channels,
        statistic.is_frozen ? 0 : static_cast<float>(statistic.values_per_sample * batch));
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

OptimizerTensors::OptimizerTensors(const ModelTensors& model, OptimizerKind kind,
                                   const Shard& shard)
    : shard(shard),
      pieces(pieces_of(model.layout, shard)),
      sums(DType::f32, model.weights.shape()),
      first_slot(DType::f32, {pieces.back().in_slot.end()}),
      second_slot(has_second_slot(kind) ? Tensor(DType::f32, first_slot.shape()) : Tensor()),
      state(Tensor::records<UpdateState>(1)) {}

void emit_update(Program& program, const ModelTensors& model, const OptimizerTensors& optimizer,
                 const UpdateOptions& options, const Tensor& learning_rate, Index batch,
                 bool sums_are_whole) {
  const ChunkTable table = make_chunks(model, options);
  const Shard& shard = optimizer.shard;
  const Tensor all_chunks = program.constant(table.chunks);
  const Tensor own_chunks =
      shard.is_whole() ? all_chunks
                       : program.constant(cut_to_shard(table.chunks, model.layout, optimizer));
  const Tensor rules = program.constant(table.rules);
  // Ranks add up the squares of what they do not all have.
  const auto squares_of = [&](const Tensor& arena, bool is_whole) {
    Tensor squares = program.temporary(DType::f32, {std::ssize(table.chunks)});
    program.emit(ChunkSquares{is_whole ? all_chunks : own_chunks, arena, squares});
    if (is_whole && !model.graph->split_classifier) return squares;
    const Index first =
        is_whole ? table.rules[model.graph->replicated_parameters()].first_chunk : 0;
    const Tensor parts = squares.slice(first, squares.elements() - first);
    program.emit(Collective{.source = parts, .target = parts});
    return squares;
  };

  program.set_label(kUpdateLabel);
  const Tensor gradient_squares = squares_of(optimizer.sums, sums_are_whole);
  program.emit(DecideUpdate{.rule = options.rule,
                            .clip_norm = options.clip_norm,
                            .dynamic_scale = options.dynamic_loss_scale,
                            .gradient_squares = gradient_squares,
                            .state = optimizer.state});
  Tensor trust;
  if (options.rule.kind == OptimizerKind::lars) {
    trust = program.temporary(DType::f32, {std::ssize(table.rules)});
    program.emit(TrustRatios{rules, gradient_squares, squares_of(model.weights, true),
                             optimizer.state, trust});
  }
  program.emit(Update{.rule = options.rule,
                      .chunks = own_chunks,
                      .parameters = rules,
                      .gradients = optimizer.sums,
                      .state = optimizer.state,
                      .learning_rate = learning_rate,
                      .trust = trust,
                      .weights = model.weights,
                      .first_slot = optimizer.first_slot,
                      .second_slot = optimizer.second_slot,
                      .narrow_weights = shard.is_whole() ? model.narrow_weights : Tensor()});
  emit_statistics(program, model, optimizer, batch);
  if (!shard.is_whole()) emit_gather(program, model, shard);
}

}  // namespace lockstep
