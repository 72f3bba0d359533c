#include "src/onnx/export.h"

#include "io/formats/safetensors.h"
#include "kernels/mpi/agreement.h"
#include "src/app/commands/commands.h"
#include "src/app/engines.h"
#include "src/app/model_choice.h"
#include "src/app/pixel_scale.h"

namespace lockstep::commands {
namespace {

void write_safetensors(const std::filesystem::path& out, const Graph& graph, Weights weights,
                       const ModelCard* card) {
  io::Safetensors file{std::move(weights), {{"format", "pt"}}};
  if (card != nullptr) file.metadata[kCardKeyInSafetensors] = card->to_json();
  // PyTorch's strict loading expects these, though its batch norm with momentum never reads them.
  for (const Statistic& statistic : graph.statistics)
    file.tensors.push_back({statistic.layer + ".num_batches_tracked", {}, {0}});
  io::write_safetensors(out, file);
}

}  // namespace

ExitCode export_weights(Job& job) {
  const Options& options = job.options;
  const std::filesystem::path out = options.required("out", "export");
  const std::string format = out.extension();
  if (format != ".safetensors" && format != ".onnx" && format != ".engine")
    reject("--out {}: export writes files that end in .safetensors, .onnx or .engine",
           out.string());
  LoadedModel loaded = load_model(job, options.required("load", "export"));
  // Foreign weights stay so, unless they or the user have said how to feed them.
  const bool has_card = !loaded.is_foreign || loaded.knows_input || options.has("mean") ||
                        options.has("std") || options.has("scale");
  if (has_card || format != ".safetensors" || options.has("class-names"))
    require_input_scale(options, loaded);
  const ModelCard card = card_for_inference(job, nullptr, loaded);
  const Graph graph = build_network(card.network);
  take_export_precision(job, loaded, out);
  on_root(job.world(), [&] {
    Weights weights = exact_weights(graph, std::move(loaded.weights), loaded.file);
    if (format == ".onnx") return io::write_onnx(out, to_onnx(graph, weights, card));
    if (format == ".engine") return export_engine(job, out, card, graph, std::move(weights));
    write_safetensors(out, graph, std::move(weights), has_card ? &card : nullptr);
  });
  if (has_card) job.log.info("input    {}", card.input_text());
  job.log.info("wrote {} to {}", graph.name, out.string());
  return ExitCode::finished;
}

}  // namespace lockstep::commands
