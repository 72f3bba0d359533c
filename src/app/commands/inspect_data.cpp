#include "src/app/commands/commands.h"
#include "src/app/settings.h"

namespace lockstep::commands {

void inspect_data(Job& job, const std::filesystem::path& path) {
  const io::DataSet data = io::open_data_set(path, data_options(job.options));
  for (const std::string& note : data.notes) job.log.warning("{}", note);
  const io::SplitInfo& first = data.splits.front()->info();
  std::vector<std::string> classes;
  classes.reserve(first.classes);
  for (Index label = 0; label < first.classes; ++label) classes.push_back(first.class_name(label));

  std::string text = fmt::format("{}, {} classes\n", data.description, first.classes);
  JsonObject sizes;
  for (const io::SplitPtr& split : data.splits) {
    const io::SplitInfo& info = split->info();
    sizes.set(info.name, info.size);
    text +=
        fmt::format("  {}: {} of {}\n", info.name, counted(info.size, "sample"), info.shape_text());
  }
  job.print(job.wants_json() ? JsonObject().set("classes", classes).set("splits", sizes).line()
                             : text);
}

}  // namespace lockstep::commands
