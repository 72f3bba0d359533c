#include "kernels/mpi/control_groups.h"

#include <fstream>

namespace lockstep::mpi {

namespace fs = std::filesystem;

std::vector<fs::path> control_groups(const std::string& controller, const fs::path& root) {
  std::vector<fs::path> groups;
  std::ifstream memberships(root / "proc/self/cgroup");  // lines of "4:cpu,cpuacct:/job/step"
  for (std::string number, controllers, path; std::getline(memberships, number, ':') &&
                                              std::getline(memberships, controllers, ':') &&
                                              std::getline(memberships, path);) {
    const bool is_version_1 =
        (',' + controllers + ',').find(',' + controller + ',') != std::string::npos;
    if (!is_version_1 && !controllers.empty()) continue;
    fs::path group = root / "sys/fs/cgroup";
    if (is_version_1) group /= controller;
    groups.push_back(group);
    for (const fs::path& name : fs::path(path).relative_path()) groups.push_back(group /= name);
  }
  return groups;
}

std::map<std::string, double> core_quotas(const fs::path& root) {
  std::map<std::string, double> quotas;
  for (const fs::path& group : control_groups("cpu", root)) {
    double quota = 0;
    double period = 0;
    if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
      std::ifstream(group / "cpu.cfs_quota_us") >> quota;
      std::ifstream(group / "cpu.cfs_period_us") >> period;
    }
    if (quota > 0 && period > 0) quotas[group] = quota / period;
  }
  return quotas;
}

}  // namespace lockstep::mpi
