#include <H5public.h>

#include <algorithm>
#include <array>
#include <boost/version.hpp>
#include <csignal>

#include "kernels/mpi/runtime.h"
#include "src/app/commands/commands.h"
#include "src/app/options/command_line.h"
#include "src/train/stop_vote.h"

namespace lockstep {
namespace {

struct Command {
  const char* name;
  CommandBit bit;
  ExitCode (*run)(Job&);
  std::size_t most_arguments;
  const char* usage;
  const char* purpose;
};

constexpr std::array<Command, 7> kCommands{{
    {"train", kTrain, commands::train, 0, "[train] [--data PATH] [--out DIR]",
     "Train. The same command again continues from the newest good checkpoint in --out"},
    {"pack", kPack, commands::pack, 0, "pack --from PATH --out DIR", "Turn a data set into shards"},
    {"inspect", kInspect, commands::inspect, 1, "inspect PATH | --model NAME [--plan]",
     "Describe a data set, a checkpoint or a network"},
    {"eval", kEval, commands::eval, 0, "eval --load FILE --data PATH",
     "Measure loss and accuracy on the val split, or on the only one"},
    {"predict", kPredict, commands::predict, 0,
     "predict --load FILE --data PATH --out FILE.csv | --show",
     "Write a row for each sample, in input order"},
    {"export", kExport, commands::export_weights, 0,
     "export --load FILE --out FILE.safetensors|.onnx|.engine",
     "Write weights under PyTorch's names, or the whole network as ONNX or an engine"},
    {"bench", kBench, commands::bench, 1, "bench step|allreduce|loader|projection",
     "Time one part of training, or project its scaling from such times"},
}};

std::string help(const Command& command, bool lists_commands) {
  std::string text =
      lists_commands
          ? "Lockstep trains image classifiers on GPUs and CPUs, with or without mpirun.\n\n"
          : "";
  for (const Command& listed : kCommands) {
    if (lists_commands || &listed == &command)
      text += fmt::format("trainer {}\n    {}\n", listed.usage, listed.purpose);
  }
  if (lists_commands) {
    text +=
        "trainer COMMAND --help, trainer --version\n\n"
        "Exit codes: 0 finished, 75 paused (run it again), 2 bad options or input, 1 other "
        "failures.\n"
        "The options of train follow, with defaults in brackets.\n";
  }
  return text + options_help(command.bit);
}

std::string versions() {
  unsigned major = 0, minor = 0, release = 0;
  H5get_libversion(&major, &minor, &release);
  return fmt::format("Lockstep {}\n{}, HDF5 {}.{}.{}, Boost {}.{}\n{}", LOCKSTEP_VERSION,
                     mpi::library_version(), major, minor, release, BOOST_VERSION / 100000,
                     BOOST_VERSION / 100 % 1000, describe_back_ends());
}

[[noreturn]] void reject_word(const std::string& word, bool could_be_command) {
  if (!could_be_command)
    reject("'{}' is neither an option nor an option's value. Lists take commas, and no spaces",
           word);
  std::vector<std::string> names;
  names.reserve(kCommands.size());
  for (const Command& command : kCommands) names.emplace_back(command.name);
  const std::string hint = suggestion(word, names);
  reject("there is no command '{}'{}", word, hint.empty() ? "; see `trainer --help`" : hint);
}

int run(std::vector<std::string> words) {
  const auto* named = std::ranges::find(kCommands, words.empty() ? "" : words[0], &Command::name);
  const bool is_named = named != kCommands.end();
  const Command& command = is_named ? *named : kCommands[0];
  if (is_named) words.erase(words.begin());

  const auto has_word = [&](const char* word) { return std::ranges::count(words, word) > 0; };
  const bool wants_help =
      has_word("--help") || has_word("-h") || (!words.empty() && words[0] == "help");
  if (wants_help || has_word("--version")) {
    if (mpi::is_first_launched())
      std::fputs((wants_help ? help(command, !is_named) : versions()).c_str(), stdout);
    return 0;
  }

  if (command.bit == kTrain) catch_stop_signals();
  std::signal(SIGXFSZ, SIG_IGN);  // a limit on file sizes then reads as a full disk
  return mpi::run_ranks("trainer", [&] {
    if (!is_named && !words.empty() && !words[0].starts_with('-')) reject_word(words[0], true);
    Options options = parse_options(command.bit, command.name, words);
    if (options.arguments.size() > command.most_arguments)
      reject_word(options.arguments[command.most_arguments], false);
    Job job(command.bit, std::move(options));
    return command.run(job);
  });
}

}  // namespace
}  // namespace lockstep

// NOLINTNEXTLINE(bugprone-exception-escape): run_ranks catches what the commands throw
int main(int count, char** words) { return lockstep::run({words + 1, words + count}); }
