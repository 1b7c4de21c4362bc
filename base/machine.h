// How much of the machine this process may use. Internal.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

namespace weft::detail {

/// The cores that this process may run on, or fewer if a container's quota pays for fewer.
int core_count();

/// The machine's memory, or a container's limit if that is less.
std::int64_t memory_size();

/// How many more bytes `ulimit -v` and `ulimit -d` let the process map, if either is set.
std::optional<std::int64_t> mappable_bytes();

/// Throws `Error` unless there is room for so many more bytes. It goes before a library that would
/// end the process for lack of them.
void require_room(std::int64_t bytes);

/// The tightest limits of this process's control groups, of version 1 or 2, and of those above.
struct ContainerLimits {
  /// `root` holds `proc` and `sys`.
  explicit ContainerLimits(const std::filesystem::path& root = "/");

  std::optional<double> cores, memory_bytes;
};

}  // namespace weft::detail
