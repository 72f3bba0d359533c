#include <algorithm>

#include "io/text.h"
#include "src/doctor/checks.h"
#include "src/support/number_text.h"
#include "src/support/versions.h"

namespace lockstep::doctor {
namespace {

// False if the ranks differ. `own` has parts between commas, of which only those are shown that do.
bool compare_versions(Examination& exam, const std::string& own) {
  ByRank texts = exam.collect(own);
  if (are_alike(texts)) return true;
  std::vector<std::vector<std::string>> parts;
  parts.reserve(texts.size());
  for (const std::string& text : texts) parts.push_back(io::pieces_of(text, ","));
  const auto is_common = [&](const std::string& part) {
    return std::ranges::all_of(parts,
                               [&](const auto& of) { return std::ranges::count(of, part) > 0; });
  };
  for (std::size_t rank = 0; rank < texts.size(); ++rank) {
    std::vector<std::string> differing = parts[rank];
    std::erase_if(differing, is_common);
    texts[rank] = io::listed(differing);
  }
  exam.report(
      {Status::failed, "versions",
       fmt::format("the ranks differ ({}). Start one build everywhere, load the same modules, "
                   "and pass LD_LIBRARY_PATH on with mpirun -x",
                   who_says_what(texts, exam.hosts))});
  return false;
}

// Opening the device would name only the first rank that lacks one.
std::string missing_gpus(const Examination& exam) {
  const ByRank lacks = exam.collect(exam.brief.has_gpu ? "" : "no GPU is visible");
  if (exam.brief.wants_cpu || std::ranges::count(lacks, "") == 0) return "";
  const std::string who = who_says_what(lacks, exam.hosts);
  if (who.empty()) return "";
  return who +
         ", though other ranks see one. Check nvidia-smi there, CUDA_VISIBLE_DEVICES and the "
         "job's request for GPUs";
}

}  // namespace

void check_versions(Examination& exam) {
  const std::string own =
      fmt::format("{}, {}, {}", release_name(), hash_of_program(), library_versions());
  exam.facts.set("versions", own);
  if (compare_versions(exam, own)) exam.report({Status::ok, "versions", own});
}

BackEnd check_device(Examination& exam) {
  BackEnd back_end;
  std::string errors = missing_gpus(exam);
  if (errors.empty())
    errors = exam.errors_of_collective([&] { back_end = exam.brief.open_back_end(); });
  if (!errors.empty()) {
    exam.report({Status::failed, "device", errors});
    return {};
  }
  const DeviceFacts device = back_end.device->facts();
  exam.facts.set("device", device.kind).set("libraries", back_end.libraries);
  exam.report({Status::ok, "device",
               fmt::format("{} ({}) with {} free; {}", device.kind, device.model,
                           bytes_text(device.free_bytes), back_end.libraries)});
  // What follows in brackets is the processor's instruction set, and no version.
  compare_versions(exam, back_end.libraries.substr(0, back_end.libraries.find(" (")));
  return back_end;
}

}  // namespace lockstep::doctor
