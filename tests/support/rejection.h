#pragma once

#include <string>

#include "kernels/base/error.h"

namespace lockstep::testing {

// The message with which `action` refuses its input; empty if it does not refuse.
template <class Action>
std::string rejection(Action action) {
  try {
    action();
  } catch (const Error& error) {
    if (error.code() != ExitCode::bad_input) throw;
    return error.what();
  }
  return {};
}

}  // namespace lockstep::testing
