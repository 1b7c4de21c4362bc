#include "weft/lowering/plan/serial_control.h"

#include <algorithm>

#include "weft/base/lists.h"
#include "weft/lowering/thresholds.h"

namespace weft::lowering {
namespace {

/// A scan's outputs are large, but each trip only writes a row of them in place. To tell that from
/// a copy, this follows which buffers are the same memory.
class SerialCheck {
 public:
  /// Equal numbers stand for the same memory.
  using Memories = std::vector<int>;

  Memories distinct(std::size_t count) {
    Memories memories(count);
    std::ranges::generate(memories, [&] { return next_memory_++; });
    return memories;
  }

  bool allows(const Step& control, const Memories& reads, const Memories& writes) {
    if (control.is_run_by(Control::Runner::kThreads)) {
      return allows_in_turn(control.bodies()[0], control.as<Loop>()->trips.value_or(1));
    }
    if (const Loop* loop = control.as<Loop>()) return allows_loop(*loop, reads, writes);
    const Memories boundary = detail::joined(detail::from(reads, 1), writes);
    return std::ranges::all_of(control.bodies(),
                               [&](const Plan& body) { return allows_body(body, boundary); });
  }

 private:
  static bool is_tiny(const ir::Type& copied) { return 2 * copied.size() <= kMaxSerialWork; }

  /// Whether one thread can take the turns of this many. Their copies are known to be small.
  bool allows_in_turn(const Plan& body, std::int64_t threads) {
    return std::ranges::all_of(body.steps, [&](const Step& step) {
      if (const Launch* launch = step.as<Launch>()) return allows_kernel(*launch, threads);
      return std::ranges::all_of(step.bodies(),
                                 [&](const Plan& inner) { return allows_in_turn(inner, threads); });
    });
  }

  bool allows_kernel(const Launch& launch, std::int64_t times) {
    return ++kernels_ <= kMaxSerialKernels && serial_work(launch.kernel) <= kMaxSerialWork / times;
  }

  bool allows_loop(const Loop& loop, const Memories& constants, const Memories& carries) {
    const Plan& body = loop.bodies.back();
    Memories next = distinct(carries.size());
    for (std::size_t i = 0; i < carries.size(); ++i) {
      if (body.memory.reuse.allows(i, constants.size() + i)) {
        next[i] = carries[i];
      } else if (!is_tiny(body.types[body.outputs[i]])) {
        return false;
      }
    }
    return allows_body(body, detail::joined(constants, carries, next)) &&
           (loop.trips ||
            allows_body(loop.bodies[0], detail::joined(constants, carries, distinct(1))));
  }

  bool allows_body(const Plan& body, const Memories& boundary) {
    const auto memory_of = [&](BufferId buffer) {
      const auto [kind, index] = body.memory.places[buffer];
      if (kind == Place::Kind::kInput) return boundary[index];
      return kind == Place::Kind::kOutput ? boundary[body.inputs.size() + index] : next_memory_++;
    };
    for (const Step& step : body.steps) {
      const Memories reads = detail::each(step.reads, memory_of),
                     writes = detail::each(step.writes, memory_of);
      bool is_allowed = false;
      if (const Launch* launch = step.as<Launch>()) {
        is_allowed = allows_kernel(*launch, 1);
      } else if (step.as<Copy>()) {
        is_allowed = is_tiny(body.types[step.writes[0]]) || reads == writes || body.is_idle(step);
      } else if (step.control()) {
        is_allowed = allows(step, reads, writes);
      }
      if (!is_allowed) return false;
    }
    return true;
  }

  int next_memory_ = 0, kernels_ = 0;
};

}  // namespace

std::int64_t serial_work(const Kernel& kernel) {
  std::int64_t work = kernel.trips(set_of(kernel.nest)) * std::ssize(kernel.roots);
  for (const Node& node : kernel.nodes) {
    work += node.cost() * kernel.trips(node.depends | set_of(node.folded_loops()));
  }
  return work;
}

bool suits_one_thread(const Step& control) {
  if (control.reads.size() + control.writes.size() >= kMaxKernelPointers) return false;
  SerialCheck check;
  const SerialCheck::Memories reads = check.distinct(control.reads.size());
  return check.allows(control, reads, check.distinct(control.writes.size()));
}

}  // namespace weft::lowering
