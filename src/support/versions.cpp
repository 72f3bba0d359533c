#include "src/support/versions.h"

#include <boost/version.hpp>
#include <fstream>
#include <sstream>

#include "io/files/hash.h"
#include "io/hdf5/version.h"
#include "kernels/mpi/runtime.h"

namespace lockstep {

std::string release_name() { return "Lockstep " LOCKSTEP_VERSION; }

std::string library_versions() {
  return fmt::format("{}, HDF5 {}, Boost {}.{}", mpi::library_version(), io::h5::version(),
                     BOOST_VERSION / 100000, BOOST_VERSION / 100 % 1000);
}

std::string hash_of_program() {
  std::ostringstream contents;
  contents << std::ifstream("/proc/self/exe", std::ios::binary).rdbuf();
  return fmt::format("program {:016x}", io::hash_of(contents.view()));
}

}  // namespace lockstep
