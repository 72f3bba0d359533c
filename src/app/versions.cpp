#include "src/app/versions.h"

#include <H5public.h>
#include <xxhash.h>

#include <boost/version.hpp>
#include <fstream>
#include <sstream>

#include "kernels/mpi/runtime.h"

namespace lockstep {

std::string release_name() { return "Lockstep " LOCKSTEP_VERSION; }

std::string library_versions() {
  unsigned major = 0, minor = 0, release = 0;
  H5get_libversion(&major, &minor, &release);
  return fmt::format("{}, HDF5 {}.{}.{}, Boost {}.{}", mpi::library_version(), major, minor,
                     release, BOOST_VERSION / 100000, BOOST_VERSION / 100 % 1000);
}

std::string hash_of_program() {
  std::ostringstream contents;
  contents << std::ifstream("/proc/self/exe", std::ios::binary).rdbuf();
  return fmt::format("program {:016x}",
                     XXH3_64bits(contents.view().data(), contents.view().size()));
}

}  // namespace lockstep
