#pragma once

#include "src/doctor/finding.h"

namespace lockstep::doctor {

// Where a rank runs. Cores are numbered as the kernel does, so a hardware thread counts as one.
struct Place {
  std::string host;
  int node = 0;
  std::vector<int> cores;
  int idle_cores = 0;            // that the job may use on this host, and no rank does
  bool shares_computer = false;  // with hosts, such as containers, that leave it less than a core
  std::string device;            // "cpu", "cuda", or empty if it could not be opened
  std::string model;
  int threads = 0;
  bool shares_gpu = false;
  int idle_gpus = 0;  // on its host
  int own_cores = 1;  // that it may keep busy
  int loader_threads = 1;
};

// What would slow a run down, from the places of all ranks.
std::vector<Finding> judge_placement(const std::vector<Place>& places);

}  // namespace lockstep::doctor
