#include "src/support/log.h"

#include <sys/ioctl.h>

#include <algorithm>
#include <utility>

namespace lockstep {

using namespace std::chrono_literals;

Log::Log(LogLevel level, std::FILE* stream) : level_(level), stream_(stream) {
  // Under mpirun the output is a terminal even when it ends in a file, but one without a size.
  if (winsize size{}; ioctl(fileno(stream), TIOCGWINSZ, &size) == 0) columns_ = size.ws_col;
  interval_ = columns_ > 0 ? Clock::duration(200ms) : 3s;
}

void Log::write(LogLevel level, const std::string& line) {
  if (level > level_) return;
  end_progress();
  std::FILE* stream = level == LogLevel::warning ? stderr : stream_;
  std::fprintf(stream, "%s%s\n", level == LogLevel::warning ? "note: " : "", line.c_str());
  std::fflush(stream);
}

bool Log::progress_is_due() const {
  return level_ >= LogLevel::info && Clock::now() - last_progress_ >= interval_;
}

void Log::progress(Index done, Index total, const std::string& text) {
  if (!progress_is_due()) return;
  last_progress_ = Clock::now();
  constexpr Index kWidth = 16;
  total = std::max<Index>(total, 1);
  const std::string line =
      fmt::format("[{:.<{}}] {:3}%  {}", std::string(done * kWidth / total, '#'), kWidth,
                  done * 100 / total, text);
  if (columns_ == 0) {
    interval_ = std::min<Clock::duration>(interval_ * 3 / 2, 5min);
    write(LogLevel::info, line);
    return;
  }
  std::fprintf(stream_, "\r%s\033[K", line.substr(0, columns_ - 1).c_str());
  std::fflush(stream_);
  bar_is_shown_ = true;
}

void Log::end_progress() {
  if (std::exchange(bar_is_shown_, false)) std::fputs("\r\033[K", stream_);
  std::fflush(stream_);
}

}  // namespace lockstep
