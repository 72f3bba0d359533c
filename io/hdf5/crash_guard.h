#pragma once

#include <filesystem>
#include <mutex>

namespace lockstep::io::h5 {

// Holds the library's lock while it reads a file. HDF5 trusts a file's inner structure, and may
// crash on a damaged one. Nothing can go on after that, but the process then ends as it does for
// any bad input: with exit code 2, and the file's name.
class Reading {
 public:
  explicit Reading(const std::filesystem::path& file);
  Reading(const Reading&) = delete;
  Reading& operator=(const Reading&) = delete;
  ~Reading();

 private:
  std::unique_lock<std::recursive_mutex> held_;
  const char* outer_file_;
};

}  // namespace lockstep::io::h5
