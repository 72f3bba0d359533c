#pragma once

#include <hdf5.h>

#include <mutex>
#include <string>
#include <utility>

#include "io/hdf5/number.h"

// What the reader and the writer share. No other file includes HDF5's header.
namespace lockstep::io::h5 {

// Most builds of HDF5 are not thread-safe, so every call is made under this lock.
[[nodiscard]] std::unique_lock<std::recursive_mutex> lock();

class Handle {
 public:
  Handle() = default;
  explicit Handle(hid_t id) : id_(id) {}
  Handle(Handle&& other) noexcept : id_(std::exchange(other.id_, -1)) {}
  Handle& operator=(Handle&& other) noexcept {
    std::swap(id_, other.id_);
    return *this;
  }
  ~Handle();

  operator hid_t() const { return id_; }
  hid_t release() { return std::exchange(id_, -1); }

 private:
  hid_t id_ = -1;
};

std::string last_error();  // the most specific entry of HDF5's stack of errors
std::string file_name_of(hid_t object);
hid_t type_of(Number number);
Handle text_type(std::size_t bytes = H5T_VARIABLE);
Handle access_without_locks();  // many cluster file systems have no flock

}  // namespace lockstep::io::h5
