#include "weft/lowering/codegen/control.h"

#include <algorithm>
#include <utility>

#include "weft/base/lists.h"
#include "weft/lowering/plan/memory.h"
#include "weft/lowering/thresholds.h"

namespace weft::lowering {

void ControlEmitter::emit_work(const Scope& scope, const Step& step) {
  if (const Launch* launch = step.as<Launch>()) return emit_kernel(scope, *launch);
  if (step.as<Copy>()) {
    if (stays_in_place(scope, step)) return;
    return copy(address(scope, step.writes[0]), address(scope, step.reads[0]),
                scope.plan.types[step.writes[0]]);
  }
  builder_.set_location(step.site.location);
  if (!step.control()) return emit_host_call(scope, step);
  emit_control({step, addresses(scope, step.reads), addresses(scope, step.writes), scope.arena,
                scope.is_in_loop});
}

bool ControlEmitter::stays_in_place(const Scope& scope, const Step& copy) {
  return scope.plan.is_idle(copy) ||
         address(scope, copy.reads[0]).handle == address(scope, copy.writes[0]).handle;
}

// Memory.

Pointer ControlEmitter::address(const Scope& scope, BufferId buffer) {
  const auto [kind, index] = scope.plan.memory.places[buffer];
  switch (kind) {
    case Place::Kind::kInput:
      return scope.boundary(index);
    case Place::Kind::kOutput:
      return scope.boundary(std::ssize(scope.plan.inputs) + index);
    case Place::Kind::kStack:
      return scope.stack[index];
    default:
      return advanced(scope.arena, index);
  }
}

Pointer ControlEmitter::advanced(Pointer base, std::int64_t bytes) {
  return builder_.advance(base, builder_.index(bytes));
}

ControlEmitter::Pointers ControlEmitter::addresses(const Scope& scope,
                                                   std::span<const BufferId> buffers) {
  return detail::each(buffers, [&](BufferId buffer) { return address(scope, buffer); });
}

Pointer ControlEmitter::as_array(const Pointers& pointers) {
  const Pointer array = builder_.stack(std::max<std::int64_t>(1, std::ssize(pointers)) * 8);
  for (int i = 0; i < std::ssize(pointers); ++i) builder_.store_pointer(array, i, pointers[i]);
  return array;
}

// Control flow.

void ControlEmitter::emit_control(const PlacedControl& control) {
  if (control.step.is_run_by(Control::Runner::kThreads)) return emit_threads(control);
  control.step.as<Loop>() ? emit_loop(control) : emit_branch(control);
}

void ControlEmitter::emit_threads(const PlacedControl& loop) {
  builder_.for_loop(builder_.index(0), builder_.index(loop.step.as<Loop>()->trips.value_or(0)),
                    builder_.index(1), [&](Value trip) { emit_trip(loop, trip); });
}

void ControlEmitter::emit_trip(const PlacedControl& loop, Value trip) {
  const Pointer row = builder_.stack(8), next_row = builder_.stack(8);
  builder_.store(row, builder_.index(0), trip * loop.step.as<Loop>()->stride);
  const std::int64_t arena_bytes = loop.step.bodies()[0].memory.arena_bytes;
  const Pointer arena = loop.step.as<Loop>()->has_large_trips
                            ? loop.arena
                            : builder_.stack(std::max<std::int64_t>(arena_bytes, 1));
  const PlacedControl own{loop.step, {}, {}, arena};
  const Pointers outer =
      std::exchange(shared_results_, detail::joined(shared_results_, loop.writes));
  emit_body(
      own, 0,
      detail::joined(loop.reads, loop.writes, Pointers{row}, loop.writes, Pointers{next_row}));
  shared_results_ = outer;
}

bool ControlEmitter::is_shared(Pointer buffer) const {
  return std::ranges::count(shared_results_, buffer.handle, &Pointer::handle) > 0;
}

std::int64_t ControlEmitter::max_slot_bytes() const {
  return shared_results_.empty() ? kMaxStackBuffer : max_slot_in_thread(builder_.target());
}

/// Emits one of a step's bodies. `boundary` has its inputs and then its outputs.
void ControlEmitter::emit_body(const PlacedControl& control, std::size_t which,
                               const Pointers& boundary) {
  Scope scope{control.step.bodies()[which], [&](std::int64_t i) { return boundary[i]; },
              advanced(control.arena, control.step.control()->arena_offset)};
  for (const std::int64_t bytes : scope.plan.memory.stack_slots) {
    scope.stack.push_back(builder_.stack(std::max<std::int64_t>(bytes, 1)));
  }
  scope.is_in_loop = control.is_in_loop || control.step.as<Loop>();
  for (const Step& step : scope.plan.steps) emit_step(scope, step);
}

void ControlEmitter::emit_branch(const PlacedControl& branch) {
  const Value index = builder_.load(branch.reads[0], builder_.index(0), i32);
  const Pointers boundary = detail::joined(detail::from(branch.reads, 1), branch.writes);
  // A binary search, which also clamps the index.
  const std::function<void(int, int)> choose = [&](int first, int last) {
    if (last - first == 1) return emit_body(branch, first, boundary);
    const int middle = (first + last) / 2;
    builder_.if_then(index < middle, [&] { choose(first, middle); }, [&] { choose(middle, last); });
  };
  choose(0, static_cast<int>(branch.step.bodies().size()));
}

/// The memory of one carry while its loop runs.
struct ControlEmitter::Carry {
  enum class Kind : std::uint8_t {
    /// The body updates the loop's result in place.
    kInPlace,
    /// Two stack slots, which LLVM turns into registers.
    kSmall,
    /// Two buffers that trade places after each trip. `slots` holds their addresses.
    kSwapped,
  };
  Kind kind;
  const ir::Type& type;
  Pointer result, current = {}, next = {}, slots = {};
};

ControlEmitter::Carry ControlEmitter::start_carry(const PlacedControl& loop, std::size_t index) {
  const Plan& body = loop.step.bodies().back();
  const ir::Type& type = body.types[body.outputs[index]];
  const Pointer result = loop.writes[index];
  if (type.bytes() > 0 && type.bytes() <= max_slot_bytes() && !is_shared(result)) {
    const Carry carry{Carry::Kind::kSmall, type, result, builder_.stack(type.bytes()),
                      builder_.stack(type.bytes())};
    copy(carry.current, result, type);
    return carry;
  }
  const std::optional<std::int64_t> spare_offset = loop.step.as<Loop>()->spare_offsets[index];
  if (!spare_offset) return {Carry::Kind::kInPlace, type, result, result, result};
  return {.kind = Carry::Kind::kSwapped,
          .type = type,
          .result = result,
          .slots = as_array({result, advanced(loop.arena, *spare_offset)})};
}

Pointer ControlEmitter::current_of(const Carry& carry) {
  return carry.kind == Carry::Kind::kSwapped ? builder_.load_pointer(carry.slots, 0)
                                             : carry.current;
}

Pointer ControlEmitter::next_of(const Carry& carry) {
  return carry.kind == Carry::Kind::kSwapped ? builder_.load_pointer(carry.slots, 1) : carry.next;
}

void ControlEmitter::advance(const Carry& carry) {
  const Pointer current = current_of(carry), next = next_of(carry);
  if (carry.kind == Carry::Kind::kSmall) copy(current, next, carry.type);
  if (carry.kind != Carry::Kind::kSwapped) return;
  builder_.store_pointer(carry.slots, 0, next);
  builder_.store_pointer(carry.slots, 1, current);
}

void ControlEmitter::emit_loop(const PlacedControl& loop) {
  std::vector<Carry> carries;
  for (std::size_t i = 0; i < loop.writes.size(); ++i) carries.push_back(start_carry(loop, i));
  const auto inputs = [&] {
    Pointers pointers = loop.reads;
    for (const Carry& carry : carries) pointers.push_back(current_of(carry));
    return pointers;
  };
  const auto trip = [&] {
    Pointers boundary = inputs();
    for (const Carry& carry : carries) boundary.push_back(next_of(carry));
    emit_body(loop, loop.step.bodies().size() - 1, boundary);
    for (const Carry& carry : carries) advance(carry);
  };

  if (const std::optional<std::int64_t> trips = loop.step.as<Loop>()->trips) {
    emit_counted_loop(*trips, trip);
  } else {
    const Pointer goes_on = builder_.stack(1);
    const auto test = [&] {
      Pointers boundary = inputs();
      boundary.push_back(goes_on);
      emit_body(loop, 0, boundary);
      return builder_.load(goes_on, builder_.index(0), bool_) & may_go_on();
    };
    builder_.while_loop(test, trip);
  }
  for (const Carry& carry : carries) {
    if (carry.kind != Carry::Kind::kInPlace) copy(carry.result, current_of(carry), carry.type);
  }
}

void ControlEmitter::emit_counted_loop(std::int64_t length, const Builder::Body& trip) {
  const Value zero = builder_.index(0);
  const Pointer done = builder_.stack(8);
  builder_.store(done, zero, zero);
  builder_.while_loop([&] { return (builder_.load(done, zero, i64) < length) & may_go_on(); },
                      [&] {
                        trip();
                        builder_.store(done, zero, builder_.load(done, zero, i64) + 1);
                      });
}

}  // namespace weft::lowering
