#include "weft/lowering/serial_control.h"

#include <algorithm>

#include "weft/ir/lists.h"
#include "weft/lowering/thresholds.h"

namespace weft::lowering {
namespace {

/// Roughly the instructions that one thread takes.
std::int64_t serial_work(const Kernel& kernel) {
  std::int64_t work = kernel.trips(set_of(kernel.nest)) * std::ssize(kernel.roots);
  for (const Node& node : kernel.nodes) {
    work += node.cost() * kernel.trips(node.depends | set_of(node.loops));
  }
  return work;
}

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

  bool allows(const Step& control, std::span<const BufferPlan> bodies, const Memories& reads,
              const Memories& writes) {
    if (control.kind == Step::Kind::kLoop) return allows_loop(control, bodies, reads, writes);
    const Memories boundary = detail::joined(detail::from(reads, 1), writes);
    for (std::size_t i = 0; i < bodies.size(); ++i) {
      if (!allows_body(control.nested[i], bodies[i], boundary)) return false;
    }
    return true;
  }

 private:
  static bool is_tiny(const ir::Type& copied) { return 2 * copied.size() <= kMaxSerialWork; }

  bool allows_loop(const Step& loop, std::span<const BufferPlan> bodies, const Memories& constants,
                   const Memories& carries) {
    const Schedule& body = loop.nested.back();
    Memories next = distinct(carries.size());
    for (std::size_t i = 0; i < carries.size(); ++i) {
      if (bodies.back().may_reuse(i, constants.size() + i)) {
        next[i] = carries[i];
      } else if (!is_tiny(body.types[body.outputs[i]])) {
        return false;
      }
    }
    return allows_body(body, bodies.back(), detail::joined(constants, carries, next)) &&
           (bodies.size() == 1 || allows_body(loop.nested[0], bodies[0],
                                              detail::joined(constants, carries, distinct(1))));
  }

  bool allows_body(const Schedule& body, const BufferPlan& plan, const Memories& boundary) {
    const auto memory_of = [&](BufferId buffer) {
      const auto [kind, index] = plan.places[buffer];
      if (kind == Place::Kind::kInput) return boundary[index];
      return kind == Place::Kind::kOutput ? boundary[body.inputs.size() + index] : next_memory_++;
    };
    for (std::size_t i = 0; i < body.steps.size(); ++i) {
      const Step& step = body.steps[i];
      const Memories reads = detail::each(step.reads, memory_of),
                     writes = detail::each(step.writes, memory_of);
      bool is_allowed = false;
      if (step.kernel) {
        is_allowed = ++kernels_ <= kMaxSerialKernels && serial_work(*step.kernel) <= kMaxSerialWork;
      } else if (step.kind == Step::Kind::kCopy) {
        is_allowed = is_tiny(body.types[step.writes[0]]) || reads == writes ||
                     plan.places[step.reads[0]] == plan.places[step.writes[0]];
      } else if (step.kind != Step::Kind::kHostCall) {
        is_allowed = allows(step, plan.nested[i].bodies, reads, writes);
      }
      if (!is_allowed) return false;
    }
    return true;
  }

  int next_memory_ = 0, kernels_ = 0;
};

}  // namespace

bool suits_one_thread(const Step& control, std::span<const BufferPlan> bodies) {
  if (control.reads.size() + control.writes.size() >= kMaxKernelPointers) return false;
  SerialCheck check;
  const SerialCheck::Memories reads = check.distinct(control.reads.size());
  return check.allows(control, bodies, reads, check.distinct(control.writes.size()));
}

}  // namespace weft::lowering
