#include "weft/lowering/codegen/control.h"

#include <algorithm>
#include <utility>

#include "weft/base/lists.h"
#include "weft/lowering/codegen/totals.h"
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

ControlEmitter::Pointers ControlEmitter::from_array(Pointer array, std::size_t count) {
  Pointers pointers(count);
  for (int i = 0; i < std::ssize(pointers); ++i) pointers[i] = builder_.load_pointer(array, i);
  return pointers;
}

// Control flow.

Value ControlEmitter::may_go_on() { return builder_.constant(ir::Scalar::of(true)); }

Value ControlEmitter::read_condition(Pointer place, DType dtype) {
  return builder_.load(place, builder_.index(0), dtype);
}

void ControlEmitter::emit_control(const PlacedControl& control) {
  if (control.step.is_run_by(Control::Runner::kThreads)) return emit_threads(control);
  control.step.as<Loop>() ? emit_loop(control) : emit_branch(control);
}

void ControlEmitter::emit_threads(const PlacedControl& loop) {
  builder_.for_loop(builder_.index(0), builder_.index(loop.step.as<Loop>()->trips.value_or(0)),
                    builder_.index(1), [&](Value trip) { emit_trip(loop, trip); });
}

void ControlEmitter::emit_trip(const PlacedControl& loop, Value trip) {
  const Pointer row = builder_.stack(8), next_row = scalar_result();
  builder_.store(row, builder_.index(0), trip * loop.step.as<Loop>()->stride);
  const std::int64_t arena_bytes = loop.step.bodies()[0].memory.arena_bytes;
  const Pointer arena =
      loop.step.as<Loop>()->has_large_trips || loop.step.as<Loop>()->has_block_for_each_trip
          ? loop.arena
          : builder_.stack(std::max<std::int64_t>(arena_bytes, 1));
  const PlacedControl own{loop.step, {}, {}, arena, false, loop.inner_arena};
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

void ControlEmitter::emit_body(const PlacedControl& control, std::size_t which,
                               const Pointers& boundary) {
  Scope scope{control.step.bodies()[which], [&](std::int64_t i) { return boundary[i]; },
              control.inner_arena ? *control.inner_arena
                                  : advanced(control.arena, control.step.control()->arena_offset)};
  for (const std::int64_t bytes : scope.plan.memory.stack_slots) {
    scope.stack.push_back(builder_.stack(std::max<std::int64_t>(bytes, 1)));
  }
  scope.is_in_loop = control.is_in_loop || control.step.as<Loop>();
  for (const Step& step : scope.plan.steps) emit_step(scope, step);
}

void ControlEmitter::emit_branch(const PlacedControl& branch) {
  const Value index = read_condition(branch.reads[0], i32);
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
    /// It moves on to the next buffer of a ring after each trip. The least ring is the result and a
    /// spare buffer.
    kInRing,
  };
  Kind kind;
  const ir::Type* type;
  Pointer result, current = {}, next = {};
  /// `slots` holds the ring's buffers as they have turned so far, and the carry is at `position`.
  Pointers ring = {};
  Pointer slots = {};
  std::int64_t position = 0;

  bool leads_ring() const { return kind == Kind::kInRing && position == 0; }
};

std::vector<ControlEmitter::Carry> ControlEmitter::start_carries(const PlacedControl& placed) {
  const Loop& loop = *placed.step.as<Loop>();
  const Plan& body = loop.bodies.back();
  std::vector<Carry> carries;
  for (std::size_t i = 0; i < placed.writes.size(); ++i) {
    const Pointer result = placed.writes[i];
    carries.push_back(
        {Carry::Kind::kInPlace, &body.types[body.outputs[i]], result, result, result});
  }
  for (const std::vector<int>& ring : loop.rings) start_ring(placed, ring, carries);
  for (int i = 0; i < std::ssize(carries); ++i) {
    Carry& carry = carries[i];
    if (carry.kind == Carry::Kind::kInRing) continue;
    const std::int64_t bytes = carry.type->bytes();
    if (bytes > 0 && bytes <= max_slot_bytes() && !is_shared(carry.result)) {
      carry = {Carry::Kind::kSmall, carry.type, carry.result, builder_.stack(bytes),
               builder_.stack(bytes)};
      copy(carry.current, carry.result, *carry.type);
    } else if (loop.spare_offsets[i]) {
      start_ring(placed, {i}, carries);
    }
  }
  return carries;
}

void ControlEmitter::start_ring(const PlacedControl& loop, const std::vector<int>& members,
                                std::vector<Carry>& carries) {
  Pointers ring = detail::picked(loop.writes, members);
  if (const auto spare_offset = loop.step.as<Loop>()->spare_offsets[members.back()]) {
    ring.push_back(advanced(loop.arena, *spare_offset));
  }
  const Pointer slots = as_array(ring);
  for (std::int64_t position = 0; position < std::ssize(members); ++position) {
    Carry& carry = carries[members[position]];
    carry = {Carry::Kind::kInRing, carry.type, carry.result, {}, {}, ring, slots, position};
  }
}

Pointer ControlEmitter::current_of(const Carry& carry) {
  if (carry.kind != Carry::Kind::kInRing) return carry.current;
  return builder_.load_pointer(carry.slots, carry.position);
}

Pointer ControlEmitter::next_of(const Carry& carry) {
  if (carry.kind != Carry::Kind::kInRing) return carry.next;
  return builder_.load_pointer(carry.slots, (carry.position + 1) % std::ssize(carry.ring));
}

void ControlEmitter::advance(const Carry& carry) {
  if (carry.kind == Carry::Kind::kSmall) copy(carry.current, carry.next, *carry.type);
  if (!carry.leads_ring()) return;
  const std::int64_t size = std::ssize(carry.ring);
  Pointers turned;
  for (std::int64_t i = 1; i <= size; ++i)
    turned.push_back(builder_.load_pointer(carry.slots, i % size));
  for (std::int64_t i = 0; i < size; ++i) builder_.store_pointer(carry.slots, i, turned[i]);
}

/// Moves the contents of a ring's buffers back to where they would be had it never turned.
void ControlEmitter::turn_back(const Carry& leader, Value trips) {
  const Pointers& ring = leader.ring;
  const auto move_back = [&](Value offset, int count) {
    const Builder::Values contents = detail::each(
        ring, [&](Pointer buffer) { return builder_.load(buffer, offset, u8, count); });
    for (std::size_t i = 0; i < ring.size(); ++i)
      builder_.store(ring[i], offset, contents[(i + 1) % ring.size()]);
  };
  builder_.for_loop(builder_.index(0), trips % std::ssize(ring), builder_.index(1), [&](Value) {
    for_each_vector(builder_, leader.type->bytes(), builder_.target().vector_bytes, move_back);
  });
}

void ControlEmitter::emit_loop(const PlacedControl& loop) {
  const std::vector<Carry> carries = start_carries(loop);
  const Value zero = builder_.index(0);
  const Pointer done = builder_.stack(8);
  builder_.store(done, zero, zero);
  const auto trips_done = [&] { return builder_.load(done, zero, i64); };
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
    builder_.store(done, zero, trips_done() + 1);
  };

  if (const std::optional<std::int64_t> trips = loop.step.as<Loop>()->trips) {
    builder_.while_loop([&] { return (trips_done() < *trips) & may_go_on(); }, trip);
  } else {
    const Pointer goes_on = scalar_result();
    const auto test = [&] {
      Pointers boundary = inputs();
      boundary.push_back(goes_on);
      emit_body(loop, 0, boundary);
      return read_condition(goes_on, bool_) & may_go_on();
    };
    builder_.while_loop(test, trip);
  }
  std::vector<bool> is_home(carries.size());
  for (const std::vector<int>& ring : loop.step.as<Loop>()->rings) {
    turn_back(carries[ring[0]], trips_done());
    for (const int member : ring) is_home[member] = true;
  }
  for (const Carry& carry : detail::flagged(carries, detail::inverted(is_home))) {
    if (carry.kind != Carry::Kind::kInPlace) copy(carry.result, current_of(carry), *carry.type);
  }
}

}  // namespace weft::lowering
