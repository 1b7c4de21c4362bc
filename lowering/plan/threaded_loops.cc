#include "weft/lowering/plan/threaded_loops.h"

#include <algorithm>
#include <optional>

#include "weft/ir/analysis/independent_trips.h"
#include "weft/lowering/plan/control_in_kernels.h"
#include "weft/lowering/plan/memory.h"
#include "weft/lowering/plan/schedule_kernels.h"
#include "weft/lowering/thresholds.h"

namespace weft::lowering {
namespace {

/// What one trip asks of its thread.
struct Needs {
  bool has_loop = false, has_call = false, has_check = false;
  int kernels = 0;
  /// Instructions without vectors: of the largest kernel, and of all kernels on all their trips.
  std::int64_t most_work = 0;
  double work = 0;
  std::int64_t stack_bytes = 0;

  void add(const Plan& plan, double times) {
    for (const std::int64_t bytes : plan.memory.stack_slots) stack_bytes += bytes;
    for (const Step& step : plan.steps) add(step, times);
  }

  void add(const Step& step, double times) {
    if (const Launch* launch = step.as<Launch>()) {
      const std::int64_t own = serial_work(launch->kernel);
      ++kernels;
      most_work = std::max(most_work, own);
      work += times * static_cast<double>(own);
    } else if (const Loop* loop = step.as<Loop>()) {
      has_loop = true;
      times *= loop->trips ? static_cast<double>(*loop->trips) : kAssumedTrips;
      has_call |= loop->has_large_trips || loop->has_block_for_each_trip;
      if (loop->runner == Control::Runner::kThreads)
        stack_bytes += loop->bodies[0].memory.arena_bytes;
    } else if (check_of(step)) {
      has_check = true;
    } else {
      has_call |= !step.as<Copy>() && !step.as<Branch>();
    }
    for (const Plan& body : step.bodies()) add(body, times);
  }
};

Needs needs_of(const Step& loop) {
  const Plan& body = loop.bodies()[0];
  Needs needs{.stack_bytes = body.memory.arena_bytes};
  needs.add(body, static_cast<double>(loop.as<Loop>()->trips.value_or(0)));
  return needs;
}

bool suits_large_trips(const Step& loop, const Target& target) {
  const Plan& body = loop.bodies()[0];
  const Needs needs = needs_of(loop);
  std::int64_t own_bytes = 0;
  for (const BufferId input : body.inputs) own_bytes += body.types[input].bytes();
  return !needs.has_call && !needs.has_check && loop.as<Loop>()->trips >= kMinLargeTrips &&
         needs.stack_bytes <= std::max(kMaxThreadArenaBytes, own_bytes) &&
         needs.most_work <= kMaxLargeTripWork &&
         needs.work >= kMinParallelWork * target.vector_bytes / itemsize(f32);
}

bool suits_threads(const Step& loop, std::int64_t trips, const Target& target) {
  const Plan& body = loop.bodies()[0];
  const Needs needs = needs_of(loop);
  if (needs.has_call || !needs.has_loop || trips < 2) return false;
  // A thread that fails a check ends, so it must not be part of a block that goes on.
  if (needs.has_check && (!target.is_gpu() || trips <= kMaxRowsInBlock)) return false;
  if (target.is_gpu()) {
    return needs.stack_bytes <= kMaxGpuThreadBytes && needs.most_work <= kMaxSerialWork &&
           needs.kernels <= kMaxSerialKernels && body.inputs.size() < kMaxKernelPointers;
  }
  const int lanes = target.vector_bytes / itemsize(f32);
  return needs.stack_bytes <= kMaxCpuThreadBytes && needs.most_work <= kMaxBlockWork &&
         needs.work >= kMinParallelWork * lanes && count_buffers(loop) <= kMaxInlinedControl;
}

/// The loop with its body scheduled, and planned by `plan`. What a trip needs shows only then.
Step planned(Step loop, const Target& target, void (*plan)(Plan&, const Target&)) {
  Plan& body = loop.as<Loop>()->bodies[0];
  schedule_kernels(body, target, choose_schedule);
  plan(body, target);
  return loop;
}

bool suits_blocks(const Step& loop) {
  return needs_of(loop).has_loop && loop.as<Loop>()->trips >= 2 &&
         loop.bodies()[0].inputs.size() < kMaxKernelPointers && suits_block_for_each_trip(loop);
}

}  // namespace

void share_out_trips(Step& step, const ir::Op& scan, const Target& target) {
  const std::optional<ir::IndependentTrips> trips = ir::find_independent_trips(scan);
  if (!trips) return;
  Loop& loop = *step.as<Loop>();
  // Each GPU thread has one trip, so none may write another's rows.
  if (target.is_gpu() && trips->last_overlaps) return;
  const Step trial = planned(step, target, plan_thread_memory);
  if (!suits_threads(trial, loop.trips.value_or(0), target)) {
    if (target.is_gpu()) {
      loop.has_block_for_each_trip = suits_blocks(planned(step, target, plan_memory));
    } else if (target.has_runtime) {
      loop.has_large_trips = !trips->last_overlaps && suits_large_trips(trial, target);
    }
    if (!loop.has_block_for_each_trip && !loop.has_large_trips) return;
  }
  loop.runner = Control::Runner::kThreads;
  loop.stride = trips->stride;
  loop.last_trip_overlaps = trips->last_overlaps;
}

RowRunner runner_of_rows(const Plan& plan) {
  for (const Step& step : plan.steps) {
    if (!step.is_run_by(Control::Runner::kThreads) || step.as<Loop>()->has_large_trips) continue;
    return step.as<Loop>()->has_block_for_each_trip ? RowRunner::kTeam : RowRunner::kThread;
  }
  return RowRunner::kNone;
}

}  // namespace weft::lowering
