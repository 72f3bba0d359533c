#pragma once

#include <string>

namespace lockstep::io::h5 {

std::string version();  // of the library that is loaded

}  // namespace lockstep::io::h5
