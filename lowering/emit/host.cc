// After a host call has failed, the others are skipped and loops end. Kernels still run, on
// meaningless data, which is harmless because they never leave their buffers.
#include "weft/lowering/emit/host.h"

#include <algorithm>
#include <string>
#include <unordered_map>
#include <utility>

#include "weft/ir/lists.h"
#include "weft/lowering/emit/control.h"
#include "weft/lowering/emit/cpu_kernel.h"
#include "weft/lowering/emit/host_calls.h"
#include "weft/lowering/report.h"
#include "weft/lowering/thresholds.h"

namespace weft::lowering {
namespace {

class HostEmitter final : public ControlEmitter {
 public:
  explicit HostEmitter(Builder& builder) : ControlEmitter(builder) {}

  HostModule emit_module(const Schedule& schedule, const BufferPlan& plan, int first) && {
    const FunctionSignature signature{kEntryName, FunctionKind::kEntry, 3};
    int end = end_of_function(plan, first);
    if (end_of_function(plan, end) == end) {
      emit_function(signature, schedule, plan, first, end);
      return {std::move(calls_), end};
    }
    // LLVM's time grows faster than a function's length.
    builder_.function(signature, [&](const Function& entry) {
      const std::vector<Argument> arguments(entry.pointers.begin(), entry.pointers.end());
      const Pointer status = new_status();
      while (first < end && size_ < kMaxModuleSize) {
        const std::string name = "steps_from_" + std::to_string(first);
        emit_function({name, FunctionKind::kPart, 3}, schedule, plan, first, end);
        call_unless_failed(status, name, arguments);
        first = std::exchange(end, end_of_function(plan, end));
      }
      return builder_.load(status, builder_.index(0), i32);
    });
    return {std::move(calls_), first};
  }

 private:
  static int end_of_function(const BufferPlan& plan, int first) {
    const int limit = std::min(first + kStepsPerFunction, static_cast<int>(plan.nested.size()));
    while (first < limit && !plan.nested[first].is_long) ++first;
    return first;
  }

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

  void emit_step(const Frame& frame, int index) override {
    const Step& step = frame.schedule.steps[index];
    size_ += std::ssize(step.reads) + std::ssize(step.writes);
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

  void emit_host_call(const Frame& frame, const Step& step) override {
    call_host(as_array(addresses(frame, detail::joined(step.reads, step.writes))),
              prepare_host_call(step.equation.value(), frame.schedule.types));
  }

  void copy(Pointer target, Pointer source, const ir::Type& type) override {
    const std::int64_t bytes = type.bytes();
    if (bytes == 0) return;
    if (bytes <= kMaxStackBuffer) return builder_.copy_small(target, source, bytes);
    builder_.call("weft_copy", std::vector<Argument>{target, source, builder_.index(bytes)});
  }

  Value may_go_on() override { return is_ok(status_); }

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

  void emit_kernel(const Frame& frame, const Kernel& kernel) override {
    const CpuStrategy strategy = choose_strategy(kernel);
    const Pointers buffers = addresses(frame, kernel.buffers);
    if (is_inlined(frame, strategy)) {
      size_ += std::ssize(kernel.nodes);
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
    size_ += std::ssize(kernel.nodes);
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

  std::vector<runtime::HostCall> calls_;
  std::unordered_map<std::string, std::string> kernel_names_;
  /// What has been emitted, in the units of `kMaxModuleSize`.
  std::int64_t size_ = 0;
  // In the function that is being emitted.
  Pointer context_, status_;
};

}  // namespace

HostModule emit_host_module(Builder& builder, const Schedule& schedule, const BufferPlan& plan,
                            int first) {
  return HostEmitter(builder).emit_module(schedule, plan, first);
}

}  // namespace weft::lowering
