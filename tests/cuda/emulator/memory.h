#pragma once

#include <cstddef>
#include <cstdint>

// Device and pinned memory, with a shadow that records who touched each word of it last.
namespace lockstep::emulator {

enum class Space { host, device, pinned };
enum class Access { read, write };

// On 256 bytes and no more. No address is ever given out twice.
void* allocate(std::size_t bytes, Space space);
void release(void* address, Space space);
std::size_t allocated_device_bytes();
Space space_of(const void* address);  // of freed memory too
// The start of the allocation.
const void* origin_of(const void* address);

// Who makes an access, within the running work.
struct Actor {
  static constexpr std::uint32_t kWholeWork = (1 << 28) - 1;

  std::uint32_t thread = kWholeWork;
  // Tells whether another thread's write is visible to this access; by default, none is.
  bool (*sees_write_of)(std::uint32_t thread) = nullptr;
};

// Checks an access of the running work: bounds, initialisation, and order against other streams
// and other threads.
void touch(const void* address, std::size_t bytes, Access access, const Actor& actor = {});
// A library's use of its workspace, which leaves nothing of value in it.
void use_workspace(void* address, std::size_t bytes);
void require_alignment(const void* address, std::size_t alignment);

// Address space that costs memory only where it is touched.
std::byte* reserve_zeroed(std::size_t bytes);

}  // namespace lockstep::emulator
