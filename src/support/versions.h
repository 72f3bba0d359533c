#pragma once

#include <string>

namespace lockstep {

std::string release_name();      // "Lockstep 1.2.3"
std::string library_versions();  // of those that all back ends use
std::string hash_of_program();   // tells builds of one release apart

}  // namespace lockstep
