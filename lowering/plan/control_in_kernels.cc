#include "weft/lowering/plan/control_in_kernels.h"

#include <algorithm>
#include <bit>
#include <set>

#include "weft/base/lists.h"
#include "weft/lowering/kernel/queries.h"
#include "weft/lowering/thresholds.h"

namespace weft::lowering {
namespace {

using enum Control::Runner;

/// What some steps ask of the kernel that runs them.
struct Demand {
  bool needs_host = false, needs_block = false;
  /// The size of its code, and its loops that keep a test's result or a row in shared memory.
  int kernels = 0, loops = 0;
  /// The instructions of the longest step if one thread takes it, and the most threads that a step
  /// can use.
  double longest_step = 0;
  std::int64_t width = 1;
  /// Over all trips: the steps that run, and their instructions.
  double steps = 0, work = 0;
  /// How much longer a block takes than launches would, in instructions. It gains if this is less
  /// than 0.
  double loss = 0;

  static Demand of_step(double work, std::int64_t width) {
    return {.longest_step = work,
            .width = width,
            .steps = 1,
            .work = work,
            .loss = work - kWorkInLaunch};
  }

  void add(const Demand& next) {
    needs_host |= next.needs_host;
    needs_block |= next.needs_block;
    kernels += next.kernels;
    loops += next.loops;
    longest_step = std::max(longest_step, next.longest_step);
    width = std::max(width, next.width);
    steps += next.steps;
    work += next.work;
    loss += next.loss;
  }

  void repeat(double times) {
    steps *= times;
    work *= times;
    loss *= times;
  }

  bool fits_a_kernel() const {
    return !needs_host && kernels <= kMaxKernelsInBlock && loops <= kMaxLoopsInBlock;
  }
  bool suits_a_block() const { return fits_a_kernel() && loss <= 0; }
  /// Work that is too little to matter beside these steps.
  double slack() const { return (work + steps * kWorkInBarrier) / kSlackDivisor; }
};

/// A scan's outputs are large, but each trip only writes a row of them in place. To tell that from
/// a copy, this follows which buffers are the same memory.
class Survey {
 public:
  /// Of a step whose buffers are all distinct.
  Demand of(const Plan& plan, const Step& step) {
    return of_step(plan, step, distinct(step.reads.size()), distinct(step.writes.size()));
  }

  Demand of_control(const Step& step) {
    return of_control(step, distinct(step.reads.size()), distinct(step.writes.size()));
  }

  /// Of one trip of a loop that threads run, which updates its results in place.
  Demand of_trip(const Step& loop) {
    const Plan& body = loop.bodies()[0];
    const Memories results = distinct(body.outputs.size() - 1);
    return of_body(body, detail::joined(distinct(body.inputs.size() - body.outputs.size()), results,
                                        distinct(1), results, distinct(1)));
  }

 private:
  /// Equal numbers stand for the same memory.
  using Memories = std::vector<int>;

  Memories distinct(std::size_t count) {
    Memories memories(count);
    std::ranges::generate(memories, [&] { return next_memory_++; });
    return memories;
  }

  static Demand of_copy(const ir::Type& type) {
    return Demand::of_step(2 * static_cast<double>(type.size()), type.size());
  }

  static Demand of_launch(const Launch& launch) {
    const auto& [kernel, schedule] = launch;
    Demand demand = Demand::of_step(
        static_cast<double>(serial_work(kernel)),
        std::max(kernel.trips(set_of(kernel.nest)), elements_visited(kernel) / kTermsPerThread));
    demand.kernels = 1;
    // However costly the elements are, a launch would have few more threads for them.
    if (elements_visited(kernel) <= kMaxRowsInBlock) demand.loss = std::min(demand.loss, 0.0);
    // In a block a kernel does without its stages, unless its chunks are tied to its schedule.
    demand.needs_host = accumulates(kernel) && !schedule.stages.empty();
    return demand;
  }

  Demand of_step(const Plan& plan, const Step& step, const Memories& reads,
                 const Memories& writes) {
    if (const Launch* launch = step.as<Launch>()) return of_launch(*launch);
    if (step.as<Copy>()) {
      return reads == writes || plan.is_idle(step) ? Demand() : of_copy(plan.types[step.writes[0]]);
    }
    if (check_of(step)) return {.needs_block = true, .steps = 1, .loss = -kWorkInWait};
    if (!step.control()) return {.needs_host = true};
    Demand demand = of_control(step, reads, writes);
    // It would be one launch by itself.
    if (demand.loss <= 0) demand.loss = -kWorkInLaunch - demand.slack();
    return demand;
  }

  Demand of_control(const Step& step, const Memories& reads, const Memories& writes) {
    if (step.is_run_by(kThreads)) return of_threads(step);
    if (const Loop* loop = step.as<Loop>()) return of_loop(*loop, reads, writes);
    const Memories boundary = detail::joined(detail::from(reads, 1), writes);
    Demand all;
    for (const Plan& body : step.bodies()) all.add(of_body(body, boundary));
    all.repeat(1 / static_cast<double>(step.bodies().size()));
    all.loss -= kWorkInWait;
    return all;
  }

  /// Inside another kernel, the trips take turns.
  Demand of_threads(const Step& step) {
    const Loop& loop = *step.as<Loop>();
    const std::int64_t trips = loop.trips.value_or(1);
    Demand demand = of_trip(step);
    ++demand.loops;
    demand.longest_step *= static_cast<double>(trips);
    demand.work *= static_cast<double>(trips);
    if (loop.has_block_for_each_trip) {
      demand.needs_block = true;
      demand.loss = demand.work - demand.steps * kWorkInLaunch;
    } else {
      demand.needs_host = trips > kMaxRowsInBlock;
      demand.width = trips;
      demand.loss = 0;
    }
    return demand;
  }

  Demand of_loop(const Loop& loop, const Memories& constants, const Memories& carries) {
    const Plan& body = loop.bodies.back();
    Demand demand{.loops = loop.trips ? 0 : 1};
    Memories next = distinct(carries.size());
    for (std::size_t i = 0; i < carries.size(); ++i) {
      if (body.memory.reuse.allows(i, constants.size() + i)) {
        next[i] = carries[i];
      } else {
        // It may end in its second buffer.
        const Demand back = of_copy(body.types[body.outputs[i]]);
        demand.add({.longest_step = back.longest_step, .width = back.width});
      }
    }
    demand.add(of_body(body, detail::joined(constants, carries, next)));
    if (!loop.trips) {
      demand.add(of_body(loop.bodies[0], detail::joined(constants, carries, distinct(1))));
      demand.loss -= kWorkInWait;
    }
    demand.repeat(loop.trips ? static_cast<double>(*loop.trips) : kAssumedTrips);
    return demand;
  }

  Demand of_body(const Plan& body, const Memories& boundary) {
    const auto memory_of = [&](BufferId buffer) {
      const auto [kind, index] = body.memory.places[buffer];
      if (kind == Place::Kind::kInput) return boundary[index];
      return kind == Place::Kind::kOutput ? boundary[body.inputs.size() + index] : next_memory_++;
    };
    Demand demand;
    for (const Step& step : body.steps) {
      demand.add(of_step(body, step, detail::each(step.reads, memory_of),
                         detail::each(step.writes, memory_of)));
    }
    return demand;
  }

  int next_memory_ = 0;
};

bool has_few_buffers(const Step& step) {
  return step.reads.size() + step.writes.size() <= kMaxKernelPointers;
}

/// Steps that are joining one series.
class OpenSeries {
 public:
  explicit OpenSeries(const Plan& plan) : plan_(plan) {}

  /// Gives false if the kernel has no room for the step.
  bool add(const Step& step, const Demand& demand) {
    demand_.add(demand);
    for (const BufferId buffer : detail::joined(step.reads, step.writes)) {
      if (plan_.memory.places[buffer].kind != Place::Kind::kArena) pointers_.insert(buffer);
    }
    return demand_.fits_a_kernel() && pointers_.size() <= kMaxKernelPointers;
  }

 private:
  const Plan& plan_;
  Demand demand_;
  std::set<BufferId> pointers_;
};

}  // namespace

bool suits_one_thread(const Step& control) {
  const Demand demand = Survey().of_control(control);
  return has_few_buffers(control) && demand.fits_a_kernel() && !demand.needs_block &&
         demand.kernels <= kMaxSerialKernels && demand.longest_step <= kMaxSerialWork;
}

bool suits_one_block(const Step& control) {
  return has_few_buffers(control) && Survey().of_control(control).suits_a_block();
}

bool suits_block_for_each_trip(const Step& loop) { return Survey().of_trip(loop).suits_a_block(); }

bool fits_a_block(const Step& step) {
  if (!step.is_run_by(kThreads)) return step.is_run_by(kOneThread) || step.is_run_by(kOneBlock);
  const Loop& loop = *step.as<Loop>();
  return !loop.has_block_for_each_trip && loop.trips <= kBlockThreads;
}

std::vector<Series> cut_into_series(const Plan& plan) {
  const Series steps = plan.steps;
  std::vector<Demand> demands(steps.size());
  double slack = 0;
  for (std::size_t i = 0; i < steps.size(); ++i) {
    const bool stays_apart = steps[i].control() && !fits_a_block(steps[i]);
    demands[i] = stays_apart ? Demand{.needs_host = true} : Survey().of(plan, steps[i]);
    if (steps[i].control()) slack = std::max(slack, demands[i].slack());
  }

  std::vector<Series> pieces;
  for (std::size_t first = 0, end = 0; first < steps.size(); first = end) {
    OpenSeries open(plan);
    while (end < steps.size() && (steps[end].control() || demands[end].loss <= slack) &&
           open.add(steps[end], demands[end])) {
      ++end;
    }
    end = std::max(end, first + 1);
    const Series found = steps.subspan(first, end - first);
    if (std::ranges::any_of(found, fits_a_block)) {
      pieces.push_back(found);
    } else {
      for (const Step& step : found) pieces.emplace_back(&step, 1);
    }
  }
  return pieces;
}

int threads_for(const Plan& plan, Series steps) {
  std::int64_t width = kWarpSize;
  for (const Step& step : steps) {
    if (!step.is_run_by(kOneThread)) width = std::max(width, Survey().of(plan, step).width);
  }
  return static_cast<int>(
      std::bit_ceil(static_cast<unsigned>(std::min<std::int64_t>(width, kBlockThreads))));
}

const ir::Check* check_of(const Step& step) {
  const auto* call = step.as<runtime::Call>();
  const auto* on_host = call ? std::get_if<runtime::HostOperation>(call) : nullptr;
  if (!on_host || !on_host->op.is(ir::kCheck)) return nullptr;
  return std::ssize(step.reads) - 1 <= kMaxValuesInKernel ? &on_host->op.as<ir::Check>() : nullptr;
}

std::int64_t serial_work(const Kernel& kernel) {
  std::int64_t work = kernel.trips(set_of(kernel.nest)) * std::ssize(kernel.roots);
  for (const Node& node : kernel.nodes) {
    work += node.cost() * kernel.trips(node.depends | set_of(node.folded_loops()));
  }
  return work;
}

}  // namespace weft::lowering
