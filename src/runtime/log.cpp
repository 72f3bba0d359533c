#include "src/runtime/log.h"

#include <sys/ioctl.h>

#include <algorithm>
#include <array>
#include <cmath>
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

std::string counted(Index count, const std::string& noun) {
  return fmt::format("{} {}{}", count_text(count), noun, count == 1 ? "" : "s");
}

std::string clock_text(double seconds) {
  const Index whole = std::llround(seconds);
  return fmt::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

std::string bytes_text(Index bytes) {
  constexpr std::array kUnits{"KiB", "MiB", "GiB", "TiB"};
  double value = static_cast<double>(bytes) / 1024;
  std::size_t unit = 0;
  for (; value >= 1024 && unit + 1 < kUnits.size(); ++unit) value /= 1024;
  return fmt::format("{:.1f} {}", value, kUnits[unit]);
}

std::string count_text(Index count) {
  std::string text = std::to_string(count);
  for (Index at = std::ssize(text) - 3; at > 0; at -= 3) text.insert(at, 1, ',');
  return text;
}

}  // namespace lockstep
