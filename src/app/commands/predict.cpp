#include <cstring>
#include <utility>

#include "io/files/growing_file.h"
#include "io/formats/safetensors.h"
#include "kernels/mpi/agreement.h"
#include "src/app/commands/commands.h"
#include "src/app/inference.h"
#include "src/app/prediction_text.h"
#include "src/runtime/number_text.h"

namespace lockstep::commands {
namespace {

// On rank 0, one round's records of all ranks in their order, which is the input's.
template <class Record>
std::string gather(const mpi::Group& ranks, std::span<const Record> own) {
  std::string all;
  for (const std::string& part :
       ranks.gather({reinterpret_cast<const char*>(own.data()), own.size_bytes()})) {
    all += part;
  }
  return all;
}

// Rank 0's outputs. They take a round at a time, so memory does not grow with the data.
class Outputs {
 public:
  // Before the work, so that a path that cannot be written costs none.
  explicit Outputs(const Job& job) : job_(job) {
    if (job.options.has("out")) table_.emplace(job.options.text("out"));
    if (job.options.has("logits")) logits_.emplace(job.options.text("logits"));
  }

  void start(const Inference& inference, Index top) {
    text_.emplace(inference.split(), inference.card().class_names, top);
    if (table_) table_->append(text_->csv_header());
    const Shape shape{inference.split().info().size, inference.card().network.classes};
    if (logits_) logits_->append(io::safetensors_header("logits", shape));
    guesses_.resize(top);
  }

  void add(const std::string& guesses, const std::string& logits) {
    const std::size_t row_bytes = std::span(guesses_).size_bytes();
    const bool shows = job_.options.is_on("show");
    std::string rows;
    for (std::size_t at = 0; at < guesses.size(); at += row_bytes, ++samples_) {
      std::memcpy(guesses_.data(), &guesses[at], row_bytes);
      if (table_) rows += text_->csv_row(samples_, guesses_);
      if (shows) job_.print(text_->beside_picture(samples_, guesses_));
    }
    if (table_) table_->append(rows);
    if (logits_) logits_->append(logits);
  }

  void finish() const {
    if (table_) table_->finish();
    if (logits_) logits_->finish();
  }

 private:
  const Job& job_;
  std::optional<io::GrowingFile> table_, logits_;
  std::optional<PredictionText> text_;
  std::vector<Guess> guesses_;
  Index samples_ = 0;
};

void check_outputs(const Options& options) {
  if (!options.has("out") && !options.is_on("show"))
    reject("predict needs --out FILE.csv, or --show to draw the predictions in the terminal");
  if (options.has("out") && !options.text("out").ends_with(".csv"))
    reject("--out {}: predict writes a file that ends in .csv", options.text("out"));
  if (options.has("logits") && !options.text("logits").ends_with(".safetensors"))
    reject("--logits {}: the name must end in .safetensors", options.text("logits"));
}

}  // namespace

ExitCode predict(Job& job) {
  const Options& options = job.options;
  check_outputs(options);
  std::optional<Outputs> outputs;
  on_root(job.world(), [&] { outputs.emplace(job); });
  Inference inference(job, "predict");
  const Index classes = inference.card().network.classes;
  const Index top = std::min(options.integer("top-k", options.has("out") ? 1 : 5), classes);
  if (options.integer("top-k") > classes)
    job.log.warning("--top-k {}: the network has only {} classes", options.text("top-k"), classes);
  if (outputs) outputs->start(inference, top);

  inference.run([&](const Evaluator::Batch& batch) {
    const std::string guesses = gather<Guess>(job.world(), top_classes(batch, top));
    const std::string logits = options.has("logits") ? gather(job.world(), batch.logits) : "";
    if (options.is_on("show")) job.log.end_progress();
    if (outputs) outputs->add(guesses, logits);
  });
  on_root(job.world(), [&] { outputs->finish(); });
  if (options.has("out")) {
    job.log.info("wrote {} to {}", counted(inference.split().info().size, "prediction"),
                 options.text("out"));
  }
  return ExitCode::finished;
}

}  // namespace lockstep::commands
