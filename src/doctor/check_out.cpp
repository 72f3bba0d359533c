#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <fstream>

#include "io/files/atomic_write.h"
#include "kernels/base/error.h"
#include "src/doctor/checks.h"
#include "src/support/number_text.h"
#include "src/train/run_folder.h"

namespace lockstep::doctor {
namespace {

namespace fs = std::filesystem;

// Where training would have to write first: `out`, or the folder in which it would create that.
fs::path nearest_existing(fs::path out) {
  while (!out.empty() && !fs::exists(fs::symlink_status(out))) out = out.parent_path();
  return out.empty() ? "." : out;
}

bool holds_own_name(const fs::path& file) {
  std::string text;
  return std::getline(std::ifstream(file), text, '\0') && text == file.string();
}

// A hidden folder with a name of its own, which goes away with its owner.
class Trial {
 public:
  explicit Trial(const fs::path& parent) : folder_(parent / ".doctor-XXXXXX") {
    if (mkdtemp(folder_.data()) == nullptr)
      fail("cannot write in {}: {}", parent.string(), std::strerror(errno));
  }
  Trial(const Trial&) = delete;
  Trial& operator=(const Trial&) = delete;
  ~Trial() {
    std::error_code ignored;
    fs::remove_all(folder_, ignored);
  }

  // As a run saves its files: written aside, synced, and renamed over an older one.
  fs::path write_file() const {
    fs::path file = fs::path(folder_) / "file";
    io::write_atomically(file, "older");
    io::write_atomically(file, file.string());
    if (!holds_own_name(file)) fail("{} does not hold what was written to it", file.string());
    return file;
  }

 private:
  std::string folder_;
};

void check_space(Examination& exam, const fs::path& out, Index checkpoint_bytes) {
  std::error_code unknown;
  const auto available = static_cast<Index>(fs::space(nearest_existing(out), unknown).available);
  if (unknown) {
    return exam.report({Status::warning, "space",
                        fmt::format("the free space in {} is unknown: {}. Ask df or quota",
                                    out.string(), unknown.message())});
  }
  // Beside those kept, there are the best one and the one being written.
  const Index count = exam.brief.keep + 2;
  const double needed = static_cast<double>(count) * static_cast<double>(checkpoint_bytes);
  // A run that continues has some of them already.
  const Status if_short = RunFolder::around(out) ? Status::warning : Status::failed;
  const bool fits = static_cast<double>(available) > needed;
  exam.facts.set("free_bytes", available).set("checkpoint_bytes", checkpoint_bytes);
  exam.report({fits ? Status::ok : if_short, "space",
               fmt::format("{} free, for {} checkpoints of at most {}{}", bytes_text(available),
                           count_text(count), bytes_text(checkpoint_bytes),
                           fits ? "" : ". Make room, lower --keep, or give another --out")});
}

}  // namespace

void check_out(Examination& exam, Index checkpoint_bytes) {
  const Job& job = exam.job;
  const fs::path out = job.world().broadcast(exam.brief.out.empty() ? "runs" : exam.brief.out);
  std::optional<Trial> trial;
  fs::path file;
  const auto try_writing = [&](bool takes_part) {
    return exam.errors_of([&] {
      if (takes_part) file = trial.emplace(nearest_existing(out)).write_file();
    });
  };
  const bool is_root = job.cluster.is_root();
  const std::string own_errors = try_writing(is_root);
  if (!own_errors.empty())
    return exam.report(
        {Status::failed, "out", own_errors + ". Mend that folder, or give another --out"});

  const bool sees_file = holds_own_name(job.world().broadcast(file));
  const std::string apart = who_says_what(
      exam.collect(sees_file ? ""
                             : fmt::format("what rank 0 writes in {} is not seen", out.string())),
      exam.hosts);
  const std::string other_errors = try_writing(!is_root && job.cluster.machine().rank() == 0);

  // Rank 0 writes and reads for all, but the next job's rank 0 may be on any node.
  if (!apart.empty()) {
    const bool all_read = exam.brief.model.splits_classifier;
    exam.report(
        {all_read ? Status::failed : Status::warning, "out",
         fmt::format("{}. {}; put --out on a shared file system", apart,
                     all_read ? "With --shard-classifier every rank reads the checkpoints"
                              : "A job whose rank 0 is there would not find the checkpoints")});
  }
  if (!other_errors.empty()) {
    exam.report({Status::warning, "out",
                 other_errors + ". A job whose rank 0 is there could not save; give an --out that "
                                "all nodes can write"});
  }
  if (!is_root) return;
  if (apart.empty() && other_errors.empty()) {
    exam.report(
        {Status::ok, "out",
         fmt::format(
             "{}: every node can write and rename there, and sees rank 0's files{}", out.string(),
             RunFolder::around(out) ? "; it holds a run, which training would continue" : "")});
  }
  check_space(exam, out, checkpoint_bytes);
}

}  // namespace lockstep::doctor
