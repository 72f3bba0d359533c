#pragma once

#include <stdexcept>
#include <string>
#include <utility>

#include "kernels/base/format.h"

namespace lockstep {

enum class ExitCode { finished = 0, failure = 1, bad_input = 2, paused = 75 };

// The one error type. Its message names the cause, the file or option, and the remedy.
//
// Other ranks may be waiting when one is thrown, so while it unwinds no destructor may wait for
// another rank, or for a device that may be waiting for one.
class Error : public std::runtime_error {
 public:
  Error(ExitCode code, const std::string& message) : std::runtime_error(message), code_(code) {}
  ExitCode code() const { return code_; }

 private:
  ExitCode code_;
};

// The user's options or data are at fault.
template <class... Args>
[[noreturn]] void reject(fmt::format_string<Args...> message, Args&&... args) {
  throw Error(ExitCode::bad_input, fmt::format(message, std::forward<Args>(args)...));
}

// Anything else went wrong.
template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> message, Args&&... args) {
  throw Error(ExitCode::failure, fmt::format(message, std::forward<Args>(args)...));
}

}  // namespace lockstep
