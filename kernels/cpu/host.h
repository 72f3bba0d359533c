#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <string>

#include "kernels/base/portable.h"

// What the operating system says and gives.
namespace lockstep::cpu {

std::string processor_model();
// Within the limits of this process's control groups, through which schedulers enforce theirs.
Index available_memory_bytes(const std::filesystem::path& root = "/");
Index second_level_cache_bytes();  // of one core

// Large runs get huge pages, which spare streaming kernels most of their TLB misses.
std::shared_ptr<std::byte> allocate_host_memory(Index bytes);

}  // namespace lockstep::cpu
