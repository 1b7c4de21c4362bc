#include "weft/lowering/plan/walker.h"

#include <algorithm>

#include "weft/base/lists.h"

namespace weft::lowering {

Addresses Frame::addresses(std::span<const BufferId> buffers) const {
  return detail::each(buffers, [&](BufferId buffer) -> void* {
    const auto [kind, index] = plan.memory.places[buffer];
    if (kind == Place::Kind::kInput) return boundary[index];
    if (kind == Place::Kind::kOutput) return boundary[plan.inputs.size() + index];
    return arena + index;
  });
}

Addresses Frame::addresses(const Step& step) const {
  return addresses(detail::joined(step.reads, step.writes));
}

RunningLoop::RunningLoop(const Frame& outer, const Step& step)
    : loop_(*step.as<Loop>()),
      boundary_(outer.addresses(step)),
      carries_(step.writes.size()),
      arena_(outer.arena + loop_.arena_offset) {
  for (std::size_t i = 0; i < carries_; ++i) {
    const std::optional<std::int64_t> spare = loop_.spare_offsets[i];
    boundary_.push_back(spare ? outer.arena + *spare : boundary_[step.reads.size() + i]);
  }
}

void RunningLoop::swap_carries() {
  const std::span both = std::span(boundary_).last(2 * carries_);
  std::ranges::swap_ranges(both.first(carries_), both.last(carries_));
}

void Walker::run_control(const Frame& frame, const Step& step) {
  step.as<Loop>() ? run_loop(frame, step) : run_branch(frame, step);
}

void Walker::repeat(RunningLoop& running, std::int64_t trips) {
  for (std::int64_t trip = 0; trip < trips; ++trip) {
    run_plan(running.body());
    running.swap_carries();
  }
}

void Walker::run_branch(const Frame& frame, const Step& step) {
  const Branch& branch = *step.as<Branch>();
  const Addresses given = frame.addresses(step);
  std::int32_t index = 0;
  read_back(&index, given.front(), sizeof index);
  index = std::clamp(index, 0, static_cast<int>(branch.bodies.size()) - 1);
  run_plan({branch.bodies[index], given.data() + 1, frame.arena + branch.arena_offset});
}

void Walker::run_loop(const Frame& frame, const Step& step) {
  RunningLoop running(frame, step);
  const Loop& loop = running.loop();
  if (loop.trips) {
    run_counted_loop(running, *loop.trips);
  } else {
    while (test_holds(running, frame.arena + loop.test_offset)) repeat(running, 1);
  }
  const Addresses results = frame.addresses(step.writes);
  for (std::size_t i = 0; i < results.size(); ++i) {
    const std::int64_t bytes = frame.plan.types[step.writes[i]].bytes();
    if (bytes > 0) copy(results[i], running.boundary_[step.reads.size() + i], bytes);
  }
}

bool Walker::test_holds(const RunningLoop& running, void* result) {
  const Plan& test = running.loop().bodies.front();
  Addresses boundary = detail::before(running.boundary_, std::ssize(test.inputs));
  boundary.push_back(result);
  run_plan({test, boundary.data(), running.arena_});
  bool holds = false;
  read_back(&holds, result, sizeof holds);
  return holds;
}

}  // namespace weft::lowering
