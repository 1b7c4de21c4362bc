// How the simulator says no: an exception that the entry points turn into a message and a status.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include <fmt/format.h>

namespace gpu_simulator {

struct Refusal {
  /// The name of the broken rule. Empty for an outcome that is nobody's fault, such as full memory.
  const char* rule;
  std::string message;
};

/// `Status` is the result type of the driver, of cuBLAS or of NCCL.
template <class Status>
struct RefusalWith : Refusal {
  Status status;
};

template <class Status>
[[noreturn, gnu::noinline]] void throw_refusal(Status status, const char* rule,
                                               fmt::string_view format, fmt::format_args args) {
  throw RefusalWith<Status>{{rule, fmt::vformat(format, args)}, status};
}

template <class Status, class... Args>
[[noreturn]] void refuse(Status status, const char* rule, fmt::format_string<Args...> format,
                         Args&&... args) {
  throw_refusal(status, rule, format.get(), fmt::make_format_args(args...));
}

/// Ends the call with `status`, and prints nothing.
template <class Status>
[[noreturn]] void answer(Status status) {
  throw_refusal(status, "", "", {});
}

/// Prints the refusal to stderr. `where` is the call or the queued work that broke the rule.
void print_refusal(std::string_view where, const Refusal& refusal);

std::uint64_t refusals_printed();

}  // namespace gpu_simulator
