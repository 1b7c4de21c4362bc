#include "weft/lowering/plan/cold_buffers.h"

#include <algorithm>
#include <cstdint>
#include <vector>

#include "weft/lowering/kernel/queries.h"
#include "weft/lowering/thresholds.h"

namespace weft::lowering {
namespace {

/// Flags the inputs, and their copies, which are the same memory if they are updated in place.
std::vector<bool> find_given(const Plan& plan) {
  std::vector<bool> is_given(plan.types.size());
  for (const BufferId input : plan.inputs) is_given[input] = true;
  for (const Step& step : plan.steps) {
    if (step.as<Copy>() && is_given[step.reads[0]]) is_given[step.writes[0]] = true;
  }
  return is_given;
}

/// Only the part that is read counts, such as one row of a scan's xs.
std::int64_t bytes_read(const Plan& plan, const std::vector<bool>& is_counted) {
  std::vector<std::int64_t> by_buffer(plan.types.size());
  for (const Step& step : plan.steps) {
    const Launch* launch = step.as<Launch>();
    for (int slot = 0; launch && slot < std::ssize(launch->kernel.buffers); ++slot)
      by_buffer[launch->kernel.buffers[slot]] += bytes_loaded(launch->kernel, slot);
  }
  std::int64_t total = 0;
  for (std::size_t buffer = 0; buffer < by_buffer.size(); ++buffer) {
    if (is_counted[buffer]) total += std::min(by_buffer[buffer], plan.types[buffer].bytes());
  }
  return total;
}

}  // namespace

void mark_cold_buffers(Plan& plan) {
  const std::vector<bool> is_given = find_given(plan);
  if (bytes_read(plan, is_given) < kMinColdInputBytes) return;
  for (Step& step : plan.steps) {
    Launch* launch = step.as<Launch>();
    for (int slot = 0; launch && slot < std::ssize(launch->kernel.buffers); ++slot) {
      if (is_given[launch->kernel.buffers[slot]]) launch->kernel.cold_slots.insert(slot);
    }
  }
}

}  // namespace weft::lowering
