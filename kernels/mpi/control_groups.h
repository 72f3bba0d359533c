#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

// Schedulers and containers enforce their limits through these. `root` is for tests.
namespace lockstep::mpi {

// The folders of all groups that this process is in or below, in version 1's `controller`, such as
// "memory", and in version 2.
std::vector<std::filesystem::path> control_groups(const std::string& controller,
                                                  const std::filesystem::path& root = "/");

// By folder, the cores' worth of time that each of those groups may use, if it has a quota.
std::map<std::string, double> core_quotas(const std::filesystem::path& root = "/");

}  // namespace lockstep::mpi
