#include "weft/lowering/plan/schedule_kernels.h"

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "weft/lowering/plan/cold_buffers.h"
#include "weft/lowering/schedule/long_sums.h"
#include "weft/lowering/thresholds.h"

namespace weft::lowering {
namespace {

Kernel combining_kernel(const Root& root, std::int64_t chunks, DType dtype, BufferId rows,
                        BufferId result) {
  Kernel kernel({root.row_size});
  const LoopId chunk = kernel.add_loop(chunks);
  const Affine column = kernel.position[0];
  const NodeId term = kernel.load(rows, dtype, kernel.counter(chunk) * root.row_size + column);
  const NodeId total =
      kernel.add({.kind = Fold{root.combiner, {chunk}}, .dtype = dtype, .operands = {term}});
  kernel.roots.push_back({kernel.slot_of(result), column, total, set_of(kernel.nest)});
  kernel.finish();
  return kernel;
}

/// Gives a buffer to each root whose totals are too many for a CPU's stack.
void add_room_for_totals(Plan& plan, Launch& launch) {
  auto& [kernel, schedule] = launch;
  for (Root& root : kernel.roots) {
    if (root.row_size <= kMaxTotalsOnStack ||
        !(root.is_running() || must_settle(kernel, schedule, root)))
      continue;
    const std::int64_t totals = root.is_running() ? kernel.trips(root.loops & ~kernel.ordered)
                                                  : schedule.chunks * root.row_size;
    root.totals_slot = kernel.slot_of(plan.add_buffer({f64, {totals}}));
  }
}

/// Flags the nodes that some reduction reads.
std::vector<bool> find_reduced(const Kernel& kernel) {
  std::vector<bool> is_reduced(kernel.nodes.size());
  for (auto id = std::ssize(kernel.nodes) - 1; id >= 0; --id) {
    if (!is_reduced[id] && !kernel.nodes[id].is<Fold>()) continue;
    for (const NodeId child : kernel.nodes[id].children()) is_reduced[child] = true;
  }
  return is_reduced;
}

/// An input can be overwritten if each element is read only in the trip that writes it.
bool reads_only_where_written(const Kernel& kernel, const std::vector<bool>& is_reduced, int slot,
                              const Root& root) {
  if (root.accumulates() || root.loops != set_of(kernel.nest)) return false;
  for (std::size_t id = 0; id < kernel.nodes.size(); ++id) {
    const Node& node = kernel.nodes[id];
    if (!node.loads(slot)) continue;
    if (is_reduced[id] || node.index != root.offset) return false;
    // Offsets count elements, so equal ones are the same place only for equal widths.
    if (itemsize(node.dtype) != itemsize(kernel.nodes[root.value].dtype)) return false;
  }
  return true;
}

void list_buffers(Step& step) {
  const Kernel& kernel = step.as<Launch>()->kernel;
  const std::vector<bool> is_reduced = find_reduced(kernel);
  for (int slot = 0; slot < std::ssize(kernel.buffers); ++slot) {
    const auto writes = [&](const Root& root) {
      return root.slot == slot || root.totals_slot == slot;
    };
    if (std::ranges::any_of(kernel.roots, writes)) {
      step.writes.push_back(kernel.buffers[slot]);
      continue;
    }
    step.reads.push_back(kernel.buffers[slot]);
    for (const Root& root : kernel.roots) {
      if (reads_only_where_written(kernel, is_reduced, slot, root)) {
        step.may_overwrite.emplace_back(kernel.buffers[root.slot], kernel.buffers[slot]);
      }
    }
  }
}

/// Has each accumulating root write a row for each chunk, and gives the kernels that fold those.
std::vector<Kernel> add_room_for_chunks(Plan& plan, Launch& launch) {
  const std::int64_t chunks = launch.schedule.chunks;
  std::vector<Kernel> followers;
  for (const Root& root : launch.kernel.roots) {
    if (!root.accumulates() || chunks == 1) continue;
    BufferId& buffer = launch.kernel.buffers[root.slot];
    const DType dtype = plan.types[buffer].dtype;
    const BufferId rows = plan.add_buffer({dtype, {chunks, root.row_size}});
    followers.push_back(combining_kernel(root, chunks, dtype, rows, std::exchange(buffer, rows)));
  }
  return followers;
}

void append_launch(Plan& plan, Kernel kernel, const Target& target, const Scheduler& scheduler) {
  Launch launch{std::move(kernel)};
  launch.schedule = scheduler(launch.kernel, target);
  // Where teams fold, each thread keeps its total in registers.
  if (!target.has_teams()) add_room_for_totals(plan, launch);
  std::vector<Kernel> followers = add_room_for_chunks(plan, launch);
  list_buffers(plan.steps.emplace_back(Step{std::move(launch)}));
  for (Kernel& follower : followers) append_launch(plan, std::move(follower), target, scheduler);
}

using Extents = std::vector<std::int64_t>;

Extents squeezed_domain(const Kernel& kernel) {
  Extents extents(kernel.domain.begin(), kernel.domain.end());
  std::erase(extents, 1);
  return extents;
}

/// In a loop the threads are awake. Kernels of one shape give each thread the same part of the
/// data, which stays in its cache unless other kernels take it away. So they share a team if they
/// are worth one together, and are most of the work.
std::optional<Extents> domain_of_shared_team(const Plan& body, const Target& target) {
  std::map<Extents, double> work_by_domain;
  double total = 0;
  for (const Step& step : body.steps) {
    const Launch* launch = step.as<Launch>();
    if (!launch) continue;
    const double work = choose_schedule(launch->kernel, target).work;
    work_by_domain[squeezed_domain(launch->kernel)] += work;
    total += work;
  }
  for (const auto& [domain, work] : work_by_domain) {
    if (work >= kMinParallelWork && work > total / 2) return domain;
  }
  return std::nullopt;
}

double trips_of(const Step& control) {
  const Loop* loop = control.as<Loop>();
  if (!loop) return 1;
  return loop->trips ? static_cast<double>(*loop->trips) : kAssumedTrips;
}

/// How a plan runs.
enum class Runs : std::uint8_t { kOnce, kInLoop, kWithoutTeam };

void schedule_steps(Plan& plan, const Target& target, const Scheduler& scheduler, Runs runs,
                    double times) {
  if (runs != Runs::kWithoutTeam) mark_cold_buffers(plan);
  const std::optional<Extents> shared =
      runs == Runs::kInLoop ? domain_of_shared_team(plan, target) : std::nullopt;
  Target with_team = target;
  with_team.shares_team = true;
  for (Step& step : std::exchange(plan.steps, {})) {
    if (Launch* launch = step.as<Launch>()) {
      launch->kernel.runs = times;
      const bool shares = shared == squeezed_domain(launch->kernel);
      append_launch(plan, std::move(launch->kernel), shares ? with_team : target, scheduler);
      continue;
    }
    if (Control* control = step.control()) {
      const Runs own = control->runner == Control::Runner::kThreads ? Runs::kWithoutTeam
                       : step.as<Loop>()                            ? Runs::kInLoop
                                                                    : Runs::kOnce;
      for (Plan& body : control->bodies)
        schedule_steps(body, target, scheduler, std::max(runs, own), times * trips_of(step));
    }
    plan.steps.push_back(std::move(step));
  }
}

}  // namespace

void schedule_kernels(Plan& plan, const Target& target, const Scheduler& scheduler) {
  schedule_steps(plan, target, scheduler, target.is_gpu() ? Runs::kWithoutTeam : Runs::kOnce, 1);
}

void confine_to_one_thread(Control& control, const Target& target) {
  for (Plan& body : control.bodies) {
    for (Step& step : body.steps) {
      if (Control* inner = step.control()) confine_to_one_thread(*inner, target);
      Launch* launch = step.as<Launch>();
      if (!launch) continue;
      if (target.has_teams()) launch->schedule = serial_schedule(launch->kernel);
      launch->schedule.is_parallel = false;
    }
  }
}

}  // namespace weft::lowering
