// Makes a process believe that it may use 24 cores.

#include <sched.h>

extern "C" int sched_getaffinity(pid_t /*pid*/, size_t cpusetsize, cpu_set_t* cpuset) noexcept {
  CPU_ZERO_S(cpusetsize, cpuset);
  for (int core = 0; core < 24; ++core) CPU_SET_S(core, cpusetsize, cpuset);
  return 0;
}
