#pragma once

#include <chrono>
#include <cstdio>
#include <string>

#include "kernels/base/format.h"
#include "kernels/base/portable.h"

namespace lockstep {

enum class LogLevel { error, warning, info, debug };

// What the program tells its user. Ranks other than the first get LogLevel::error, which is silent.
class Log {
 public:
  // Warnings go to standard error, and the rest to `stream`.
  Log(LogLevel level, std::FILE* stream);

  template <class... Args>
  void warning(fmt::format_string<Args...> text, Args&&... args) {
    write(LogLevel::warning, fmt::format(text, std::forward<Args>(args)...));
  }
  template <class... Args>
  void info(fmt::format_string<Args...> text, Args&&... args) {
    write(LogLevel::info, fmt::format(text, std::forward<Args>(args)...));
  }
  template <class... Args>
  void debug(fmt::format_string<Args...> text, Args&&... args) {
    write(LogLevel::debug, fmt::format(text, std::forward<Args>(args)...));
  }

  // A terminal redraws one line. A job log gets a line now and then, ever more seldom.
  bool progress_is_due() const;
  void progress(Index done, Index total, const std::string& text);
  void end_progress();  // clears the bar

 private:
  using Clock = std::chrono::steady_clock;

  void write(LogLevel level, const std::string& line);

  LogLevel level_;
  std::FILE* stream_;
  int columns_ = 0;  // 0: not a terminal
  bool bar_is_shown_ = false;
  Clock::duration interval_;
  Clock::time_point last_progress_ = Clock::now();
};

}  // namespace lockstep
