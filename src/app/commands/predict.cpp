#include <cstring>

#include "io/files/atomic_write.h"
#include "io/formats/safetensors.h"
#include "src/app/commands/commands.h"
#include "src/app/inference.h"
#include "src/runtime/agreement.h"

namespace lockstep::commands {
namespace {

std::string csv_field(const std::string& text) {
  if (text.find_first_of(",\"\r\n") == std::string::npos) return text;
  std::string quoted = "\"";
  for (const char letter : text) quoted.append(letter == '"' ? 2 : 1, letter);
  return quoted + '"';
}

// On rank 0, the records of all ranks in their order, which is the input's.
template <class Record>
std::vector<Record> gather(const mpi::Group& ranks, const std::vector<Record>& own) {
  std::vector<Record> all;
  for (int rank = 0; rank < ranks.size(); ++rank) {
    const std::size_t size = rank == ranks.rank() ? own.size() * sizeof(Record) : 0;
    const std::string bytes =
        ranks.broadcast({reinterpret_cast<const char*>(own.data()), size}, rank);
    if (ranks.rank() != 0 || bytes.empty()) continue;
    const std::size_t before = all.size();
    all.resize(before + bytes.size() / sizeof(Record));
    std::memcpy(&all[before], bytes.data(), bytes.size());
  }
  return all;
}

std::string csv_table(const Inference& inference, const std::vector<SampleResult>& results) {
  const io::Split& split = inference.split();
  const std::vector<std::string>& names = inference.card().class_names;
  std::string table = "index,source,label,predicted,class,probability\n";
  for (Index index = 0; index < std::ssize(results); ++index) {
    const std::int32_t predicted = results[index].predicted;
    table += fmt::format(
        "{},{},{},{},{},{:.6f}\n", index, csv_field(split.source(index)),
        split.info().labelled ? std::to_string(split.label(index)) : "", predicted,
        predicted < std::ssize(names) ? csv_field(names[predicted]) : std::to_string(predicted),
        results[index].probability);
  }
  return table;
}

}  // namespace

ExitCode predict(Job& job) {
  const std::string out = job.options.required("out", "predict");
  const std::string logits_file = job.options.text("logits");
  if (!out.ends_with(".csv")) reject("--out {}: predict writes a file that ends in .csv", out);
  if (!logits_file.empty() && !logits_file.ends_with(".safetensors"))
    reject("--logits {}: the name must end in .safetensors", logits_file);
  Inference inference(job, "predict");
  std::vector<SampleResult> results;
  std::vector<float> logits;
  inference.run({.on_batch = [&](auto batch_results, auto batch_logits) {
    results.insert(results.end(), batch_results.begin(), batch_results.end());
    if (!logits_file.empty()) logits.insert(logits.end(), batch_logits.begin(), batch_logits.end());
  }});
  results = gather(job.world(), results);
  logits = gather(job.world(), logits);
  on_root(job.world(), [&] {
    io::write_atomically(out, csv_table(inference, results));
    if (logits_file.empty()) return;
    const Shape shape{std::ssize(results), inference.card().network.classes};
    io::write_safetensors(logits_file, {.tensors = {{"logits", shape, std::move(logits)}}});
  });
  job.log.info("wrote {} to {}", counted(std::ssize(results), "prediction"), out);
  return ExitCode::finished;
}

}  // namespace lockstep::commands
