// LLVM holds all of a module in memory, and its time grows faster than a function's length. So a
// long schedule is compiled as several modules, one at a time. A loop or branch that is too long
// for a function runs here in C++, and its bodies are compiled as schedules of their own.
#include "weft/lowering/cpu_program.h"

#include <algorithm>
#include <utility>

#include "weft/ir/lists.h"
#include "weft/ir/primitives.h"
#include "weft/lowering/emit/host.h"
#include "weft/lowering/mlir/target.h"
#include "weft/lowering/report.h"
#include "weft/lowering/thresholds.h"
#include "weft/runtime/buffer.h"
#include "weft/runtime/guard_pages.h"

namespace weft::lowering {
namespace {

using runtime::Context;
using Addresses = std::vector<void*>;

/// Runs some steps of a schedule. `boundary` has its inputs and then its outputs.
using Action = std::function<void(Context& context, void* const* boundary, char* arena)>;
using Loader = std::function<MachineCode(Builder&)>;

/// Where a step finds what it reads, and then what it writes.
class StepPlaces {
 public:
  StepPlaces(const Schedule& schedule, const BufferPlan& plan, const Step& step)
      : places_(detail::picked(plan.places, detail::joined(step.reads, step.writes))),
        first_output_(std::ssize(schedule.inputs)) {}

  Addresses in(void* const* boundary, char* arena) const {
    return detail::each(places_, [&](const Place& place) -> void* {
      if (place.kind == Place::Kind::kInput) return boundary[place.index];
      if (place.kind == Place::Kind::kOutput) return boundary[first_output_ + place.index];
      return arena + place.index;
    });
  }

 private:
  std::vector<Place> places_;
  std::int64_t first_output_;
};

Action branch(StepPlaces places, std::vector<Action> bodies, const NestedPlan& nested) {
  return [places = std::move(places), bodies = std::move(bodies), offset = nested.arena_offset](
             Context& context, void* const* boundary, char* arena) {
    const Addresses given = places.in(boundary, arena);
    const int index = std::clamp(*static_cast<const std::int32_t*>(given.front()), 0,
                                 static_cast<int>(bodies.size()) - 1);
    bodies[index](context, given.data() + 1, arena + offset);
  };
}

class Loop {
 public:
  Loop(const Step& step, StepPlaces places, std::vector<Action> bodies, const NestedPlan& nested)
      : places_(std::move(places)),
        bodies_(std::move(bodies)),
        spare_offsets_(nested.spare_offsets),
        arena_offset_(nested.arena_offset) {
    const Schedule& body = step.nested.back();
    bytes_ = detail::each(body.outputs, [&](BufferId next) { return body.types[next].bytes(); });
    if (const ir::Op& op = step.equation.value().op; op.is(ir::kScan)) {
      length_ = op.as<ir::Scan>().length;
    }
  }

  void operator()(Context& context, void* const* boundary, char* arena) const {
    const std::size_t count = bytes_.size();
    const Addresses given = places_.in(boundary, arena);
    const auto results = std::span(given).last(count);
    Addresses inner = given;
    for (std::size_t i = 0; i < count; ++i) {
      inner.push_back(spare_offsets_[i] < 0 ? results[i] : arena + spare_offsets_[i]);
    }
    const auto current = std::span(inner).last(2 * count).first(count);
    const auto goes_on = [&](std::int64_t trip) {
      return length_ ? trip < *length_ : test_holds(context, inner, arena);
    };
    for (std::int64_t trip = 0; goes_on(trip); ++trip) {
      bodies_.back()(context, inner.data(), arena + arena_offset_);
      std::ranges::swap_ranges(current, std::span(inner).last(count));
    }
    for (std::size_t i = 0; i < count; ++i) {
      if (bytes_[i] > 0) runtime::weft_copy(results[i], current[i], bytes_[i]);
    }
  }

 private:
  bool test_holds(Context& context, const Addresses& inner, char* arena) const {
    bool holds = false;
    Addresses boundary = detail::before(inner, std::ssize(inner) - std::ssize(bytes_));
    boundary.push_back(&holds);
    bodies_.front()(context, boundary.data(), arena + arena_offset_);
    return holds;
  }

  StepPlaces places_;
  std::vector<Action> bodies_;
  /// By carry.
  std::vector<std::int64_t> bytes_, spare_offsets_;
  std::int64_t arena_offset_;
  /// A while loop has none.
  std::optional<std::int64_t> length_;
};

Action timed(Action action, runtime::Activity activity) {
  return [action = std::move(action), activity = std::move(activity)](
             Context& context, void* const* boundary, char* arena) {
    runtime::in_span(activity, context.device(), [&] { action(context, boundary, arena); });
  };
}

Action compile_steps(const Schedule& schedule, const BufferPlan& plan, const Loader& load);

Action compile_long_control(const Schedule& schedule, const BufferPlan& plan, int index,
                            const Loader& load) {
  const Step& step = schedule.steps[index];
  const NestedPlan& nested = plan.nested[index];
  std::vector<Action> bodies;
  for (std::size_t i = 0; i < step.nested.size(); ++i) {
    bodies.push_back(compile_steps(step.nested[i], nested.bodies[i], load));
  }
  StepPlaces places(schedule, plan, step);
  const Action action = step.kind == Step::Kind::kBranch
                            ? branch(std::move(places), std::move(bodies), nested)
                            : Loop(step, std::move(places), std::move(bodies), nested);
  return runtime::is_profiling() ? timed(action, activity_of(schedule, step)) : action;
}

/// Compiles as many steps from `next` on as one module holds, and moves `next` past them.
Action compile_module(const Schedule& schedule, const BufferPlan& plan, int& next,
                      const Loader& load) {
  require_room_to_compile(std::min(std::ssize(schedule.types), 2 * kMaxModuleSize));
  Builder builder(Platform::kCpu);
  HostModule module = emit_host_module(builder, schedule, plan, next);
  next = module.end;
  return [calls = std::move(module.calls), code = load(builder)](
             Context& context, void* const* boundary, char* arena) {
    context.calls = calls;
    const auto entry = reinterpret_cast<Entry>(code.entry);
    if (entry(&context, boundary, arena) != 0) std::rethrow_exception(context.error);
  };
}

Action compile_steps(const Schedule& schedule, const BufferPlan& plan, const Loader& load) {
  std::vector<Action> actions;
  for (int next = 0; next < std::ssize(schedule.steps);) {
    actions.push_back(plan.nested[next].is_long ? compile_long_control(schedule, plan, next++, load)
                                                : compile_module(schedule, plan, next, load));
  }
  if (actions.size() == 1) return std::move(actions.front());
  return [actions = std::move(actions)](Context& context, void* const* boundary, char* arena) {
    for (const Action& action : actions) action(context, boundary, arena);
  };
}

}  // namespace

runtime::HostFunction compile_for_cpu(const Schedule& schedule, const BufferPlan& plan,
                                      ir::Subnormals subnormals) {
  const Loader load = [](Builder& builder) { return load_on_host(builder, kEntryName); };
  return [steps = compile_steps(schedule, plan, load), arena_bytes = plan.arena_bytes, subnormals,
          guard_pages = plan.guard_pages](Context& context, void* const* buffers) {
    const auto arena = arena_bytes > 0 ? runtime::Buffer::allocate(arena_bytes) : nullptr;
    for (const std::int64_t page : guard_pages) runtime::add_guard_page(*arena, page);
    const ir::SubnormalScope subnormal_scope(subnormals);
    steps(context, buffers, arena ? static_cast<char*>(arena->data()) : nullptr);
  };
}

void for_each_cpu_module(const Schedule& schedule, const BufferPlan& plan,
                         const std::function<void(Builder&)>& visit) {
  compile_steps(schedule, plan, [&](Builder& builder) {
    visit(builder);
    return MachineCode{};
  });
}

}  // namespace weft::lowering
