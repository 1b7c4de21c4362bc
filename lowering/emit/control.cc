#include "weft/lowering/emit/control.h"

#include <algorithm>

#include "weft/ir/lists.h"
#include "weft/ir/primitives.h"
#include "weft/lowering/thresholds.h"

namespace weft::lowering {

void ControlEmitter::emit_work(const Frame& frame, int index) {
  const Step& step = frame.schedule.steps[index];
  if (step.equation) builder_.set_location(step.equation->location);
  switch (step.kind) {
    case Step::Kind::kKernel:
      return emit_kernel(frame, step.kernel.value());
    case Step::Kind::kCopy:
      if (stays_in_place(frame, step)) return;
      return copy(address(frame, step.writes[0]), address(frame, step.reads[0]),
                  frame.schedule.types[step.writes[0]]);
    case Step::Kind::kHostCall:
      return emit_host_call(frame, step);
    case Step::Kind::kLoop:
    case Step::Kind::kBranch:
      return emit_control({step, frame.plan.nested[index], addresses(frame, step.reads),
                           addresses(frame, step.writes), frame.arena, frame.is_in_loop});
  }
}

bool ControlEmitter::stays_in_place(const Frame& frame, const Step& copy) {
  return frame.plan.places[copy.reads[0]] == frame.plan.places[copy.writes[0]] ||
         address(frame, copy.reads[0]).handle == address(frame, copy.writes[0]).handle;
}

// Memory.

Pointer ControlEmitter::address(const Frame& frame, BufferId buffer) {
  const auto [kind, index] = frame.plan.places[buffer];
  switch (kind) {
    case Place::Kind::kInput:
      return frame.boundary(index);
    case Place::Kind::kOutput:
      return frame.boundary(std::ssize(frame.schedule.inputs) + index);
    case Place::Kind::kStack:
      return frame.stack[index];
    default:
      return advanced(frame.arena, index);
  }
}

Pointer ControlEmitter::advanced(Pointer base, std::int64_t bytes) {
  return builder_.advance(base, builder_.index(bytes));
}

ControlEmitter::Pointers ControlEmitter::addresses(const Frame& frame,
                                                   std::span<const BufferId> buffers) {
  return detail::each(buffers, [&](BufferId buffer) { return address(frame, buffer); });
}

Pointer ControlEmitter::as_array(const Pointers& pointers) {
  const Pointer array = builder_.stack(std::max<std::int64_t>(1, std::ssize(pointers)) * 8);
  for (int i = 0; i < std::ssize(pointers); ++i) builder_.store_pointer(array, i, pointers[i]);
  return array;
}

// Control flow.

void ControlEmitter::emit_control(const Control& control) {
  control.step.kind == Step::Kind::kLoop ? emit_loop(control) : emit_branch(control);
}

/// Emits one of a step's nested schedules. `boundary` has its inputs and then its outputs.
void ControlEmitter::emit_body(const Control& control, std::size_t which,
                               const Pointers& boundary) {
  Frame frame{control.step.nested[which], control.nested.bodies[which],
              [&](std::int64_t i) { return boundary[i]; },
              advanced(control.arena, control.nested.arena_offset)};
  for (const std::int64_t bytes : frame.plan.stack_slots) {
    frame.stack.push_back(builder_.stack(std::max<std::int64_t>(bytes, 1)));
  }
  frame.is_in_loop = control.is_in_loop || control.step.kind == Step::Kind::kLoop;
  for (int i = 0; i < std::ssize(frame.schedule.steps); ++i) emit_step(frame, i);
}

void ControlEmitter::emit_branch(const Control& branch) {
  const Value index = builder_.load(branch.reads[0], builder_.index(0), i32);
  const Pointers boundary = detail::joined(detail::from(branch.reads, 1), branch.writes);
  // A binary search, which also clamps the index.
  const std::function<void(int, int)> choose = [&](int first, int last) {
    if (last - first == 1) return emit_body(branch, first, boundary);
    const int middle = (first + last) / 2;
    builder_.if_then(index < middle, [&] { choose(first, middle); }, [&] { choose(middle, last); });
  };
  choose(0, static_cast<int>(branch.step.nested.size()));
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

ControlEmitter::Carry ControlEmitter::start_carry(const Control& loop, std::size_t index) {
  const Schedule& body = loop.step.nested.back();
  const ir::Type& type = body.types[body.outputs[index]];
  const Pointer result = loop.writes[index];
  if (type.bytes() > 0 && type.bytes() <= kMaxStackBuffer) {
    const Carry carry{Carry::Kind::kSmall, type, result, builder_.stack(type.bytes()),
                      builder_.stack(type.bytes())};
    copy(carry.current, result, type);
    return carry;
  }
  const std::int64_t spare_offset = loop.nested.spare_offsets[index];
  if (spare_offset < 0) return {Carry::Kind::kInPlace, type, result, result, result};
  return {.kind = Carry::Kind::kSwapped,
          .type = type,
          .result = result,
          .slots = as_array({result, advanced(loop.arena, spare_offset)})};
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

void ControlEmitter::emit_loop(const Control& loop) {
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
    emit_body(loop, loop.step.nested.size() - 1, boundary);
    for (const Carry& carry : carries) advance(carry);
  };

  if (const ir::Op& op = loop.step.equation.value().op; op.is(ir::kScan)) {
    emit_counted_loop(op.as<ir::Scan>().length, trip);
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
