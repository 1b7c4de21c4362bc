#include "weft/lowering/gpu/block.h"

#include <algorithm>
#include <set>

#include "weft/base/lists.h"
#include "weft/lowering/gpu/checks.h"
#include "weft/lowering/gpu/emitter.h"
#include "weft/lowering/gpu/serial.h"
#include "weft/lowering/plan/memory.h"
#include "weft/lowering/schedule/one_block.h"
#include "weft/lowering/thresholds.h"

namespace weft::lowering {
namespace {

using enum Control::Runner;

class BlockEmitter final : public ControlEmitter {
 public:
  /// `parameters` are as block.h says.
  BlockEmitter(Builder& builder, const Plan& plan, Series steps, const Pointers& parameters,
               int threads)
      : ControlEmitter(builder),
        steps_(steps),
        scope_(scope_of(plan, steps, parameters)),
        checks_{checks_in(steps), parameters.back()},
        threads_(threads),
        thread_(builder.thread_index()) {}

  void emit_all_steps() {
    std::int64_t shared_bytes = 1;
    for (const Step& step : steps_) {
      if (keeps_arena_in_block(step)) shared_bytes = std::max(shared_bytes, arena_of_bodies(step));
    }
    const Pointer shared = builder_.shared(shared_bytes);
    for (const Step& step : steps_) {
      keeps_arena_in_block(step) ? emit_control(placed(step, shared)) : emit_work(scope_, step);
    }
  }

  /// The one step is a loop, and this block does its share of the trips.
  void emit_own_trips(std::int64_t blocks) {
    const Step& loop = steps_.front();
    const Value block = builder_.block_index();
    const std::int64_t bytes = arena_of_bodies(loop);
    const PlacedControl own = placed(
        loop, bytes <= kMaxSharedArena
                  ? builder_.shared(std::max<std::int64_t>(bytes, 1))
                  : builder_.advance(scope_.arena, block * bytes + loop.control()->arena_offset));
    builder_.for_loop(block, builder_.index(loop.as<Loop>()->trips.value_or(0)),
                      builder_.index(blocks), [&](Value trip) { emit_trip(own, trip); });
  }

 private:
  static Scope scope_of(const Plan& plan, Series steps, const Pointers& parameters) {
    Pointers boundary(plan.inputs.size() + plan.outputs.size());
    auto next = parameters.begin();
    for (const BufferId buffer : boundary_of(plan, steps)) {
      const auto [kind, index] = plan.memory.places[buffer];
      boundary[kind == Place::Kind::kInput ? index : std::ssize(plan.inputs) + index] = *next++;
    }
    return {plan, [boundary](std::int64_t i) { return boundary[i]; }, *next};
  }

  static bool keeps_arena_in_block(const Step& step) {
    return step.control() && !step.is_run_by(kThreads) && arena_of_bodies(step) <= kMaxSharedArena;
  }

  PlacedControl placed(const Step& step, Pointer inner_arena) {
    return {.step = step,
            .reads = addresses(scope_, step.reads),
            .writes = addresses(scope_, step.writes),
            .arena = scope_.arena,
            .inner_arena = inner_arena};
  }

  /// The threads take turns at `count` items.
  void share_out(std::int64_t count, const std::function<void(Value)>& body) {
    builder_.for_loop(thread_, builder_.index(count), builder_.index(threads_), body);
    builder_.barrier();
  }

  void emit_control(const PlacedControl& control) override {
    if (!control.step.is_run_by(kOneThread)) return ControlEmitter::emit_control(control);
    builder_.if_then(thread_ == 0, [&] {
      SerialEmitter(builder_, checks_, shared_results()).emit_control(control);
    });
    builder_.barrier();
  }

  void emit_threads(const PlacedControl& placed) override {
    const Loop& loop = *placed.step.as<Loop>();
    if (loop.has_block_for_each_trip) return ControlEmitter::emit_threads(placed);
    share_out(loop.trips.value_or(0), [&](Value trip) {
      SerialEmitter(builder_, checks_, shared_results()).emit_trip(placed, trip);
    });
  }

  /// The block stands in for each of the kernel's blocks in turn.
  void emit_kernel(const Scope& scope, const Launch& launch) override {
    const Schedule schedule = fitted_to_block(launch.kernel, launch.schedule, threads_);
    const GridLayout layout = layout_in_blocks_of(threads_, launch.kernel, schedule);
    const Pointers buffers = addresses(scope, launch.kernel.buffers);
    const auto emit_block = [&](Value block) {
      GpuEmitter(builder_, launch.kernel, schedule, layout, buffers, block).emit();
    };
    const Value first = builder_.index(0);
    layout.grid.blocks == 1 ? emit_block(first)
                            : builder_.for_loop(first, builder_.index(layout.grid.blocks),
                                                builder_.index(1), emit_block);
    builder_.barrier();
  }

  /// It is a check, whose operands `legalize` has made scalars.
  void emit_host_call(const Scope& scope, const Step& check) override {
    const Pointers reads = addresses(scope, check.reads);
    checks_.emit(check, read_condition(reads[0], bool_), std::span(reads).subspan(1));
  }

  void copy(Pointer target, Pointer source, const ir::Type& type) override {
    share_out(type.size(),
              [&](Value i) { builder_.store(target, i, builder_.load(source, i, type.dtype)); });
  }

  Value read_condition(Pointer place, DType dtype) override {
    const Value condition = ControlEmitter::read_condition(place, dtype);
    // The next step may overwrite it.
    builder_.barrier();
    return condition;
  }

  Pointer scalar_result() override { return builder_.shared(itemsize(i64)); }
  std::int64_t max_slot_bytes() const override { return 0; }

  Series steps_;
  const Scope scope_;
  KernelChecks checks_;
  int threads_;
  Value thread_;
};

}  // namespace

std::vector<BufferId> boundary_of(const Plan& plan, Series steps) {
  std::set<BufferId> used;
  for (const Step& step : steps) {
    for (const BufferId buffer : detail::joined(step.reads, step.writes)) {
      const auto [kind, index] = plan.memory.places[buffer];
      if (kind == Place::Kind::kInput) used.insert(plan.inputs[index]);
      if (kind == Place::Kind::kOutput) used.insert(plan.outputs[index]);
    }
  }
  return {used.begin(), used.end()};
}

Grid emit_series(Builder& builder, const Plan& plan, Series steps, const KernelHead& head) {
  const Grid grid{.blocks = 1, .threads = threads_for(plan, steps)};
  head.define(builder, grid, [&](const std::vector<Pointer>& parameters) {
    BlockEmitter(builder, plan, steps, parameters, grid.threads).emit_all_steps();
  });
  return grid;
}

Grid emit_block_for_each_trip(Builder& builder, const Plan& plan, const Step& loop,
                              const KernelHead& head) {
  const Grid grid{.blocks = blocks_for_trips(loop), .threads = threads_for(plan, {&loop, 1})};
  head.define(builder, grid, [&](const std::vector<Pointer>& parameters) {
    BlockEmitter(builder, plan, {&loop, 1}, parameters, grid.threads).emit_own_trips(grid.blocks);
  });
  return grid;
}

}  // namespace weft::lowering
