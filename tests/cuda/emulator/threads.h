#pragma once

#include <cstddef>
#include <cstdint>

// The state of the kernel that is running, for the checks of its accesses.
namespace lockstep::emulator {

constexpr std::size_t kMostBlockThreads = 1024;
constexpr std::size_t kStackBytes = (64 << 10) + 320;  // uneven, to spread stacks over the cache
constexpr std::size_t kParameterBytes = 4096;

// The kernel's parameters, then the stacks of all threads.
extern std::byte* const private_memory;

inline bool is_private(const void* address) {
  return reinterpret_cast<std::uintptr_t>(address) -
             reinterpret_cast<std::uintptr_t>(private_memory) <
         kParameterBytes + kMostBlockThreads * kStackBytes;
}

struct Position {
  std::uint32_t thread_in_block = 0;
  std::uint32_t thread_in_grid = 0;
  // A phase lasts from one barrier to the next. No two have the same number.
  std::uint32_t phase = 0;
  std::uint32_t first_phase_of_block = 0;
};

extern Position position;

void begin_checking_grid(std::size_t threads);

}  // namespace lockstep::emulator
