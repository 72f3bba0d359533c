#pragma once

#include <string>

#include "io/hdf5/library.h"

// HDF5 reads what was never stored as a fill value, and says nothing. These need the library's
// lock.
namespace lockstep::io::h5 {

// "lacks rows 8 to 11, which were never written; ...", or empty if the dataset is whole.
std::string first_gap(hid_t dataset);

}  // namespace lockstep::io::h5
