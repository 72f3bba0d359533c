#pragma once

#include "io/images/image.h"
#include "io/loader/loader.h"

// Samples as pictures for people. Floats are stretched over the range of a byte, and of unusual
// channels the first is shown, or the first three.
namespace lockstep {

io::Image picture_of(const io::Split& split, Index sample);

// Up to 64 samples in a grid, as the network would get them before they are normalised.
io::Image contact_sheet(const io::SplitPtr& split, const io::LoaderOptions& options);

}  // namespace lockstep
