#include "kernels/cpu/host.h"

#include <gtest/gtest.h>

#include <fstream>

#include "tests/support/scratch_folder.h"

namespace lockstep::cpu {
namespace {

class AvailableMemory : public ::testing::Test {
 protected:
  AvailableMemory() { write("proc/meminfo", "MemTotal:  20 kB\nMemAvailable:   10 kB\n"); }

  void write(const std::string& path, const std::string& text) const {
    std::filesystem::create_directories((root / path).parent_path());
    std::ofstream(root / path) << text;
  }
  Index available() const { return available_memory_bytes(root.path()); }

  testing::ScratchFolder root;
};

TEST_F(AvailableMemory, IsTheMachinesWithoutALimit) {
  EXPECT_EQ(available(), 10240);
  write("proc/self/cgroup", "0::/job\n");
  write("sys/fs/cgroup/job/memory.max", "max\n");
  EXPECT_EQ(available(), 10240);
}

TEST_F(AvailableMemory, IsWhatTheTightestGroupLeaves) {
  write("proc/self/cgroup", "0::/job/step\n");
  write("sys/fs/cgroup/job/memory.max", "5000\n");
  write("sys/fs/cgroup/job/memory.stat", "anon_thp 7\nanon 1000\nfile 3000\nshmem 200\n");
  write("sys/fs/cgroup/job/step/memory.max", "4500\n");
  EXPECT_EQ(available(), 3800);
}

TEST_F(AvailableMemory, HeedsVersionOneOfControlGroups) {
  write("proc/self/cgroup", "5:cpuset:/other\n4:memory:/job\n0::/\n");
  write("sys/fs/cgroup/memory/job/memory.stat",
        "hierarchical_memory_limit 5000\ntotal_cache 3000\ntotal_rss 1000\ntotal_shmem 200\n");
  EXPECT_EQ(available(), 3800);
}

}  // namespace
}  // namespace lockstep::cpu
