// Receives every access to memory that the code of a .cu file makes.

#include <link.h>

#include <cstring>
#include <vector>

#include "tests/cuda/emulator/kernels.h"
#include "tests/cuda/emulator/memory.h"
#include "tests/cuda/emulator/report.h"
#include "tests/cuda/emulator/threads.h"
#include "tests/cuda/emulator/worker.h"

namespace lockstep::emulator {
namespace {

struct SharedByte {
  static constexpr std::uint32_t kSeveral = kMostBlockThreads;
  std::uint32_t write_phase = 0, read_phase = 0, writer = 0, reader = 0;
};

// The thread-local storage of one program or library, where its __shared__ variables lie.
struct SharedMemory {
  std::uintptr_t start;
  std::vector<SharedByte> bytes;
};

std::vector<SharedMemory> shared_memories;
std::vector<bool> has_fenced;  // by thread: since its latest write

SharedByte* find_shared(std::uintptr_t address) {
  for (SharedMemory& memory : shared_memories) {
    if (address - memory.start < memory.bytes.size()) return &memory.bytes[address - memory.start];
  }
  return nullptr;
}

int add_if_it_holds(dl_phdr_info* object, std::size_t /*size*/, void* address) {
  const auto start = reinterpret_cast<std::uintptr_t>(object->dlpi_tls_data);
  for (int i = 0; i < object->dlpi_phnum; ++i) {
    const auto& segment = object->dlpi_phdr[i];
    if (segment.p_type == PT_TLS &&
        reinterpret_cast<std::uintptr_t>(address) - start < segment.p_memsz) {
      shared_memories.push_back({start, std::vector<SharedByte>(segment.p_memsz)});
    }
  }
  return 0;
}

void touch_shared(SharedByte& byte, Access access) {
  const std::uint32_t thread = position.thread_in_block;
  const bool other_wrote = byte.write_phase == position.phase && byte.writer != thread;
  const bool other_read = byte.read_phase == position.phase && byte.reader != thread;
  if (other_wrote || (other_read && access == Access::write)) {
    violation("race on shared memory in {}: a barrier is missing", running().name);
  }
  if (access == Access::write) {
    byte.write_phase = position.phase;
    byte.writer = thread;
  } else if (byte.write_phase < position.first_phase_of_block) {
    violation("{} reads uninitialised shared memory", running().name);
  } else {
    byte.read_phase = position.phase;
    byte.reader = other_read ? SharedByte::kSeveral : thread;
  }
}

void check(void* address, std::size_t bytes, std::size_t alignment, Access access) {
  require_alignment(address, alignment);
  if (space_of(address) == Space::host) {
    const auto number = reinterpret_cast<std::uintptr_t>(address);
    if (!find_shared(number)) dl_iterate_phdr(add_if_it_holds, address);
    if (SharedByte* shared = find_shared(number)) {
      for (std::size_t i = 0; i < bytes; ++i) touch_shared(shared[i], access);
      return;
    }
  }
  touch(address, bytes, access, {position.thread_in_grid});
  if (access == Access::write) has_fenced[position.thread_in_grid] = false;
}

// The host's code in a .cu file reports too, but from another stack than a kernel's.
inline void report(void* address, std::size_t bytes, std::size_t alignment, Access access) {
  if (!is_private(address) && is_private(__builtin_frame_address(0))) {
    check(address, bytes, alignment, access);
  }
}

}  // namespace

void begin_checking_grid(std::size_t threads) { has_fenced.assign(threads, false); }

void fence() { has_fenced[position.thread_in_grid] = true; }

void read_coherently(void* target, const void* source, std::size_t bytes) {
  require_alignment(source, bytes);
  touch(source, bytes, Access::read,
        {position.thread_in_grid, [](std::uint32_t writer) -> bool { return has_fenced[writer]; }});
  std::memcpy(target, source, bytes);
}

void write(void* target, const void* source, std::size_t bytes) {
  check(target, bytes, bytes, Access::write);
  std::memcpy(target, source, bytes);
}

unsigned increment_atomically(unsigned* counter, unsigned limit) {
  touch(counter, sizeof *counter, Access::read);
  touch(counter, sizeof *counter, Access::write);
  const unsigned before = *counter;
  *counter = before >= limit ? 0 : before + 1;
  return before;
}

// NOLINTBEGIN(bugprone-reserved-identifier): the compiler calls these names
extern "C" {

#define LOCKSTEP_HOOKS(bytes)                                                             \
  void __tsan_read##bytes(void* address) { report(address, bytes, bytes, Access::read); } \
  void __tsan_write##bytes(void* address) { report(address, bytes, bytes, Access::write); }
LOCKSTEP_HOOKS(1)
LOCKSTEP_HOOKS(2)
LOCKSTEP_HOOKS(4)
LOCKSTEP_HOOKS(8)
LOCKSTEP_HOOKS(16)

void __tsan_read_range(void* address, std::size_t bytes) {
  report(address, bytes, 1, Access::read);
}
void __tsan_write_range(void* address, std::size_t bytes) {
  report(address, bytes, 1, Access::write);
}

void __tsan_init() {}
void __tsan_func_entry(void* /*caller*/) {}
void __tsan_func_exit() {}
void __tsan_vptr_update(void** /*slot*/, void* /*table*/) {}

// For the counts of shared pointers and the guards of statics.
char __tsan_atomic8_load(const char* value, int /*order*/) {
  return __atomic_load_n(value, __ATOMIC_SEQ_CST);
}
int __tsan_atomic32_fetch_add(int* value, int addend, int /*order*/) {
  return __atomic_fetch_add(value, addend, __ATOMIC_SEQ_CST);
}
}
// NOLINTEND(bugprone-reserved-identifier)

}  // namespace lockstep::emulator
