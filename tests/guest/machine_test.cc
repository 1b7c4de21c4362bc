// A container's limits, as the files of its control groups give them.
#include "weft/base/machine.h"

#include <filesystem>
#include <fstream>
#include <map>
#include <string>

#include <gtest/gtest.h>

namespace weft::detail {
namespace {

ContainerLimits limits_of(const std::string& groups,
                          const std::map<std::string, std::string>& files) {
  const std::filesystem::path root = ::testing::TempDir() + "/root";
  std::filesystem::remove_all(root);
  const auto write = [](const std::filesystem::path& path, const std::string& text) {
    std::filesystem::create_directories(path.parent_path());
    std::ofstream(path) << text << '\n';
  };
  write(root / "proc/self/cgroup", groups);
  for (const auto& [name, text] : files) write(root / "sys/fs/cgroup" / name, text);
  return ContainerLimits(root);
}

TEST(Container, TheTightestGroupAboveTheProcessCounts) {
  const ContainerLimits limits = limits_of("0::/pods/mine", {{"cpu.max", "800000 100000"},
                                                             {"pods/cpu.max", "150000 100000"},
                                                             {"pods/mine/cpu.max", "max 100000"},
                                                             {"pods/other/cpu.max", "1000 100000"},
                                                             {"pods/mine/memory.max", "4096"}});
  EXPECT_EQ(limits.cores, 1.5);
  EXPECT_EQ(limits.memory_bytes, 4096);
}

TEST(Container, Version1ShowsOnlyItsOwnGroup) {
  const ContainerLimits limits = limits_of("4:memory:/docker/17\n3:cpu,cpuacct:/docker/17",
                                           {{"cpu,cpuacct/cpu.cfs_quota_us", "200000"},
                                            {"cpu,cpuacct/cpu.cfs_period_us", "50000"},
                                            {"memory/memory.limit_in_bytes", "8192"}});
  EXPECT_EQ(limits.cores, 4);
  EXPECT_EQ(limits.memory_bytes, 8192);
}

TEST(Container, MayHaveNoLimits) {
  const ContainerLimits limits = limits_of(
      "1:cpu:/\n0::/",
      {{"cpu/cpu.cfs_quota_us", "-1"}, {"cpu/cpu.cfs_period_us", "100000"}, {"memory.max", "max"}});
  EXPECT_EQ(limits.cores, std::nullopt);
  EXPECT_EQ(limits.memory_bytes, std::nullopt);
}

}  // namespace
}  // namespace weft::detail
