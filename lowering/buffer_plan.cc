#include "weft/lowering/buffer_plan.h"

#include <algorithm>
#include <limits>
#include <map>
#include <numeric>
#include <unordered_map>

#include "weft/ir/dims.h"
#include "weft/lowering/serial_control.h"
#include "weft/lowering/thresholds.h"
#include "weft/runtime/guard_pages.h"

namespace weft::lowering {
namespace {

constexpr std::int64_t kAlignment = 64;
constexpr std::size_t kMaxStackSlots = 512;

std::int64_t aligned(std::int64_t bytes) { return ir::ceil_div(bytes, kAlignment) * kAlignment; }

/// Hands out the lowest range of addresses that is free.
class Arena {
 public:
  /// Reserves memory up to and including `last_step`.
  std::int64_t reserve(std::int64_t bytes, int last_step) {
    if (bytes == 0) return 0;
    const auto gap = std::ranges::find_if(gaps_, [&](const auto& g) { return g.second >= bytes; });
    std::int64_t offset = top_;
    if (gap == gaps_.end()) {
      top_ += aligned(bytes);
      size_ = std::max(size_, top_);
    } else {
      offset = gap->first;
      if (gap->second > aligned(bytes))
        gaps_[offset + aligned(bytes)] = gap->second - aligned(bytes);
      gaps_.erase(gap);
    }
    leases_.emplace(last_step, std::pair(offset, aligned(bytes)));
    return offset;
  }

  /// Reserves whole pages for good, and lists the guard page that follows them.
  std::int64_t reserve_guarded(std::int64_t bytes, std::vector<std::int64_t>& guard_pages) {
    if (bytes == 0) return 0;
    const runtime::GuardedSlot slot(bytes);
    const std::int64_t first = reserve(slot.bytes, std::numeric_limits<int>::max());
    guard_pages.push_back(first + slot.guard_offset);
    return first + slot.buffer_offset;
  }

  void end_step(int step) {
    while (!leases_.empty() && leases_.begin()->first <= step) {
      release(leases_.begin()->second.first, leases_.begin()->second.second);
      leases_.erase(leases_.begin());
    }
  }

  std::int64_t size() const { return size_; }

 private:
  void release(std::int64_t offset, std::int64_t bytes) {
    if (const auto next = gaps_.extract(offset + bytes)) bytes += next.mapped();
    if (auto before = gaps_.lower_bound(offset); before != gaps_.begin()) {
      if (--before; before->first + before->second == offset) {
        offset = before->first;
        bytes += before->second;
        gaps_.erase(before);
      }
    }
    if (offset + bytes == top_) {
      top_ = offset;
    } else {
      gaps_[offset] = bytes;
    }
  }

  /// Lengths by offset.
  std::map<std::int64_t, std::int64_t> gaps_;
  /// Offsets and lengths by the step after which they are free.
  std::multimap<int, std::pair<std::int64_t, std::int64_t>> leases_;
  std::int64_t top_ = 0, size_ = 0;
};

/// How many addresses the host's code for a step has to handle.
std::int64_t count_buffers(const Step& step) {
  std::int64_t count = std::ssize(step.reads) + std::ssize(step.writes);
  for (const Schedule& body : step.nested) {
    for (const Step& inner : body.steps) count += count_buffers(inner);
  }
  return count;
}

class Planner {
 public:
  /// The first `skipped_bytes` of the arena stay unused.
  Planner(const Schedule& schedule, detail::Platform platform, bool has_stack,
          std::int64_t skipped_bytes = 0)
      : schedule_(schedule),
        platform_(platform),
        has_stack_(has_stack),
        first_step_(schedule.types.size(), -1),
        last_step_(schedule.types.size(), -1),
        written_in_(schedule.types.size(), -1),
        owner_(schedule.types.size()) {
    std::iota(owner_.begin(), owner_.end(), 0);
    plan_.places.resize(schedule.types.size());
    plan_.nested.resize(schedule.steps.size());
    arena_.reserve(skipped_bytes, step_count());
  }

  BufferPlan run() && {
    for (int i = 0; i < std::ssize(schedule_.inputs); ++i) {
      plan_.places[schedule_.inputs[i]] = {Place::Kind::kInput, i};
    }
    find_lifetimes();
    for (int step = 0; step < step_count(); ++step) {
      plan_bodies(step);
      chain_overwrites(step);
    }
    for (int i = 0; i < std::ssize(schedule_.outputs); ++i) {
      plan_.places[owner_[schedule_.outputs[i]]] = {Place::Kind::kOutput, i};
    }
    plan_.reuse = find_reuse();
    for (int step = 0; step < step_count(); ++step) allocate(step);
    for (std::size_t buffer = 0; buffer < owner_.size(); ++buffer) {
      plan_.places[buffer] = plan_.places[owner_[buffer]];
    }
    plan_.arena_bytes = arena_.size();
    return std::move(plan_);
  }

 private:
  int step_count() const { return static_cast<int>(schedule_.steps.size()); }
  std::int64_t bytes(BufferId buffer) const { return schedule_.types[buffer].bytes(); }
  bool is_for_gpu() const { return platform_ == detail::Platform::kCuda; }
  bool is_guarded() const { return !is_for_gpu() && runtime::has_guard_pages(); }
  bool is_on_stack(BufferId buffer) const {
    return has_stack_ && !is_guarded() && bytes(buffer) <= kMaxStackBuffer;
  }

  void find_lifetimes() {
    for (int step = 0; step < step_count(); ++step) {
      for (const BufferId buffer : schedule_.steps[step].reads) last_step_[buffer] = step;
      for (const BufferId buffer : schedule_.steps[step].writes) {
        if (first_step_[buffer] < 0) first_step_[buffer] = step;
        last_step_[buffer] = step;
      }
    }
    for (const BufferId output : schedule_.outputs) last_step_[output] = step_count();
  }

  std::vector<BufferPlan> plans_of_bodies(const Step& step, bool have_stacks) const {
    std::vector<BufferPlan> bodies;
    for (const Schedule& body : step.nested) {
      // Bodies share their memory, unless the guard pages of one would lie in that of another.
      const std::int64_t taken = is_guarded() && !bodies.empty() ? bodies.back().arena_bytes : 0;
      bodies.push_back(Planner(body, platform_, have_stacks, taken).run());
    }
    return bodies;
  }

  void plan_bodies(int index) {
    const Step& step = schedule_.steps[index];
    NestedPlan& nested = plan_.nested[index];
    const bool is_launched = is_for_gpu() && !has_stack_;
    nested.is_long =
        !is_for_gpu() && !step.nested.empty() && count_buffers(step) > kMaxInlinedControl;
    nested.bodies = plans_of_bodies(step, /*have_stacks=*/!is_launched && !nested.is_long);
    nested.is_serial = is_launched && !step.nested.empty() && suits_one_thread(step, nested.bodies);
    if (nested.is_serial) nested.bodies = plans_of_bodies(step, /*have_stacks=*/true);
  }

  static std::vector<int> best_inputs(std::span<const BufferPlan> branches, std::size_t output) {
    std::vector<int> inputs;
    for (const BufferPlan& branch : branches) {
      for (const int input : branch.reuse.best_inputs(output)) {
        if (std::ranges::count(inputs, input) == 0) inputs.push_back(input);
      }
    }
    return inputs;
  }

  /// Pairs of a result and an operand of the step that may be the same memory.
  std::vector<std::pair<BufferId, BufferId>> overwrites(int index) const {
    const Step& step = schedule_.steps[index];
    if (step.kind != Step::Kind::kBranch) return step.may_overwrite;
    std::vector<std::pair<BufferId, BufferId>> pairs;
    const std::vector<BufferPlan>& branches = plan_.nested[index].bodies;
    std::unordered_map<BufferId, int> readings;
    for (const BufferId operand : step.reads) ++readings[operand];
    for (std::size_t output = 0; output < step.writes.size(); ++output) {
      for (const int input : best_inputs(branches, output)) {
        const BufferId operand = step.reads[input + 1];
        const auto agrees = [&](const BufferPlan& branch) {
          return branch.may_reuse(output, input);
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
    for (const BufferId result : schedule_.steps[step].writes) written_in_[owner_[result]] = step;
    for (const auto& [result, operand] : overwrites(step)) {
      const BufferId owner = owner_[operand];
      if (first_step_[result] == step && owner_[result] == result && last_step_[owner] == step &&
          plan_.places[owner].kind != Place::Kind::kInput && bytes(result) == bytes(operand) &&
          written_in_[owner] != step) {
        owner_[result] = owner;
        written_in_[owner] = step;
        last_step_[owner] = last_step_[result];
      }
    }
  }

  Reuse find_reuse() const {
    std::vector<Reuse::Input> inputs;
    std::vector<Reuse::Output> outputs;
    for (const BufferId input : schedule_.inputs)
      inputs.push_back({bytes(input), last_step_[input]});
    for (const BufferId output : schedule_.outputs) {
      outputs.push_back({bytes(output), first_step_[owner_[output]]});
    }
    for (int step = 0; step < step_count(); ++step) {
      for (const auto& [result, operand] : overwrites(step)) {
        const Place &output = plan_.places[result], &input = plan_.places[operand];
        if (output.kind == Place::Kind::kOutput && input.kind == Place::Kind::kInput &&
            first_step_[result] == step && last_step_[operand] == step &&
            bytes(result) == bytes(operand)) {
          outputs[output.index].overwritten.push_back(static_cast<int>(input.index));
        }
      }
    }
    for (Reuse::Output& output : outputs) std::ranges::sort(output.overwritten, std::greater());
    return {std::move(inputs), std::move(outputs)};
  }

  void allocate(int index) {
    const Step& step = schedule_.steps[index];
    for (const BufferId buffer : step.writes) {
      Place& place = plan_.places[buffer];
      if (owner_[buffer] != buffer || place.kind != Place::Kind::kNowhere) continue;
      if (is_on_stack(buffer) && plan_.stack_slots.size() < kMaxStackSlots) {
        place = {Place::Kind::kStack, std::ssize(plan_.stack_slots)};
        plan_.stack_slots.push_back(bytes(buffer));
      } else {
        place = {Place::Kind::kArena, reserve(bytes(buffer), last_step_[buffer])};
      }
    }
    allocate_nested(index);
    arena_.end_step(index);
  }

  void allocate_nested(int index) {
    const Step& step = schedule_.steps[index];
    NestedPlan& nested = plan_.nested[index];
    std::int64_t bodies_bytes = 0;
    for (const BufferPlan& body : nested.bodies) {
      bodies_bytes = std::max(bodies_bytes, body.arena_bytes);
    }
    nested.arena_offset = reserve(bodies_bytes, index);
    for (const BufferPlan& body : nested.bodies) {
      for (const std::int64_t page : body.guard_pages) {
        plan_.guard_pages.push_back(nested.arena_offset + page);
      }
    }
    if (step.kind != Step::Kind::kLoop) return;
    for (std::size_t i = 0; i < step.writes.size(); ++i) {
      const bool is_in_place = nested.bodies.back().may_reuse(i, step.reads.size() + i);
      nested.spare_offsets.push_back(is_in_place ? -1 : reserve(bytes(step.writes[i]), index));
    }
    if (is_for_gpu()) nested.test_offset = reserve(1, index);
  }

  std::int64_t reserve(std::int64_t bytes, int last_step) {
    return is_guarded() ? arena_.reserve_guarded(bytes, plan_.guard_pages)
                        : arena_.reserve(bytes, last_step);
  }

  const Schedule& schedule_;
  detail::Platform platform_;
  /// Only the body of a loop or branch has, and on a GPU only if one thread runs it.
  bool has_stack_;
  BufferPlan plan_;
  Arena arena_;
  // By buffer. For an owner, the last step is that of its whole chain.
  std::vector<int> first_step_, last_step_;
  /// For an owner, the latest step so far that writes its memory.
  std::vector<int> written_in_;
  std::vector<BufferId> owner_;
};

}  // namespace

BufferPlan plan_buffers(const Schedule& schedule, detail::Platform platform) {
  return Planner(schedule, platform, false).run();
}

}  // namespace weft::lowering
