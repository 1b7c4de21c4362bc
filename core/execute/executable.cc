#include "weft/core/execute/executable.h"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <random>
#include <unordered_map>
#include <utility>

#include "weft/base/fail.h"
#include "weft/base/large_stack.h"
#include "weft/core/execute/executables.h"
#include "weft/core/switches.h"
#include "weft/ir/analysis/check_collectives.h"
#include "weft/ir/analysis/fingerprint.h"
#include "weft/ir/analysis/verify.h"
#include "weft/ir/passes/device_program.h"
#include "weft/ir/passes/passes.h"
#include "weft/ir/primitives.h"
#include "weft/lowering/pipeline.h"
#include "weft/runtime/profile.h"

namespace weft::detail {
namespace {

using SharedExecutable = std::shared_ptr<const Executable>;

/// Keeps a bounded number of executables. An evicted one is freed with its last user.
class ExecutableCache {
 public:
  SharedExecutable find(const std::string& key) {
    const std::scoped_lock lock(mutex_);
    const auto found = entries_.find(key);
    if (found == entries_.end()) return nullptr;
    found->second.last_use = ++clock_;
    return found->second.executable;
  }

  void insert(std::string key, const SharedExecutable& executable) {
    Entries::node_type evicted;  // Its destructor may run the user's code, so it outlives the lock.
    const std::scoped_lock lock(mutex_);
    const auto [entry, is_new] = entries_.try_emplace(std::move(key), Entry{executable, ++clock_});
    if (!is_new) return;
    if (slots_.size() < kCapacity) return slots_.push_back(&*entry);
    evicted = entries_.extract(std::exchange(slot_to_reuse(), &*entry)->first);
  }

 private:
  static constexpr std::size_t kCapacity = 1024;

  struct Entry {
    SharedExecutable executable;
    std::uint64_t last_use;
  };
  using Entries = std::unordered_map<std::string, Entry>;
  using Slot = Entries::value_type*;

  /// The staler of two random entries. Evicting the stalest of all would make a loop over slightly
  /// more programs than fit compile every one of them, each time round.
  Slot& slot_to_reuse() {
    Slot &a = slots_[dice_() % kCapacity], &b = slots_[dice_() % kCapacity];
    return a->second.last_use < b->second.last_use ? a : b;
  }

  std::mutex mutex_;
  Entries entries_;
  std::vector<Slot> slots_;
  std::uint64_t clock_ = 0;
  std::minstd_rand dice_;  // NOLINT(cert-msc32-c,cert-msc51-cpp)
};

std::atomic<std::int64_t> compiled_programs = 0;

/// A check or a collective that fails names its line, so programs that differ there must not share
/// code. A NaN or a profile can name any line.
void append_named_lines(const ir::Program& program, std::string& key) {
  const bool names_all = switches().debug_nans || runtime::is_profiling();
  for (const ir::Equation& equation : program.equations()) {
    if (names_all || equation.op.primitive()->is_effect ||
        equation.op.family() == ir::Family::kCollective) {
      key += equation.location.file_name() + std::to_string(equation.location.line());
    }
    for (const ir::Program& nested : equation.op.programs()) append_named_lines(nested, key);
  }
}

bool has_pmap(const ir::Program& program) {
  return std::ranges::any_of(program.equations(), contains_pmap, &ir::Equation::op);
}

/// A misused collective is reported even if nothing needs its result.
ir::Program checked_and_pruned(const ir::Program& without_calls) {
  ir::verify(without_calls);
  ir::check_collectives(without_calls);
  return ir::eliminate_dead_code(without_calls);
}

SharedExecutable build(const ir::Program& program) {
  if (ir::names_ranks(program)) {
    fail(
        "this is one device's part of a pmap, whose collectives name no axis, so it cannot run "
        "alone");
  }
  if (!has_pmap(program)) return on_one_device(program);
  const ir::Equation& first = program.equations().front();
  const bool is_one_pmap = program.equations().size() == 1 && first.op.is(ir::kPmap) &&
                           std::ranges::equal(first.inputs, program.inputs()) &&
                           std::ranges::equal(first.outputs, program.outputs());
  return is_one_pmap ? on_many_devices(program, first) : in_segments(program);
}

void collect_device_programs(const ir::Program& program, std::vector<ir::Program>& found) {
  for (const ir::Equation& equation : program.equations()) {
    if (equation.op.is(ir::kPmap)) {
      found.push_back(ir::device_program(equation.op));
      continue;
    }
    for (const ir::Program& nested : equation.op.programs()) collect_device_programs(nested, found);
  }
}

}  // namespace

std::shared_ptr<const Executable> compile(const ir::Program& program) {
  if (!has_large_stack()) return on_large_stack([&] { return compile(program); });
  // Never destroyed, because jitted functions in static storage may outlive it.
  static ExecutableCache& cache = *new ExecutableCache;

  const ir::Program without_calls = ir::inline_calls(program);
  std::string key = ir::fingerprint(without_calls);
  append_named_lines(without_calls, key);
  if (SharedExecutable known = cache.find(key)) return known;

  SharedExecutable executable = build(checked_and_pruned(without_calls));
  ++compiled_programs;
  cache.insert(std::move(key), executable);
  return executable;
}

std::vector<ir::Program> device_programs(const ir::Program& program) {
  const ir::Program pruned = checked_and_pruned(ir::inline_calls(program));
  if (!has_pmap(pruned)) return {pruned};
  std::vector<ir::Program> found;
  collect_device_programs(pruned, found);
  return found;
}

Listing list(const ir::Program& program, std::string_view target_name) {
  const lowering::Target target = lowering::target_named(target_name);
  const ir::Program pruned = checked_and_pruned(ir::inline_calls(program));
  Listing listing{.ir = format_as(ir::eliminate_dead_code(ir::simplify(pruned)))};
  for (const ir::Program& part : device_programs(pruned)) {
    const lowering::CompiledText text =
        on_large_stack([&] { return lowering::compile_to_text(part, target); });
    listing.report += text.report;
    listing.loops += text.loops;
    listing.mlir += text.mlir;
    listing.assembly += text.assembly;
  }
  return listing;
}

std::int64_t compile_count() { return compiled_programs; }

}  // namespace weft::detail
