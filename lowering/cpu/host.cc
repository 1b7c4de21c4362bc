// After a host call has failed, the others are skipped and loops end. Kernels still run, on
// meaningless data, which is harmless because they never leave their buffers.
#include "weft/lowering/cpu/host.h"

#include <algorithm>
#include <string>
#include <unordered_map>
#include <utility>

#include "weft/base/fail.h"
#include "weft/base/lists.h"
#include "weft/lowering/codegen/control.h"
#include "weft/lowering/codegen/totals.h"
#include "weft/lowering/cpu/kernel.h"
#include "weft/lowering/cpu/routines.h"
#include "weft/lowering/cpu/unrolled.h"
#include "weft/lowering/plan/control_in_kernels.h"
#include "weft/lowering/thresholds.h"
#include "weft/runtime/profile.h"

namespace weft::lowering {
namespace {

using Steps = std::span<const Step>;

/// Emits the trips of a loop that threads run. Nothing in it can fail.
class ThreadEmitter final : public ControlEmitter {
 public:
  using KernelFunction = std::function<const std::string&(const Launch&)>;

  /// Without `kernel_function`, all kernels are inlined.
  explicit ThreadEmitter(Builder& builder, KernelFunction kernel_function = nullptr)
      : ControlEmitter(builder), kernel_function_(std::move(kernel_function)) {}

  /// What has been emitted, in the units of `kMaxModuleSize`.
  std::int64_t size() const { return size_; }

 private:
  void emit_kernel(const Scope& scope, const Launch& launch) override {
    const auto& [kernel, schedule] = launch;
    const Pointers buffers = addresses(scope, kernel.buffers);
    if (kernel_function_ && schedule.work > kMaxInlinedInLargeTrip) {
      return builder_.call(kernel_function_(launch),
                           std::vector<Argument>(buffers.begin(), buffers.end()));
    }
    size_ += std::ssize(kernel.nodes);
    emit_cpu_kernel(builder_, launch, buffers, builder_.index(0),
                    builder_.index(schedule.tasks(kernel)));
  }

  void emit_host_call(const Scope& /*scope*/, const Step& /*step*/) override {
    detail::throw_internal_error("a loop's thread cannot call the host", Location::current());
  }

  void copy(Pointer target, Pointer source, const ir::Type& type) override {
    if (type.bytes() <= max_slot_bytes()) return builder_.copy_small(target, source, type.bytes());
    const int lanes = builder_.target().vector_bytes;
    for_each_vector(builder_, type.bytes(), lanes, [&](Value offset, int count) {
      builder_.store(target, offset, builder_.load(source, offset, u8, count));
    });
  }

  Value may_go_on() override { return builder_.constant(ir::Scalar::of(true)); }

  KernelFunction kernel_function_;
  std::int64_t size_ = 0;
};

bool has_step(const Step& control, bool (*test)(const Step&)) {
  return std::ranges::any_of(control.bodies(), [&](const Plan& body) {
    return std::ranges::any_of(
        body.steps, [&](const Step& step) { return test(step) || has_step(step, test); });
  });
}

/// Libraries and large trips need the team for themselves, and the profiler's spans are calls too.
bool should_keep_team(const Step& step) {
  constexpr std::int64_t kMinTrips = 4;
  const Loop* loop = step.as<Loop>();
  if (!loop || loop->runner != Control::Runner::kInline ||
      loop->trips.value_or(kMinTrips) < kMinTrips || runtime::is_profiling())
    return false;
  const auto is_call = [](const Step& inner) {
    return inner.as<runtime::Call>() || (inner.as<Loop>() && inner.as<Loop>()->has_large_trips);
  };
  const auto is_parallel = [](const Step& inner) {
    return inner.as<Launch>() && inner.as<Launch>()->schedule.is_parallel;
  };
  return has_step(step, is_parallel) && !has_step(step, is_call);
}

class HostEmitter final : public ControlEmitter {
 public:
  explicit HostEmitter(Builder& builder) : ControlEmitter(builder) {}

  HostModule emit_module(const Plan& plan, const Steps steps) && {
    const FunctionSignature signature{
        kEntryName, has_runtime() ? FunctionKind::kEntry : FunctionKind::kPart, 3};
    const Steps first = next_function(steps);
    std::size_t done = first.size();
    if (next_function(steps.subspan(done)).empty()) {
      emit_function(signature, plan, first);
    } else {
      builder_.function(signature, [&](const Function& entry) {
        const Pointer status = new_status();
        done = emit_in_parts(plan, steps, status, {entry.pointers.begin(), entry.pointers.end()});
        return builder_.load(status, builder_.index(0), i32);
      });
    }
    return {std::move(calls_), done, std::move(failures_)};
  }

 private:
  bool has_runtime() const { return builder_.target().has_runtime; }

  /// The first of these steps, as many as one function takes.
  Steps next_function(Steps steps) const {
    steps = steps.first(std::min<std::size_t>(steps.size(), kStepsPerFunction));
    return has_runtime() ? Steps(steps.begin(), std::ranges::find_if(steps, is_walked)) : steps;
  }

  /// LLVM's time grows faster than a function's length, so this calls a function for every few
  /// steps. It tells how many steps the module has taken.
  std::size_t emit_in_parts(const Plan& plan, Steps steps, Pointer status,
                            const std::vector<Argument>& arguments) {
    std::size_t done = 0;
    for (Steps next = next_function(steps);
         !next.empty() && (size_ < kMaxModuleSize || !has_runtime());
         next = next_function(steps.subspan(done))) {
      const std::string name = "steps_from_" + std::to_string(next.front().number);
      emit_function({name, FunctionKind::kPart, 3}, plan, next);
      call_unless_failed(status, name, arguments);
      done += next.size();
    }
    return done;
  }

  void emit_function(const FunctionSignature& signature, const Plan& plan, Steps steps) {
    const Pointer outer_run = run_, outer_status = status_;
    builder_.function(signature, [&](const Function& function) {
      run_ = function.pointers[0];
      status_ = new_status();
      const auto boundary = [&](std::int64_t i) {
        return builder_.load_pointer(function.pointers[1], i);
      };
      const Scope scope{plan, boundary, function.pointers[2]};
      for (const Step& step : steps) emit_step(scope, step);
      return builder_.load(status_, builder_.index(0), i32);
    });
    run_ = outer_run;
    status_ = outer_status;
  }

  /// A body that the walker would take comes here only if there is no runtime.
  void emit_body(const PlacedControl& control, std::size_t which,
                 const Pointers& boundary) override {
    if (!is_walked(control.step)) return ControlEmitter::emit_body(control, which, boundary);
    const Plan& body = control.step.bodies()[which];
    const Pointer arena = advanced(control.arena, control.step.control()->arena_offset);
    emit_in_parts(body, body.steps, status_, {run_, as_array(boundary), arena});
  }

  void emit_step(const Scope& scope, const Step& step) override {
    size_ += std::ssize(step.reads) + std::ssize(step.writes);
    if (!has_runtime()) return emit_work(scope, step);
    if (!keeps_team_ && should_keep_team(step)) return emit_with_team(scope, step);
    if (!runtime::is_profiling() || is_too_brief_to_time(scope, step))
      return emit_work(scope, step);
    const Pointer nothing = as_array({});
    call_host(nothing, {ModuleCall::Kind::kBeginSpan, scope.plan, step});
    emit_work(scope, step);
    call_host(nothing, {ModuleCall::Kind::kEndSpan, scope.plan, step});
  }

  /// The loop becomes a function, which the runtime calls once the team is together.
  void emit_with_team(const Scope& scope, const Step& loop) {
    const std::string name = "team_of_step_" + std::to_string(loop.number);
    const Pointers given =
        detail::joined(addresses(scope, loop.reads), addresses(scope, loop.writes),
                       Pointers{scope.arena, status_});
    builder_.function({name, FunctionKind::kKernel, 1, 2}, [&](const Function& function) {
      const Pointers own = from_array(function.pointers[0], given.size());
      const auto reads = std::ssize(loop.reads), writes = std::ssize(loop.writes);
      status_ = own.back();
      keeps_team_ = true;
      emit_control({loop, detail::before(own, reads), detail::part(own, reads, writes),
                    own[reads + writes], scope.is_in_loop});
      keeps_team_ = false;
      status_ = given.back();
      return Value{};
    });
    builder_.call("weft_keep_team",
                  std::vector<Argument>{builder_.address_of_function(name), as_array(given)});
  }

  /// Reading the clock would take much longer than these steps.
  bool is_too_brief_to_time(const Scope& scope, const Step& step) {
    if (const Launch* launch = step.as<Launch>()) return is_inlined(scope, launch->schedule);
    return step.as<Copy>() && (scope.plan.types[step.writes[0]].bytes() <= kMaxStackBuffer ||
                               stays_in_place(scope, step));
  }

  void emit_host_call(const Scope& scope, const Step& step) override {
    const Pointers buffers = addresses(scope, detail::joined(step.reads, step.writes));
    if (step.as<Unrolled>()) return emit_unrolled(step, buffers);
    if (step.as<Sort>()) return emit_sort(builder_, scope.plan.types[step.reads[0]], buffers);
    if (!has_runtime()) return emit_check(step, buffers);
    call_host(as_array(buffers), {ModuleCall::Kind::kRunStep, scope.plan, step});
  }

  /// The only call that `self_contained` and the expansions leave is the check of one bool.
  void emit_check(const Step& step, const Pointers& buffers) {
    const ir::Check* check = check_of(step);
    if (!check) {
      detail::throw_internal_error("cannot export " + runtime::describe(*step.as<runtime::Call>()),
                                   step.site.location);
    }
    const auto position = std::ranges::find(failures_, check->message) - failures_.begin();
    if (position == std::ssize(failures_)) failures_.push_back(check->message);
    const Value zero = builder_.index(0);
    builder_.if_then(rarely(~builder_.load(buffers[0], zero, bool_) & is_ok(status_)), [&] {
      builder_.store(status_, zero, cast(builder_.index(position + 1), i32));
    });
  }

  void emit_unrolled(const Step& step, const Pointers& buffers) {
    const unrolled::Kernel& kernel = *step.as<Unrolled>()->kernel;
    const std::string name = "unrolled_step_" + std::to_string(step.number);
    size_ += kernel.length;
    builder_.function({name, FunctionKind::kKernel, 1, 2}, [&](const Function& function) {
      const Pointers own = from_array(function.pointers[0], buffers.size());
      emit_unrolled_kernel(builder_, kernel, own, function.integers[0], function.integers[1]);
      return Value{};
    });
    // On meaningless data, a `while` in there might not end.
    builder_.if_then(may_go_on(), [&] { run_tasks(name, buffers, kernel.tasks); });
  }

  void copy(Pointer target, Pointer source, const ir::Type& type) override {
    const std::int64_t bytes = type.bytes();
    if (!has_runtime()) return emit_copy(builder_, target, source, bytes);
    if (bytes == 0) return;
    if (bytes <= kMaxStackBuffer) return builder_.copy_small(target, source, bytes);
    builder_.call("weft_copy", std::vector<Argument>{target, source, builder_.index(bytes)});
  }

  Value may_go_on() override { return is_ok(status_); }

  /// If the last trip overlaps the one before, they are one task, so that no two threads write the
  /// same element.
  void emit_threads(const PlacedControl& placed) override {
    const Loop& loop = *placed.step.as<Loop>();
    if (loop.has_large_trips) return emit_large_trips(placed);
    const std::int64_t trips = loop.trips.value_or(0);
    const std::int64_t tasks = trips - (loop.last_trip_overlaps ? 1 : 0);
    const std::string name = "threads_of_step_" + std::to_string(placed.step.number);
    builder_.function({name, FunctionKind::kKernel, 1, 2}, [&](const Function& function) {
      const PlacedControl own = as_passed(placed, function.pointers[0], {});
      const Value begin = function.integers[0], end = function.integers[1];
      ThreadEmitter thread(builder_);
      builder_.for_loop(begin, select(end == tasks, builder_.index(trips), end), builder_.index(1),
                        [&](Value trip) { thread.emit_trip(own, trip); });
      size_ += thread.size();
      return Value{};
    });
    // On meaningless data, a `while` in there might not end.
    builder_.if_then(may_go_on(),
                     [&] { run_tasks(name, detail::joined(placed.reads, placed.writes), tasks); });
  }

  void emit_large_trips(const PlacedControl& placed) {
    const Loop& loop = *placed.step.as<Loop>();
    const std::string name = "trip_of_step_" + std::to_string(placed.step.number);
    builder_.function({name, FunctionKind::kKernel, 2, 1}, [&](const Function& function) {
      ThreadEmitter thread(builder_, [&](const Launch& launch) -> const std::string& {
        return kernel_function(launch);
      });
      thread.emit_trip(as_passed(placed, function.pointers[0], function.pointers[1]),
                       function.integers[0]);
      size_ += thread.size();
      return Value{};
    });
    call_unless_failed(status_, "weft_parallel_trips",
                       {run_, builder_.address_of_function(name),
                        as_array(detail::joined(placed.reads, placed.writes)),
                        builder_.index(loop.trips.value_or(0)),
                        builder_.index(loop.bodies[0].memory.arena_bytes)});
  }

  /// The loop as a function sees it that is given an array of its reads and then its writes.
  PlacedControl as_passed(const PlacedControl& placed, Pointer array, Pointer arena) {
    const Pointers all = from_array(array, placed.reads.size() + placed.writes.size());
    const auto reads = std::ssize(placed.reads);
    return {placed.step, detail::before(all, reads), detail::from(all, reads), arena};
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

  void call_host(Pointer buffers, const ModuleCall& call) {
    call_unless_failed(status_, "weft_host_call",
                       {run_, builder_.index(std::ssize(calls_)), buffers});
    calls_.push_back(call);
  }

  /// Has threads share out the tasks of a `weft_kernel`, if there are several of both.
  void run_tasks(const std::string& kernel, const Pointers& buffers, std::int64_t tasks) {
    const Pointer array = as_array(buffers);
    const Value end = builder_.index(tasks);
    if (tasks == 1 || !has_runtime())
      return builder_.call(kernel, std::vector<Argument>{array, builder_.index(0), end});
    builder_.call("weft_parallel_for",
                  std::vector<Argument>{builder_.address_of_function(kernel), array, end});
  }

  static bool is_inlined(const Scope& scope, const Schedule& schedule) {
    return scope.is_in_loop && schedule.work <= kMaxInlinedWork;
  }

  void emit_kernel(const Scope& scope, const Launch& launch) override {
    const auto& [kernel, schedule] = launch;
    const Pointers buffers = addresses(scope, kernel.buffers);
    if (is_inlined(scope, schedule)) {
      size_ += std::ssize(kernel.nodes);
      return emit_cpu_kernel(builder_, launch, buffers, builder_.index(0),
                             builder_.index(schedule.tasks(kernel)));
    }
    const std::string& name = kernel_function(launch);
    if (schedule.is_parallel) return run_tasks(name, buffers, schedule.tasks(kernel));
    builder_.call(name, std::vector<Argument>(buffers.begin(), buffers.end()));
  }

  /// Equal kernels are emitted once. A parallel one is a `weft_kernel`.
  const std::string& kernel_function(const Launch& launch) {
    const auto& [kernel, schedule] = launch;
    const auto [entry, is_new] = kernel_names_.try_emplace(
        launch.fingerprint(), "kernel_" + std::to_string(kernel_names_.size()));
    if (!is_new) return entry->second;
    size_ += std::ssize(kernel.nodes);
    const auto slots = static_cast<int>(kernel.buffers.size());
    const FunctionSignature signature{entry->second, FunctionKind::kKernel,
                                      schedule.is_parallel ? 1 : slots,
                                      schedule.is_parallel ? 2 : 0};
    builder_.function(signature, [&](const Function& function) {
      if (!schedule.is_parallel) {
        emit_cpu_kernel(builder_, launch, function.pointers, builder_.index(0),
                        builder_.index(schedule.tasks(kernel)));
        return Value{};
      }
      Pointers buffers(slots);
      for (int i = 0; i < slots; ++i) buffers[i] = builder_.load_pointer(function.pointers[0], i);
      emit_cpu_kernel(builder_, launch, buffers, function.integers[0], function.integers[1]);
      return Value{};
    });
    return entry->second;
  }

  std::vector<ModuleCall> calls_;
  std::vector<std::string> failures_;
  std::unordered_map<std::string, std::string> kernel_names_;
  /// What has been emitted, in the units of `kMaxModuleSize`.
  std::int64_t size_ = 0;
  // In the function that is being emitted.
  Pointer run_, status_;
  bool keeps_team_ = false;
};

}  // namespace

HostModule emit_host_module(Builder& builder, const Plan& plan, std::span<const Step> steps) {
  return HostEmitter(builder).emit_module(plan, steps);
}

}  // namespace weft::lowering
