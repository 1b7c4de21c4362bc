#include "weft/lowering/plan/memory.h"

#include <algorithm>
#include <numeric>
#include <unordered_map>

#include "weft/lowering/plan/arena.h"
#include "weft/lowering/plan/carry_rings.h"
#include "weft/lowering/plan/control_in_kernels.h"
#include "weft/lowering/plan/schedule_kernels.h"
#include "weft/lowering/thresholds.h"
#include "weft/runtime/guard_pages.h"

namespace weft::lowering {
namespace {

using enum Control::Runner;

constexpr std::size_t kMaxStackSlots = 512;

/// What runs a plan, which decides where its small buffers can be.
enum class Runs : std::uint8_t {
  /// The top of a program, or a body that the host walks through. It has no stack.
  kStepByStep,
  kInFunction,
  /// One of many threads. No guard page can lie in its arena, which is on its stack.
  kInThread,
};

bool has_block_for_each_trip(const Step& step) {
  return step.as<Loop>() && step.as<Loop>()->has_block_for_each_trip;
}

/// Inside a block, the loops and branches that have no threads of their own become part of it.
void inline_in_block(Control& control) {
  for (Plan& body : control.bodies) {
    for (Step& step : body.steps) {
      if (!step.is_run_by(kWalker) && !step.is_run_by(kOneBlock)) continue;
      step.control()->runner = kInline;
      inline_in_block(*step.control());
    }
  }
}

class Planner {
 public:
  /// The first `skipped_bytes` of the arena stay unused.
  Planner(Plan& plan, const Target& target, Runs runs, std::int64_t skipped_bytes = 0)
      : plan_(plan),
        target_(target),
        runs_(runs),
        first_step_(plan.types.size(), -1),
        last_step_(plan.types.size(), -1),
        written_in_(plan.types.size(), -1),
        owner_(plan.types.size()) {
    std::iota(owner_.begin(), owner_.end(), 0);
    memory_.places.resize(plan.types.size());
    arena_.reserve(skipped_bytes, step_count());
  }

  /// The last `carries` inputs are a loop's own memory, which the plan may write to.
  void run(std::size_t carries = 0) && {
    for (int i = 0; i < std::ssize(plan_.inputs); ++i) {
      memory_.places[plan_.inputs[i]] = {Place::Kind::kInput, i};
    }
    find_lifetimes();
    for (int step = 0; step < step_count(); ++step) {
      if (plan_.steps[step].control()) plan_control(plan_.steps[step]);
      chain_overwrites(step);
    }
    for (int i = 0; i < std::ssize(plan_.outputs); ++i) {
      memory_.places[owner_[plan_.outputs[i]]] = {Place::Kind::kOutput, i};
    }
    for (int step = 0; step < step_count(); ++step) update_carry_in_place(step, carries);
    memory_.reuse = find_reuse();
    for (int step = 0; step < step_count(); ++step) allocate(step);
    for (std::size_t buffer = 0; buffer < owner_.size(); ++buffer) {
      memory_.places[buffer] = memory_.places[owner_[buffer]];
    }
    memory_.arena_bytes = arena_.size();
    plan_.memory = std::move(memory_);
  }

 private:
  int step_count() const { return static_cast<int>(plan_.steps.size()); }
  std::int64_t bytes(BufferId buffer) const { return plan_.types[buffer].bytes(); }
  bool is_guarded() const {
    return !target_.is_gpu() && target_.has_runtime && runs_ != Runs::kInThread &&
           runtime::has_guard_pages();
  }
  bool is_on_stack(BufferId buffer) const {
    if (runs_ == Runs::kInThread) return bytes(buffer) <= max_slot_in_thread(target_);
    return runs_ == Runs::kInFunction && !is_guarded() && bytes(buffer) <= kMaxStackBuffer;
  }

  void find_lifetimes() {
    for (int step = 0; step < step_count(); ++step) {
      for (const BufferId buffer : plan_.steps[step].reads) last_step_[buffer] = step;
      for (const BufferId buffer : plan_.steps[step].writes) {
        if (first_step_[buffer] < 0) first_step_[buffer] = step;
        last_step_[buffer] = step;
      }
    }
    for (const BufferId output : plan_.outputs) last_step_[output] = step_count();
  }

  void plan_bodies(Step& step, Control::Runner runner) const {
    Control& control = *step.control();
    control.runner = runner;
    const Runs runs = runner == kWalker ? Runs::kStepByStep : std::max(runs_, Runs::kInFunction);
    std::int64_t taken = 0;
    for (Plan& body : control.bodies) {
      const bool has_carries = step.as<Loop>() && &body == &control.bodies.back();
      Planner(body, target_, runs, taken).run(has_carries ? body.outputs.size() : 0);
      // Bodies share their memory, unless the guard pages of one would lie in that of another.
      if (is_guarded()) taken = body.memory.arena_bytes;
    }
  }

  void plan_control(Step& step) const {
    Control& control = *step.control();
    if (has_block_for_each_trip(step)) {
      plan_memory(control.bodies[0], target_);
      return inline_in_block(control);
    }
    if (control.runner == kThreads) {
      confine_to_one_thread(control, target_);
      return plan_thread_memory(control.bodies[0], target_);
    }
    if (runs_ == Runs::kInThread) return plan_bodies(step, kInline);
    if (!target_.is_gpu()) {
      return plan_bodies(step, count_buffers(step) > kMaxInlinedControl ? kWalker : kInline);
    }
    if (runs_ == Runs::kInFunction) return plan_bodies(step, kInline);
    plan_bodies(step, kWalker);
    if (suits_one_thread(step)) {
      confine_to_one_thread(control, target_);
      plan_bodies(step, kOneThread);
    } else if (suits_one_block(step)) {
      // A block needs the same memory as the host's walker.
      control.runner = kOneBlock;
      inline_in_block(control);
    }
  }

  static std::vector<int> best_inputs(std::span<const Plan> branches, std::size_t output) {
    std::vector<int> inputs;
    for (const Plan& branch : branches) {
      for (const int input : branch.memory.reuse.best_inputs(output)) {
        if (std::ranges::count(inputs, input) == 0) inputs.push_back(input);
      }
    }
    return inputs;
  }

  /// Pairs of a result and an operand of the step that may be the same memory.
  std::vector<std::pair<BufferId, BufferId>> overwrites(int index) const {
    const Step& step = plan_.steps[index];
    if (!step.as<Branch>()) return step.may_overwrite;
    std::vector<std::pair<BufferId, BufferId>> pairs;
    const std::span<const Plan> branches = step.bodies();
    std::unordered_map<BufferId, int> readings;
    for (const BufferId operand : step.reads) ++readings[operand];
    for (std::size_t output = 0; output < step.writes.size(); ++output) {
      for (const int input : best_inputs(branches, output)) {
        const BufferId operand = step.reads[input + 1];
        const auto agrees = [&](const Plan& branch) {
          return branch.memory.reuse.allows(output, input);
        };
        if (readings[operand] == 1 && std::ranges::all_of(branches, agrees)) {
          pairs.emplace_back(step.writes[output], operand);
        }
      }
    }
    return pairs;
  }

  /// A result takes over the memory of a temporary that dies in its step. The first buffer of such
  /// a chain owns the memory.
  void chain_overwrites(int step) {
    for (const BufferId result : plan_.steps[step].writes) written_in_[owner_[result]] = step;
    for (const auto& [result, operand] : overwrites(step)) {
      const BufferId owner = owner_[operand];
      if (first_step_[result] == step && owner_[result] == result && last_step_[owner] == step &&
          memory_.places[owner].kind != Place::Kind::kInput && bytes(result) == bytes(operand) &&
          written_in_[owner] != step) {
        owner_[result] = owner;
        written_in_[owner] = step;
        last_step_[owner] = last_step_[result];
      }
    }
  }

  /// A temporary that starts as a copy of a dying carry, as when a boundary is set before a
  /// stencil, stays in that carry's memory.
  void update_carry_in_place(int index, std::size_t carries) {
    const Step& step = plan_.steps[index];
    if (!step.as<Copy>() || runs_ == Runs::kInThread) return;
    const BufferId source = step.reads[0], target = step.writes[0];
    const Place from = memory_.places[source];
    const bool is_carry = from.kind == Place::Kind::kInput &&
                          from.index >= static_cast<std::int64_t>(plan_.inputs.size() - carries);
    if (!is_carry || last_step_[source] != index || bytes(source) <= kMaxStackBuffer ||
        owner_[target] != target || memory_.places[target].kind != Place::Kind::kNowhere) {
      return;
    }
    memory_.places[target] = from;
    last_step_[plan_.inputs[from.index]] = last_step_[target];
  }

  Reuse find_reuse() const {
    std::vector<Reuse::Input> inputs;
    std::vector<Reuse::Output> outputs;
    for (const BufferId input : plan_.inputs) inputs.push_back({bytes(input), last_step_[input]});
    for (const BufferId output : plan_.outputs) {
      outputs.push_back({bytes(output), first_step_[owner_[output]]});
    }
    for (int step = 0; step < step_count(); ++step) {
      for (const auto& [result, operand] : overwrites(step)) {
        const Place &output = memory_.places[result], &input = memory_.places[owner_[operand]];
        if (output.kind == Place::Kind::kOutput && input.kind == Place::Kind::kInput &&
            first_step_[result] == step && last_step_[owner_[operand]] == step &&
            bytes(result) == bytes(operand)) {
          outputs[output.index].overwritten.push_back(static_cast<int>(input.index));
        }
      }
    }
    for (Reuse::Output& output : outputs) std::ranges::sort(output.overwritten, std::greater());
    return {std::move(inputs), std::move(outputs)};
  }

  void allocate(int index) {
    const Step& step = plan_.steps[index];
    for (const BufferId buffer : step.writes) {
      Place& place = memory_.places[buffer];
      if (owner_[buffer] != buffer || place.kind != Place::Kind::kNowhere) continue;
      if (is_on_stack(buffer) && memory_.stack_slots.size() < kMaxStackSlots) {
        place = {Place::Kind::kStack, std::ssize(memory_.stack_slots)};
        memory_.stack_slots.push_back(bytes(buffer));
      } else {
        place = {Place::Kind::kArena, reserve(bytes(buffer), last_step_[buffer])};
      }
    }
    if (step.control() && (!step.is_run_by(kThreads) || has_block_for_each_trip(step))) {
      allocate_bodies(index);
    }
    if (Loop* loop = plan_.steps[index].as<Loop>()) allocate_carries(*loop, index);
    arena_.end_step(index);
  }

  void allocate_bodies(int index) {
    Step& step = plan_.steps[index];
    Control& control = *step.control();
    const std::int64_t bytes = arena_of_bodies(step);
    const bool is_for_each_block = has_block_for_each_trip(step) && bytes > kMaxSharedArena;
    control.arena_offset = reserve(bytes * (is_for_each_block ? blocks_for_trips(step) : 1), index);
    for (const Plan& body : control.bodies) {
      for (const std::int64_t page : body.memory.guard_pages) {
        memory_.guard_pages.push_back(control.arena_offset + page);
      }
    }
  }

  void allocate_carries(Loop& loop, int index) {
    const Step& step = plan_.steps[index];
    loop.spare_offsets.assign(step.writes.size(), std::nullopt);
    loop.rings.clear();
    if (loop.runner == kThreads) return;
    const Plan& body = loop.bodies.back();
    if (!target_.is_gpu() && loop.runner == kInline && runs_ != Runs::kInThread) {
      loop.rings = find_carry_rings(body);
    }
    std::vector<int> written_over(step.writes.size());
    std::iota(written_over.begin(), written_over.end(), 0);
    for (const std::vector<int>& ring : loop.rings) {
      for (std::size_t i = 0; i < ring.size(); ++i)
        written_over[ring[i]] = ring[(i + 1) % ring.size()];
    }
    for (int i = 0; i < std::ssize(step.writes); ++i) {
      if (can_write_over(body, i, written_over[i])) continue;
      loop.spare_offsets[i] = reserve(bytes(step.writes[i]), index);
    }
    if (loop.runner == kWalker) loop.test_offset = reserve(1, index);
  }

  std::int64_t reserve(std::int64_t bytes, int last_step) {
    return is_guarded() ? arena_.reserve_guarded(bytes, memory_.guard_pages)
                        : arena_.reserve(bytes, last_step);
  }

  Plan& plan_;
  const Target& target_;
  Runs runs_;
  MemoryPlan memory_;
  Arena arena_;
  // By buffer. For an owner, the last step is that of its whole chain.
  std::vector<int> first_step_, last_step_;
  /// For an owner, the latest step so far that writes its memory.
  std::vector<int> written_in_;
  std::vector<BufferId> owner_;
};

}  // namespace

void plan_memory(Plan& plan, const Target& target) {
  Planner(plan, target, Runs::kStepByStep).run();
}

void plan_thread_memory(Plan& body, const Target& target) {
  Planner(body, target, Runs::kInThread).run();
}

std::int64_t max_slot_in_thread(const Target& target) {
  return target.is_gpu() ? kMaxStackBuffer : kVectorsInRowBlock * target.vector_bytes;
}

std::int64_t arena_of_bodies(const Step& control) {
  std::int64_t most = 0;
  for (const Plan& body : control.bodies()) most = std::max(most, body.memory.arena_bytes);
  return most;
}

std::int64_t blocks_for_trips(const Step& loop) {
  return std::min(loop.as<Loop>()->trips.value_or(0), kMaxRowBlocks);
}

std::int64_t count_buffers(const Step& step) {
  std::int64_t count = std::ssize(step.reads) + std::ssize(step.writes);
  for (const Plan& body : step.bodies()) {
    for (const Step& inner : body.steps) count += count_buffers(inner);
  }
  return count;
}

}  // namespace weft::lowering
