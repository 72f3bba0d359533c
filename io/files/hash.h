#pragma once

#include <xxhash.h>

#include <cstdint>
#include <span>

namespace lockstep::io {

// XXH3. To hash several things, pass each result on as the next seed.
template <class Contiguous>
std::uint64_t hash_of(const Contiguous& values, std::uint64_t seed = 0) {
  const auto bytes = std::as_bytes(std::span(values));
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

}  // namespace lockstep::io
