#include "src/app/script_help.h"

#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstring>

#include "kernels/base/error.h"
#include "kernels/mpi/runtime.h"
#include "src/app/options/words.h"

namespace lockstep {

int answer(const std::function<std::string()>& text) {
  try {
    const std::string lines = text();
    if (mpi::is_first_launched()) std::fputs(lines.c_str(), stdout);
    return 0;
  } catch (const Error& error) {
    if (mpi::is_first_launched()) fmt::print(stderr, "trainer: {}\n", error.what());
    return static_cast<int>(error.code());
  }
}

int print_words(const std::string& text) {
  return answer([&] {
    std::string lines;
    for (const std::string& word : split_words(text)) {
      if (word.find('\n') != std::string::npos) reject("an option holds a line break: {}", word);
      lines += word + '\n';
    }
    return lines;
  });
}

// An ignored signal would not do, since the program installs a handler of its own.
int run_deaf_to_term(std::vector<std::string> command) {
  sigset_t term;
  sigemptyset(&term);
  sigaddset(&term, SIGTERM);
  sigprocmask(SIG_BLOCK, &term, nullptr);
  std::vector<char*> words(command.size() + 1);
  for (std::size_t i = 0; i < command.size(); ++i) words[i] = command[i].data();
  execvp(words[0], words.data());
  fmt::print(stderr, "trainer: cannot run {}: {}\n", command[0], std::strerror(errno));
  return static_cast<int>(ExitCode::bad_input);
}

}  // namespace lockstep
