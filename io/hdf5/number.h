#pragma once

namespace lockstep::io::h5 {

// The type of values in memory. HDF5 converts to and from the type in the file.
enum class Number { u8, i32, u32, i64, f32, f64 };

}  // namespace lockstep::io::h5
