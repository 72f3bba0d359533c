#include <cstring>
#include <utility>

#include "io/files/growing_file.h"
#include "io/formats/safetensors.h"
#include "kernels/mpi/agreement.h"
#include "src/app/commands/commands.h"
#include "src/app/commands/inference.h"
#include "src/support/number_text.h"
#include "src/task/prediction_text.h"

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
  Outputs(const Job& job, const RunDescription& run) : job_(job), shows_(run.prediction.shows) {
    if (!run.out.empty()) table_.emplace(run.out);
    if (!run.prediction.logits.empty()) logits_.emplace(run.prediction.logits);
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

    std::string rows;
    for (std::size_t at = 0; at < guesses.size(); at += row_bytes, ++samples_) {
      std::memcpy(guesses_.data(), &guesses[at], row_bytes);
      if (table_) rows += text_->csv_row(samples_, guesses_);
      if (shows_) job_.print(text_->beside_picture(samples_, guesses_));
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
  bool shows_;
  std::optional<io::GrowingFile> table_, logits_;
  std::optional<PredictionText> text_;
  std::vector<Guess> guesses_;
  Index samples_ = 0;
};

void check_outputs(const RunDescription& run) {
  if (run.out.empty() && !run.prediction.shows)
    reject("predict needs --out FILE.csv, or --show to draw the predictions in the terminal");
  if (!run.out.empty() && !run.out.ends_with(".csv"))
    reject("--out {}: predict writes a file that ends in .csv", run.out);
  if (!run.prediction.logits.empty() && !run.prediction.logits.ends_with(".safetensors"))
    reject("--logits {}: the name must end in .safetensors", run.prediction.logits);
}

}  // namespace

ExitCode predict(Job& job, const Invocation& call) {
  const RunDescription& run = call.run;
  check_outputs(run);
  std::optional<Outputs> outputs;
  on_root(job.world(), [&] { outputs.emplace(job, run); });
  Inference inference(job, run, "predict");
  const Index classes = inference.card().network.classes;
  const Index top = std::min(run.prediction.top_k.value_or(run.out.empty() ? 5 : 1), classes);
  if (run.prediction.top_k > classes)
    job.log.warning("--top-k {}: the network has only {} classes", *run.prediction.top_k, classes);
  if (outputs) outputs->start(inference, top);

  inference.run([&](const Evaluator::Batch& batch) {
    const std::string guesses =
        gather<Guess>(job.world(), top_classes(batch.results, batch.logits, top));
    const std::string logits =
        !run.prediction.logits.empty() ? gather(job.world(), batch.logits) : "";
    if (run.prediction.shows) job.log.end_progress();
    if (outputs) outputs->add(guesses, logits);
  });
  on_root(job.world(), [&] { outputs->finish(); });
  if (!run.out.empty()) {
    job.log.info("wrote {} to {}", counted(inference.split().info().size, "prediction"), run.out);
  }
  return ExitCode::finished;
}

}  // namespace lockstep::commands
