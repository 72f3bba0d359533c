#include "tests/cuda/emulator/memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <deque>

#include "kernels/base/portable.h"
#include "tests/cuda/emulator/report.h"
#include "tests/cuda/emulator/worker.h"

namespace lockstep::emulator {
namespace {

constexpr std::size_t kArenaBytes = std::size_t{256} << 30;
constexpr std::size_t kPage = 4096;
constexpr std::size_t kLead = 256;
constexpr std::size_t kWord = 4;
constexpr std::uint32_t kSeveralThreads = Actor::kWholeWork - 1;

struct Allocation {
  std::size_t begin, end;  // in the arena
  Space space;
  bool freed = false;
};

struct Cell {
  Epoch write;
  std::array<Epoch, 2> reads;  // a third unordered reader takes the second's place
  std::uint32_t thread : 28;   // the writer; or, if the running work has only read, the reader
  std::uint32_t written_bytes : 4;
};

std::byte* const arena = reserve_zeroed(kArenaBytes);
Cell* const cells = reinterpret_cast<Cell*>(reserve_zeroed(kArenaBytes / kWord * sizeof(Cell)));
Allocation** const owners =
    reinterpret_cast<Allocation**>(reserve_zeroed(kArenaBytes / kPage * sizeof(void*)));
std::deque<Allocation> allocations;
std::size_t arena_used = 0;
std::size_t device_bytes = 0;

std::size_t place_of(const void* address) {
  return reinterpret_cast<std::uintptr_t>(address) - reinterpret_cast<std::uintptr_t>(arena);
}

Allocation* owner_of(const void* address) {
  return place_of(address) < kArenaBytes ? owners[place_of(address) / kPage] : nullptr;
}

// An allocation's pages end with a whole one that belongs to no data.
std::size_t pages_end(const Allocation& allocation) {
  return round_up(allocation.end, kPage) + kPage;
}

const char* verb(Access access) { return access == Access::read ? "reads" : "writes"; }

const Allocation& check_bounds(const void* address, std::size_t bytes, Access access) {
  const Allocation* owner = owner_of(address);
  if (!owner) violation("{} {} host memory", running().name, verb(access));
  if (owner->freed) violation("{} {} freed memory", running().name, verb(access));
  const std::size_t place = place_of(address);
  if (place < owner->begin || place + bytes > owner->end) {
    violation("{} {} out of bounds: {} bytes at {} in an allocation of {}", running().name,
              verb(access), bytes, static_cast<Index>(place - owner->begin),
              owner->end - owner->begin);
  }
  return *owner;
}

void check_streams(const Cell& cell, Access access, const Running& work, std::size_t offset) {
  const auto require_order = [&](Epoch earlier, Access earlier_access) {
    if (work.clock.covers(earlier)) return;
    violation(
        "race between streams: {} {} byte {} of an allocation that {} {}, and nothing orders them",
        work.name, verb(access), offset, name_of(earlier), verb(earlier_access));
  };
  require_order(cell.write, Access::write);
  if (access == Access::read) return;
  for (const Epoch read : cell.reads) require_order(read, Access::read);
}

// Returns the thread that the cell is to remember.
std::uint32_t check_threads(const Cell& cell, Access access, const Running& work,
                            const Actor& actor) {
  const bool written = cell.write == work.epoch;
  const bool read = cell.reads[0] == work.epoch || cell.reads[1] == work.epoch;
  if ((!written && !read) || cell.thread == actor.thread) return actor.thread;
  if (actor.thread == Actor::kWholeWork || cell.thread == Actor::kWholeWork)
    return Actor::kWholeWork;
  if (access == Access::read && !written) return kSeveralThreads;
  if (access == Access::read && actor.sees_write_of && actor.sees_write_of(cell.thread)) {
    return cell.thread;
  }
  violation("race between threads: thread {} of {} {} global memory that another one {}",
            actor.thread, work.name, verb(access), written ? "writes" : "reads");
}

}  // namespace

std::byte* reserve_zeroed(std::size_t bytes) {
  void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start == MAP_FAILED) violation("cannot reserve {} bytes of address space", bytes);
  madvise(start, bytes, MADV_NOHUGEPAGE);
  return static_cast<std::byte*>(start);
}

void* allocate(std::size_t bytes, Space space) {
  const std::size_t begin = arena_used + kLead;
  Allocation& allocation = allocations.emplace_back(Allocation{begin, begin + bytes, space});
  if (pages_end(allocation) > kArenaBytes) violation("the emulator's address space is used up");
  std::fill(owners + arena_used / kPage, owners + pages_end(allocation) / kPage, &allocation);
  arena_used = pages_end(allocation);
  if (space == Space::device) device_bytes += bytes;
  return arena + begin;
}

void release(void* address, Space space) {
  Allocation* owner = owner_of(address);
  if (!owner || owner->freed || owner->space != space || owner->begin != place_of(address)) {
    violation("memory is freed twice, in part, or by the wrong call");
  }
  owner->freed = true;
  if (space == Space::device) device_bytes -= owner->end - owner->begin;
  const std::size_t first = owner->begin - kLead;
  const std::size_t bytes = pages_end(*owner) - first;
  madvise(arena + first, bytes, MADV_DONTNEED);
  madvise(cells + first / kWord, bytes / kWord * sizeof(Cell), MADV_DONTNEED);
}

std::size_t allocated_device_bytes() { return device_bytes; }

Space space_of(const void* address) {
  const Allocation* owner = owner_of(address);
  return owner ? owner->space : Space::host;
}

const void* origin_of(const void* address) { return arena + owner_of(address)->begin; }

void touch(const void* address, std::size_t bytes, Access access, const Actor& actor) {
  const Allocation& owner = check_bounds(address, bytes, access);
  const Running& work = running();
  const std::size_t end = place_of(address) + bytes;
  for (std::size_t place = place_of(address); place < end;) {
    const std::size_t count = std::min(end - place, kWord - place % kWord);
    const unsigned mask = ((1U << count) - 1) << place % kWord;
    Cell& cell = cells[place / kWord];
    check_streams(cell, access, work, place - owner.begin);
    // Threads may share a word, byte by byte, so only whole words are checked between them.
    cell.thread = check_threads(cell, access, work, count == kWord ? actor : Actor());
    if (access == Access::write) {
      cell.write = work.epoch;
      cell.reads = {};
      cell.written_bytes |= mask;
    } else if (owner.space == Space::device && (cell.written_bytes & mask) != mask) {
      violation("{} reads uninitialised memory: byte {} of an allocation of {}", work.name,
                place - owner.begin, owner.end - owner.begin);
    } else {
      cell.reads[work.clock.covers(cell.reads[0]) ? 0 : 1] = work.epoch;
    }
    place += count;
  }
}

// Shadowing all of a large workspace would take longer than the work, so only its start is.
void use_workspace(void* address, std::size_t bytes) {
  if (bytes == 0) return;
  check_bounds(address, bytes, Access::write);
  const std::size_t shadowed = std::min(bytes, kPage);
  touch(address, shadowed, Access::write);
  std::memset(address, 0xff, shadowed);
}

void require_alignment(const void* address, std::size_t alignment) {
  if (reinterpret_cast<std::uintptr_t>(address) % alignment == 0) return;
  violation("{} uses a misaligned address, which should be a multiple of {}", running().name,
            alignment);
}

}  // namespace lockstep::emulator
