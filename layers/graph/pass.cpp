#include "layers/graph/pass.h"

namespace lockstep {

Pass::Pass(Program& program, const Graph& graph, Bindings bindings)
    : program_(&program),
      bindings_(std::move(bindings)),
      input_id_(graph.input.id),
      values_(graph.values),
      gradients_(graph.values) {
  values_[input_id_] = bindings_.input;
}

const ParameterTensors& Pass::parameter(int index) const {
  return bindings_.parameters[static_cast<int>(node_->parameters[index])];
}

const StatisticTensors& Pass::statistic(StatisticId id) const {
  return bindings_.statistics[static_cast<int>(id)];
}

Tensor Pass::constant(const std::vector<float>& values) {
  return program_->constant(values).view(0, DType::f32, {std::ssize(values)});
}

const Tensor& Pass::output() {
  Tensor& output = values_[node_->output.id];
  if (!output) output = temporary(bindings_.input.dtype(), node_->output.shape.batched(samples()));
  return output;
}

void Pass::offer_recipe(const Affine& op) {
  if (bindings_.recomputes) recipes_[node_->output.id] = op;
}

const Tensor& Pass::saved_input() {
  const int id = node_->inputs[0].id;
  if (auto recipe = recipes_.extract(id)) {
    values_[id] = temporary_like(values_[id]);
    recipe.mapped().y = values_[id];
    emit(recipe.mapped());
  }
  return values_[id];
}

const Tensor& Pass::output_gradient() {
  Tensor& gradient = gradients_[node_->output.id];
  if (!gradient) gradient = temporary_like(output());
  return gradient;
}

bool Pass::needs_gradient(int index) const { return node_->inputs[index].id != input_id_; }

Sink Pass::input_gradient(int index) {
  Tensor& gradient = gradients_[node_->inputs[index].id];
  if (gradient) return {gradient, true};
  gradient = temporary_like(input(index));
  return gradient;
}

void Pass::give_gradient(int index, const Tensor& gradient) {
  Tensor& sum = gradients_[node_->inputs[index].id];
  if (sum) {
    emit(Add{.a = sum, .b = gradient, .sum = sum});
  } else {
    sum = gradient;
  }
}

Tensor Wave::make_table(Index vectors, Index channels) const {
  Tensor table = program->temporary(DType::f32, {rows, vectors, channels});
  const Index spare_rows = rows_per_rank - std::ssize(passes);
  if (spare_rows > 0) program->emit(Zero{table.slice(passes.back().row() + 1, spare_rows)});
  return table;
}

void Wave::share_table(const Tensor& table) const {
  if (rows_per_rank == 0) return;
  program->emit(Collective{.exchange = Exchange::all_gather,
                           .source = table.slice(passes.front().row(), rows_per_rank),
                           .target = table});
}

}  // namespace lockstep
