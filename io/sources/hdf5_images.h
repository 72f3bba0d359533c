#pragma once

#include "io/sources/hdf5_choice.h"
#include "io/sources/parts.h"

namespace lockstep::io {

// Sets the part's height, width, channels and their order. Refuses, asking for --shape, in doubt.
void find_layout(const Hdf5Choice& choice, const DataOptions& options, Part& part, DataSet& notes);

// Sets the part's pixel type and the way to read its rows.
void attach_pixels(const h5::Reader& file, const h5::Dataset& images, Part& part, DataSet& notes);

// The same two for a dataset that holds image files.
void attach_image_files(const h5::Reader& file, const h5::Dataset& images, Part& part);

}  // namespace lockstep::io
