// After a host call has failed, the others are skipped and loops end. Kernels still run, on
// meaningless data, which is harmless because they never leave their buffers.
#include "weft/lowering/emit/host.h"

#include <algorithm>
#include <string>
#include <unordered_map>

#include "weft/ir/primitives.h"
#include "weft/lowering/emit/cpu_kernel.h"
#include "weft/lowering/emit/host_calls.h"
#include "weft/lowering/report.h"
#include "weft/lowering/thresholds.h"

namespace weft::lowering {
namespace {

using Pointers = std::vector<Pointer>;

/// A schedule, and where its buffers are in the function that is being emitted.
struct Frame {
  const Schedule& schedule;
  const BufferPlan& plan;
  /// Gives the inputs and then the outputs.
  std::function<Pointer(std::int64_t)> boundary;
  Pointer arena;
  Pointers stack = {};
  bool is_in_loop = false;
};

class HostEmitter {
 public:
  explicit HostEmitter(Builder& builder) : builder_(builder) {}

  std::vector<runtime::HostCall> emit_program(const Schedule& schedule, const BufferPlan& plan) && {
    const auto count = static_cast<int>(schedule.steps.size());
    if (count <= kStepsPerFunction) {
      emit_function({kEntryName, FunctionKind::kEntry, 3}, schedule, plan, 0, count);
      return std::move(calls_);
    }
    // LLVM's time grows faster than a function's length.
    builder_.function({kEntryName, FunctionKind::kEntry, 3}, [&](const Function& entry) {
      const std::vector<Argument> arguments(entry.pointers.begin(), entry.pointers.end());
      const Pointer status = new_status();
      for (int first = 0; first < count; first += kStepsPerFunction) {
        const std::string name = "steps_from_" + std::to_string(first);
        emit_function({name, FunctionKind::kPart, 3}, schedule, plan, first,
                      std::min(count, first + kStepsPerFunction));
        call_unless_failed(status, name, arguments);
      }
      return builder_.load(status, builder_.index(0), i32);
    });
    return std::move(calls_);
  }

 private:
  void emit_function(const FunctionSignature& signature, const Schedule& schedule,
                     const BufferPlan& plan, int first, int last) {
    builder_.function(signature, [&](const Function& function) {
      context_ = function.pointers[0];
      status_ = new_status();
      const auto boundary = [&](std::int64_t i) {
        return builder_.load_pointer(function.pointers[1], i);
      };
      const Frame frame{schedule, plan, boundary, function.pointers[2]};
      for (int step = first; step < last; ++step) emit_step(frame, step);
      return builder_.load(status_, builder_.index(0), i32);
    });
  }

  void emit_step(const Frame& frame, int index) {
    const Step& step = frame.schedule.steps[index];
    if (!runtime::is_profiling() || is_too_brief_to_time(frame, step))
      return emit_work(frame, index);
    const Pointer nothing = as_array({});
    call_host(nothing, {[](runtime::Context&, void* const*) { runtime::begin_span(); }, {}});
    emit_work(frame, index);
    call_host(nothing, {[activity = activity_of(frame.schedule, step)](runtime::Context& context,
                                                                       void* const*) {
                          runtime::end_span(activity, context.device());
                        },
                        {}});
  }

  /// Reading the clock would take much longer than these steps.
  bool is_too_brief_to_time(const Frame& frame, const Step& step) {
    if (step.kernel) return is_inlined(frame, choose_strategy(*step.kernel));
    return step.kind == Step::Kind::kCopy &&
           (frame.schedule.types[step.writes[0]].bytes() <= kMaxStackBuffer ||
            stays_in_place(frame, step));
  }

  /// Whether a copy is known to go from a buffer to itself, as it does for a carry that is updated
  /// in place. The call would do nothing, but would still push a loop's values out of registers.
  bool stays_in_place(const Frame& frame, const Step& copy) {
    return frame.plan.places[copy.reads[0]] == frame.plan.places[copy.writes[0]] ||
           address(frame, copy.reads[0]).handle == address(frame, copy.writes[0]).handle;
  }

  void emit_work(const Frame& frame, int index) {
    const Step& step = frame.schedule.steps[index];
    if (step.equation) builder_.set_location(step.equation->location);
    switch (step.kind) {
      case Step::Kind::kKernel:
        return call_kernel(frame, step.kernel.value());
      case Step::Kind::kCopy:
        if (stays_in_place(frame, step)) return;
        return copy(address(frame, step.writes[0]), address(frame, step.reads[0]),
                    frame.schedule.types[step.writes[0]].bytes());
      case Step::Kind::kHostCall:
        return call_host(as_array(addresses(frame, step.writes, addresses(frame, step.reads))),
                         prepare_host_call(step.equation.value(), frame.schedule.types));
      case Step::Kind::kLoop:
        return emit_loop(frame, step, frame.plan.nested[index]);
      case Step::Kind::kBranch:
        return emit_branch(frame, step, frame.plan.nested[index]);
    }
  }

  // Memory.

  Pointer address(const Frame& frame, BufferId buffer) {
    const auto [kind, index] = frame.plan.places[buffer];
    switch (kind) {
      case Place::Kind::kInput:
        return frame.boundary(index);
      case Place::Kind::kOutput:
        return frame.boundary(std::ssize(frame.schedule.inputs) + index);
      case Place::Kind::kStack:
        return frame.stack[index];
      default:
        return in_arena(frame, index);
    }
  }

  Pointer in_arena(const Frame& frame, std::int64_t offset) {
    return builder_.advance(frame.arena, builder_.index(offset));
  }

  Pointers addresses(const Frame& frame, std::span<const BufferId> buffers, Pointers front = {}) {
    for (const BufferId buffer : buffers) front.push_back(address(frame, buffer));
    return front;
  }

  Pointer as_array(const Pointers& pointers) {
    const Pointer array = builder_.stack(std::max<std::int64_t>(1, std::ssize(pointers)) * 8);
    for (int i = 0; i < std::ssize(pointers); ++i) builder_.store_pointer(array, i, pointers[i]);
    return array;
  }

  void copy(Pointer target, Pointer source, std::int64_t bytes) {
    if (bytes == 0) return;
    if (bytes <= kMaxStackBuffer) return builder_.copy_small(target, source, bytes);
    builder_.call("weft_copy", std::vector<Argument>{target, source, builder_.index(bytes)});
  }

  // Calls.

  Pointer new_status() {
    const Pointer status = builder_.stack(4);
    builder_.store(status, builder_.index(0), builder_.constant(ir::Scalar::of(0)));
    return status;
  }

  Value is_ok(Pointer status) { return builder_.load(status, builder_.index(0), i32) == 0; }

  void call_unless_failed(Pointer status, const std::string& name,
                          const std::vector<Argument>& arguments) {
    builder_.if_then(is_ok(status), [&] {
      builder_.store(status, builder_.index(0), builder_.call_for_status(name, arguments));
    });
  }

  void call_host(Pointer buffers, runtime::HostCall call) {
    call_unless_failed(status_, "weft_host_call",
                       {context_, builder_.index(std::ssize(calls_)), buffers});
    calls_.push_back(std::move(call));
  }

  static bool is_inlined(const Frame& frame, const CpuStrategy& strategy) {
    return frame.is_in_loop && strategy.work <= kMaxInlinedWork;
  }

  void call_kernel(const Frame& frame, const Kernel& kernel) {
    const CpuStrategy strategy = choose_strategy(kernel);
    const Pointers buffers = addresses(frame, kernel.buffers);
    if (is_inlined(frame, strategy)) {
      return emit_cpu_kernel(builder_, kernel, strategy, buffers, builder_.index(0),
                             builder_.index(strategy.tasks));
    }
    const std::string& name = kernel_function(kernel, strategy);
    if (!strategy.is_parallel) {
      return builder_.call(name, std::vector<Argument>(buffers.begin(), buffers.end()));
    }
    builder_.call("weft_parallel_for",
                  std::vector<Argument>{builder_.address_of_function(name), as_array(buffers),
                                        builder_.index(strategy.tasks)});
  }

  /// Equal kernels are emitted once. A parallel one is a `runtime::ParallelKernel`.
  const std::string& kernel_function(const Kernel& kernel, const CpuStrategy& strategy) {
    const auto [entry, is_new] = kernel_names_.try_emplace(
        kernel.fingerprint(), "kernel_" + std::to_string(kernel_names_.size()));
    if (!is_new) return entry->second;
    const auto slots = static_cast<int>(kernel.buffers.size());
    const FunctionSignature signature{entry->second, FunctionKind::kKernel,
                                      strategy.is_parallel ? 1 : slots,
                                      strategy.is_parallel ? 2 : 0};
    builder_.function(signature, [&](const Function& function) {
      if (!strategy.is_parallel) {
        emit_cpu_kernel(builder_, kernel, strategy, function.pointers, builder_.index(0),
                        builder_.index(strategy.tasks));
        return Value{};
      }
      Pointers buffers(slots);
      for (int i = 0; i < slots; ++i) buffers[i] = builder_.load_pointer(function.pointers[0], i);
      emit_cpu_kernel(builder_, kernel, strategy, buffers, function.integers[0],
                      function.integers[1]);
      return Value{};
    });
    return entry->second;
  }

  // Control flow.

  /// Emits one of a step's nested schedules. `boundary` has its inputs and then its outputs.
  void emit_body(const Frame& outer, const Step& step, const NestedPlan& nested, std::size_t which,
                 const Pointers& boundary) {
    Frame frame{step.nested[which], nested.bodies[which],
                [&](std::int64_t i) { return boundary[i]; }, in_arena(outer, nested.arena_offset)};
    for (const std::int64_t bytes : frame.plan.stack_slots) {
      frame.stack.push_back(builder_.stack(std::max<std::int64_t>(bytes, 1)));
    }
    frame.is_in_loop = outer.is_in_loop || step.kind == Step::Kind::kLoop;
    for (int i = 0; i < std::ssize(frame.schedule.steps); ++i) emit_step(frame, i);
  }

  void emit_branch(const Frame& frame, const Step& step, const NestedPlan& nested) {
    const Value index = builder_.load(address(frame, step.reads[0]), builder_.index(0), i32);
    const Pointers boundary =
        addresses(frame, step.writes, addresses(frame, std::span(step.reads).subspan(1)));
    // A binary search, which also clamps the index.
    const std::function<void(int, int)> choose = [&](int first, int last) {
      if (last - first == 1) return emit_body(frame, step, nested, first, boundary);
      const int middle = (first + last) / 2;
      builder_.if_then(
          index < middle, [&] { choose(first, middle); }, [&] { choose(middle, last); });
    };
    choose(0, static_cast<int>(step.nested.size()));
  }

  /// The memory of one carry while its loop runs.
  struct Carry {
    enum class Kind : std::uint8_t {
      /// The body updates the loop's result in place.
      kInPlace,
      /// Two stack slots, which LLVM turns into registers.
      kSmall,
      /// Two buffers that trade places after each trip. `slots` holds their addresses.
      kSwapped,
    };
    Kind kind;
    std::int64_t bytes;
    Pointer result, current, next, slots = {};
  };

  Carry start_carry(const Frame& frame, BufferId buffer, std::int64_t spare_offset) {
    const std::int64_t bytes = frame.schedule.types[buffer].bytes();
    const Pointer result = address(frame, buffer);
    if (bytes > 0 && bytes <= kMaxStackBuffer) {
      const Carry carry{Carry::Kind::kSmall, bytes, result, builder_.stack(bytes),
                        builder_.stack(bytes)};
      copy(carry.current, result, bytes);
      return carry;
    }
    if (spare_offset < 0) return {Carry::Kind::kInPlace, bytes, result, result, result};
    return {Carry::Kind::kSwapped,
            bytes,
            result,
            {},
            {},
            as_array({result, in_arena(frame, spare_offset)})};
  }

  Pointer current_of(const Carry& carry) {
    return carry.kind == Carry::Kind::kSwapped ? builder_.load_pointer(carry.slots, 0)
                                               : carry.current;
  }

  Pointer next_of(const Carry& carry) {
    return carry.kind == Carry::Kind::kSwapped ? builder_.load_pointer(carry.slots, 1) : carry.next;
  }

  void advance(const Carry& carry) {
    const Pointer current = current_of(carry), next = next_of(carry);
    if (carry.kind == Carry::Kind::kSmall) copy(current, next, carry.bytes);
    if (carry.kind != Carry::Kind::kSwapped) return;
    builder_.store_pointer(carry.slots, 0, next);
    builder_.store_pointer(carry.slots, 1, current);
  }

  void emit_loop(const Frame& frame, const Step& step, const NestedPlan& nested) {
    std::vector<Carry> carries;
    for (std::size_t i = 0; i < step.writes.size(); ++i) {
      carries.push_back(start_carry(frame, step.writes[i], nested.spare_offsets[i]));
    }
    const Pointers constants = addresses(frame, step.reads);
    const auto inputs = [&] {
      Pointers pointers = constants;
      for (const Carry& carry : carries) pointers.push_back(current_of(carry));
      return pointers;
    };
    const auto trip = [&] {
      Pointers boundary = inputs();
      for (const Carry& carry : carries) boundary.push_back(next_of(carry));
      emit_body(frame, step, nested, step.nested.size() - 1, boundary);
      for (const Carry& carry : carries) advance(carry);
    };

    if (const ir::Op& op = step.equation.value().op; op.is(ir::kScan)) {
      emit_counted_loop(op.as<ir::Scan>().length, trip);
    } else {
      const Pointer goes_on = builder_.stack(1);
      const auto test = [&] {
        Pointers boundary = inputs();
        boundary.push_back(goes_on);
        emit_body(frame, step, nested, 0, boundary);
        return builder_.load(goes_on, builder_.index(0), bool_) & is_ok(status_);
      };
      builder_.while_loop(test, trip);
    }
    for (const Carry& carry : carries) {
      if (carry.kind != Carry::Kind::kInPlace) copy(carry.result, current_of(carry), carry.bytes);
    }
  }

  void emit_counted_loop(std::int64_t length, const Builder::Body& trip) {
    const Value zero = builder_.index(0);
    const Pointer done = builder_.stack(8);
    builder_.store(done, zero, zero);
    builder_.while_loop([&] { return (builder_.load(done, zero, i64) < length) & is_ok(status_); },
                        [&] {
                          trip();
                          builder_.store(done, zero, builder_.load(done, zero, i64) + 1);
                        });
  }

  Builder& builder_;
  std::vector<runtime::HostCall> calls_;
  std::unordered_map<std::string, std::string> kernel_names_;
  // In the function that is being emitted.
  Pointer context_, status_;
};

}  // namespace

std::vector<runtime::HostCall> emit_host_program(Builder& builder, const Schedule& schedule,
                                                 const BufferPlan& plan) {
  return HostEmitter(builder).emit_program(schedule, plan);
}

}  // namespace weft::lowering
