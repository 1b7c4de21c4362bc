#include "weft/base/machine.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <fstream>
#include <string>
#include <utility>

#include <sys/resource.h>
#include <unistd.h>

#include "weft/base/fail.h"
#include "weft/base/openmp.h"

namespace weft::detail {
namespace {

using Path = std::filesystem::path;

/// Nothing where a file says that there is no limit, which is "max" or -1.
std::optional<double> number_in(const Path& file, int position = 0) {
  std::ifstream text(file);
  double number = 0;
  for (int i = 0; i <= position; ++i) text >> number;
  return text && number > 0 ? std::optional(number) : std::nullopt;
}

std::optional<double> ratio(std::optional<double> quota, std::optional<double> period) {
  return quota && period ? std::optional(*quota / *period) : std::nullopt;
}

template <class T>
void tighten(std::optional<T>& limit, std::optional<T> other) {
  if (other) limit = std::min(*other, limit.value_or(*other));
}

void read_group(const Path& group, ContainerLimits& limits) {
  tighten(limits.cores, ratio(number_in(group / "cpu.max"), number_in(group / "cpu.max", 1)));
  tighten(limits.cores,
          ratio(number_in(group / "cpu.cfs_quota_us"), number_in(group / "cpu.cfs_period_us")));
  tighten(limits.memory_bytes, number_in(group / "memory.max"));
  tighten(limits.memory_bytes, number_in(group / "memory.limit_in_bytes"));
}

const ContainerLimits& container() {
  static const ContainerLimits limits;
  return limits;
}

/// `within` counts the pages of /proc/self/statm from 0.
std::optional<std::int64_t> room_under(int resource, int within) {
  rlimit limit{};
  if (getrlimit(resource, &limit) != 0 || !std::in_range<std::int64_t>(limit.rlim_cur)) return {};
  const auto pages = static_cast<std::int64_t>(number_in("/proc/self/statm", within).value_or(0));
  return static_cast<std::int64_t>(limit.rlim_cur) - pages * getpagesize();
}

}  // namespace

// A line is such as "0::/user.slice" or "3:cpu,cpuacct:/docker/17". Inside a container only the top
// of that path may exist, which is then the container's own group.
ContainerLimits::ContainerLimits(const Path& root) {
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string id, controllers, name; std::getline(groups, id, ':') &&
                                          std::getline(groups, controllers, ':') &&
                                          std::getline(groups, name);) {
    Path group = root / "sys/fs/cgroup" / controllers;
    read_group(group, *this);
    for (const Path& part : Path(name).relative_path()) read_group(group /= part, *this);
  }
}

int core_count() {
  static const int cores = [] {
    const double allowed = openmp::allowed_cores();
    return static_cast<int>(std::min(allowed, std::ceil(container().cores.value_or(allowed))));
  }();
  return cores;
}

std::int64_t memory_size() {
  const double physical = static_cast<double>(sysconf(_SC_PHYS_PAGES)) * getpagesize();
  return static_cast<std::int64_t>(std::min(physical, container().memory_bytes.value_or(physical)));
}

std::optional<std::int64_t> mappable_bytes() {
  constexpr int kAllPages = 0, kDataPages = 5;
  std::optional<std::int64_t> room = room_under(RLIMIT_AS, kAllPages);
  tighten(room, room_under(RLIMIT_DATA, kDataPages));
  return room;
}

void require_room(std::int64_t bytes) {
  if (mappable_bytes().value_or(bytes) >= bytes) return;
  // Freed memory may still be mapped, and `malloc` can use it.
  void* const volatile probe = std::malloc(bytes);
  if (probe != nullptr) return std::free(probe);
  fail("out of memory: this needs room for {} MiB more under the process's limit", bytes >> 20);
}

}  // namespace weft::detail
