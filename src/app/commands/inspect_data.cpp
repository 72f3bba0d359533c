#include <fmt/ranges.h>

#include <algorithm>

#include "io/files/atomic_write.h"
#include "io/images/codec.h"
#include "io/images/terminal.h"
#include "io/opening/open.h"
#include "io/samples/survey.h"
#include "src/app/commands/commands.h"
#include "src/support/number_text.h"
#include "src/task/pictures.h"

namespace lockstep::commands {
namespace {

// Without --verify, a large set is judged by as much of it as takes a few seconds.
constexpr Index kQuickBytes = Index{1} << 30;
constexpr Index kQuickFiles = 1000;
constexpr Index kMostClassesListed = 100;

struct Findings {
  io::SplitPtr split;
  io::Survey survey;
  Index verified = 0;
};

Findings look_into(Job& job, const io::SplitPtr& split, bool reads_all) {
  const io::SplitInfo& info = split->info();
  const Index quick = info.encoded ? kQuickFiles : kQuickBytes / info.image_bytes() + 1;
  // Files that `pack` has decoded once need only their checksums compared.
  const bool only_compares = info.encoded && info.checksummed;
  Findings findings{split, io::survey(*split, reads_all && !only_compares ? info.size : quick)};
  findings.verified = findings.survey.moments.images;
  if (only_compares && (reads_all || info.size <= 10 * kQuickFiles)) {
    std::vector<std::byte> file;
    for (Index sample = 0; sample < info.size; ++sample) {
      split->read_encoded(sample, file);
      job.log.progress(sample, info.size, "verifying " + info.name);
    }
    job.log.end_progress();
    findings.verified = info.size;
  }
  return findings;
}

// In the units of --mean and --std.
std::vector<double> scaled(std::vector<double> values, const io::SplitInfo& info) {
  for (double& value : values) value /= info.pixel_type == DType::u8 ? 255 : 1;
  return values;
}

std::string split_text(const Findings& findings) {
  const io::SplitInfo& info = findings.split->info();
  const io::Survey& survey = findings.survey;
  std::string text =
      fmt::format("{}: {} of {}\n", info.name, counted(info.size, "sample"), info.shape_text());
  const std::string basis = survey.moments.images == info.size
                                ? ""
                                : fmt::format(" (of {})", counted(survey.moments.images, "sample"));
  if (info.varying()) {
    text += fmt::format("  height {} to {}, width {} to {}{}\n", survey.least_height,
                        survey.most_height, survey.least_width, survey.most_width, basis);
  }
  text += fmt::format("  mean {:.4g}, std {:.4g}{}\n",
                      fmt::join(scaled(survey.moments.mean(), info), ","),
                      fmt::join(scaled(survey.moments.deviation(), info), ","), basis);
  if (info.labelled) {
    const auto [fewest, most] = std::ranges::minmax(survey.class_counts);
    text += fewest == most ? fmt::format("  {} in each class\n", counted(most, "sample"))
                           : fmt::format("  {} to {} in a class\n", count_text(fewest),
                                         counted(most, "sample"));
  }
  const auto* outcome = info.checksummed ? "checksums are right" : "no checksums; it reads well";
  if (findings.verified == info.size) return text + fmt::format("  {}\n", outcome);
  return text + fmt::format("  {} for {}; --verify reads all\n", outcome,
                            counted(findings.verified, "sample"));
}

std::string class_table(const std::vector<Findings>& all) {
  const io::SplitInfo& first = all[0].split->info();
  std::string text = fmt::format("\n{:>6}", "label");
  for (const Findings& each : all) text += fmt::format(" {:>10}", each.split->info().name);
  text += first.class_names.empty() ? "\n" : "  name\n";
  for (Index label = 0; label < std::min(first.classes, kMostClassesListed); ++label) {
    text += fmt::format("{:>6}", label);
    for (const Findings& each : all) {
      text += fmt::format(" {:>10}", count_text(each.survey.class_counts[label]));
    }
    text += first.class_names.empty() ? "\n" : "  " + first.class_name(label) + "\n";
  }
  if (first.classes <= kMostClassesListed) return text;
  return text + fmt::format("and {} more; --json lists all\n", first.classes - kMostClassesListed);
}

std::string sample_text(const io::Split& split, Index sample) {
  const io::SplitInfo& info = split.info();
  return fmt::format("\nsample {} of {} ({}){}\n{}", sample, info.name, split.source(sample),
                     info.labelled ? ": " + info.class_name(split.label(sample)) : "",
                     io::draw_as_text(picture_of(split, sample), io::output_takes_colour()));
}

JsonObject json_of(const std::vector<Findings>& all) {
  const io::SplitInfo& first = all[0].split->info();
  std::vector<std::string> classes(first.labelled ? first.classes : 0);
  for (Index label = 0; label < std::ssize(classes); ++label)
    classes[label] = first.class_name(label);
  JsonObject sizes;
  JsonObject details;
  for (const auto& [split, survey, verified] : all) {
    const io::SplitInfo& info = split->info();
    sizes.set(info.name, info.size);
    JsonObject detail;
    detail.set("height", info.height).set("width", info.width).set("channels", info.channels);
    detail.set("pixel_type", std::string(name_of(info.pixel_type))).set("encoded", info.encoded);
    detail.set("mean", scaled(survey.moments.mean(), info));
    detail.set("std", scaled(survey.moments.deviation(), info));
    detail.set("class_counts", survey.class_counts).set("checksums", info.checksummed);
    details.set(info.name, detail.set("verified", verified));
  }
  JsonObject result;
  result.set("classes", classes).set("splits", sizes).set("details", details);
  return result;
}

io::DataSet open(const DataChoices& given, const std::filesystem::path& path) {
  if (given.split.empty()) return io::open_data_set(path, given.reading);
  const auto chosen = io::open_for_evaluation(path, given.split, given.reading);
  return {chosen.description, chosen.notes, {chosen.val}};
}

}  // namespace

void inspect_data(Job& job, const RunDescription& run, const std::filesystem::path& path) {
  const io::DataSet data = open(run.data, path);
  for (const std::string& note : data.notes) job.log.warning("{}", note);
  const io::SplitPtr& first = data.splits.front();
  const Index sample = run.inspection.sample;
  if (sample >= first->info().size) {
    reject("--sample {} is beyond the {} of split '{}'", sample,
           counted(first->info().size, "sample"), first->info().name);
  }
  std::vector<Findings> all;
  all.reserve(data.splits.size());
  for (const io::SplitPtr& split : data.splits) all.push_back(look_into(job, split, run.verifies));

  if (job.wants_json()) {
    job.print(json_of(all));
  } else {
    std::string text = fmt::format("{}, {} classes\n", data.description, first->info().classes);
    for (const Findings& findings : all) text += split_text(findings);
    job.print(text + class_table(all) + sample_text(*first, sample));
  }
  if (!run.inspection.sheet.empty()) {
    io::LoaderOptions settings = training_loader_options(run, *first);
    settings.training = settings.augmentation != io::Augmentation();
    io::write_atomically(run.inspection.sheet, io::encode_png(contact_sheet(first, settings)));
    job.log.info("wrote samples of '{}', as {} sees them, to {}", first->info().name,
                 settings.training ? "training" : "evaluation", run.inspection.sheet);
  }
}

}  // namespace lockstep::commands
