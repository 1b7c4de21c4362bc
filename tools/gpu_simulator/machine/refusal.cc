#include "tools/gpu_simulator/machine/refusal.h"

#include <atomic>
#include <cstdio>

namespace gpu_simulator {
namespace {

std::atomic<std::uint64_t> printed = 0;

}  // namespace

void print_refusal(std::string_view where, const Refusal& refusal) {
  if (*refusal.rule == '\0') return;
  ++printed;
  const std::string line =
      fmt::format("gpu simulator: [{}] {}: {}\n", refusal.rule, where, refusal.message);
  std::fputs(line.c_str(), stderr);
}

std::uint64_t refusals_printed() { return printed; }

}  // namespace gpu_simulator
