#include "io/formats/safetensors.h"
#include "src/app/commands/commands.h"
#include "src/app/engines.h"
#include "src/runtime/agreement.h"

namespace lockstep::commands {

ExitCode export_weights(Job& job) {
  const std::filesystem::path out = job.options.required("out", "export");
  if (out.extension() != ".safetensors" && out.extension() != ".engine")
    reject("--out {}: export writes files that end in .safetensors or .engine", out.string());
  LoadedModel loaded = load_model(job, job.options.required("load", "export"));
  const ModelCard card = card_for_inference(job, nullptr, loaded);
  const Graph graph = build_network(card.network);
  take_export_precision(job, loaded, out);
  on_root(job.world(), [&] {
    if (out.extension() == ".engine")
      return export_engine(job, out, card, graph,
                           exact_weights(graph, std::move(loaded.weights), loaded.file));
    io::Safetensors file{exact_weights(graph, std::move(loaded.weights), loaded.file),
                         {{"format", "pt"}}};
    // Foreign weights stay so, unless the user has said how to feed them.
    if (!loaded.is_foreign || job.options.has("mean") || job.options.has("std") ||
        job.options.has("scale")) {
      file.metadata[kCardKeyInSafetensors] = card.to_json();
    }
    // PyTorch's strict loading expects these, though its batch norm with momentum never reads them.
    for (const Statistic& statistic : graph.statistics)
      file.tensors.push_back({statistic.layer + ".num_batches_tracked", {}, {0}});
    io::write_safetensors(out, file);
  });
  job.log.info("wrote {} to {}", graph.name, out.string());
  return ExitCode::finished;
}

}  // namespace lockstep::commands
