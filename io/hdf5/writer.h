#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "io/hdf5/number.h"
#include "kernels/base/portable.h"

namespace lockstep::io::h5 {

// A new HDF5 file. Datasets are stored plainly, the groups above them are made as needed, and no
// time is recorded, so equal contents give equal bytes.
class Writer {
 public:
  // Some releases of HDF5 crash when a write fails, so this much room is proved before it starts.
  struct Room {
    Index written;  // at least the bytes of names, attributes and datasets that HDF5 writes
    Index reserved;
  };

  // The first `user_block` bytes (0, or a power of two from 512) are left to the caller.
  explicit Writer(const std::filesystem::path& path, Room room = {0, 0}, Index user_block = 0);
  Writer(const Writer&) = delete;
  Writer& operator=(const Writer&) = delete;
  ~Writer();

  void group(const std::string& name);
  void dataset(const std::string& name, const std::vector<Index>& extents, Number number,
               const void* values);
  void dataset(const std::string& name, const std::vector<std::string>& texts);  // of fixed length
  // Returns the offset at which the caller, after `close`, writes the values into the file.
  Index reserve(const std::string& name, const std::vector<Index>& extents, Number number);

  void attribute(const std::string& object, const std::string& name, Index value);
  void attribute(const std::string& object, const std::string& name, const std::string& text);
  void attribute(const std::string& object, const std::string& name,
                 const std::vector<std::string>& texts);

  void close();  // throws if the file could not be written

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace lockstep::io::h5
