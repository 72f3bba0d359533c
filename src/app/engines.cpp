#include "src/app/engines.h"

#include <fmt/ranges.h>

#include "io/formats/engine_file.h"
#include "io/text.h"
#include "kernels/base/error.h"
#include "src/runtime/number_text.h"

namespace lockstep {

// Rounding just what the kernels would round keeps the results those of the source.
void export_engine(const Job& job, const std::filesystem::path& path, const ModelCard& card,
                   const Graph& graph, Weights weights) {
  std::set<std::string> rounded;
  for (const Parameter& parameter : graph.parameters) {
    if (parameter.is_weight()) rounded.insert(parameter.name);
  }
  io::write_engine(path, {card.to_json(), job.options.text("precision"), std::move(weights)},
                   rounded);
}

void inspect_engine(const Job& job, const std::filesystem::path& path) {
  io::EngineFile engine = io::read_engine(path);
  const ModelCard card = ModelCard::from_json(engine.model, path);
  const NetworkSpec& network = card.network;
  const Normalization& pixels = card.normalization;
  const Graph graph = build_network(network);
  const std::string hash = hash_of(exact_weights(graph, std::move(engine.tensors), path));

  JsonObject result;
  result.set("file", path.string()).set("model", network.name).set("precision", engine.precision);
  result.set("parameters", graph.parameter_count()).set("weights_hash", hash);
  result.set("input", std::vector(network.input.begin(), network.input.end()));
  result.set("classes", network.classes).set("class_names", card.class_names);
  result.set("scale", pixels.scale).set("mean", pixels.mean).set("std", pixels.deviation);
  result.set("centre_crop", card.takes_centre()).set("fit", name_of(card.framing.fit));
  result.set("crop", card.framing.share).set("interpolation", name_of(card.framing.filter));
  const std::string text = fmt::format(
      "{}: an engine, whole, in {}\n  network  {}: {} parameters, input {}, {} classes\n"
      "  weights  {}\n  input    {}\n  classes  {}\n",
      path.string(), engine.precision, network.name, count_text(graph.parameter_count()),
      network.input.to_string(), network.classes, hash, card.input_text(),
      card.class_names.empty() ? "unnamed" : io::listed(card.class_names));
  job.print(job.wants_json() ? result.line() : text);
}

void take_precision(Job& job, const LoadedModel& loaded) {
  if (loaded.precision.empty()) return;
  job.options.assume("precision", loaded.precision);
  const std::string precision = job.options.text("precision");
  if (precision != loaded.precision && loaded.precision.ends_with("16")) {
    job.log.warning("{} holds weights that were rounded to {}; --precision {} does not undo that",
                    loaded.file, loaded.precision, precision);
  }
}

void take_export_precision(Job& job, const LoadedModel& loaded, const std::filesystem::path& out) {
  if (out.extension() == ".engine") return take_precision(job, loaded);
  if (job.options.is_typed("precision") && job.options.text("precision") != "fp32")
    reject("--precision is for an .engine; {} is always written in fp32", out.string());
}

}  // namespace lockstep
