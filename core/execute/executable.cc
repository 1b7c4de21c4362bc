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
#include "weft/core/execute/segments.h"
#include "weft/core/switches.h"
#include "weft/ir/analysis/check_collectives.h"
#include "weft/ir/analysis/fingerprint.h"
#include "weft/ir/analysis/verify.h"
#include "weft/ir/passes/check_claims.h"
#include "weft/ir/passes/passes.h"
#include "weft/ir/primitives.h"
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

SharedExecutable build(const ir::Program& program) {
  if (ir::names_ranks(program)) {
    fail(
        "this is one device's part of a pmap, whose collectives name no axis, so it cannot run "
        "alone");
  }
  if (!needs_segments(program)) return on_any_mesh(program);
  const ir::Equation& first = program.equations().front();
  const bool is_one_pmap = program.equations().size() == 1 && first.op.is(ir::kPmap) &&
                           std::ranges::equal(first.inputs, program.inputs()) &&
                           std::ranges::equal(first.outputs, program.outputs());
  return is_one_pmap ? on_many_devices(program, first) : in_segments(program);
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

ir::Program checked_and_pruned(const ir::Program& without_calls) {
  ir::verify(without_calls);
  ir::check_collectives(without_calls);
  return ir::eliminate_dead_code(ir::with_claims_checked(without_calls));
}

std::int64_t compile_count() { return compiled_programs; }

}  // namespace weft::detail
