#include "weft/transforms/staged.h"

#include <algorithm>
#include <atomic>
#include <list>
#include <mutex>
#include <new>
#include <vector>

#include "weft/core/executable.h"
#include "weft/core/placement.h"
#include "weft/core/switches.h"
#include "weft/core/trace.h"
#include "weft/ir/fail.h"
#include "weft/ir/lists.h"
#include "weft/ir/primitives.h"
#include "weft/transforms/axes.h"
#include "weft/transforms/retraces.h"

namespace weft {

Lowered::Lowered(std::string ir, std::string mlir, std::string assembly, std::string report)
    : ir_(std::move(ir)),
      mlir_(std::move(mlir)),
      assembly_(std::move(assembly)),
      report_(std::move(report)) {}

namespace detail {
namespace {

/// How many traces one function keeps. The one that has gone unused longest makes room.
constexpr std::size_t kMaxTraces = 256;

/// Everything that a trace can depend on.
class Key {
 public:
  Key(const std::type_info& tuple, Structure structure, std::span<const Array> leaves)
      : tuple_(&tuple),
        structure_(std::move(structure)),
        leaves_(each(leaves, [](const Array& leaf) { return Leaf{leaf.type(), leaf.is_weak()}; })),
        axes_(joined(bound_axes())) {}

  /// Compares with the parts of another key, so that a lookup allocates nothing.
  bool matches(const std::type_info& tuple, const Structure& structure,
               std::span<const Array> leaves) const {
    const auto describes = [](const Leaf& leaf, const Array& array) {
      return leaf.is_weak == array.is_weak() && leaf.type == array.type();
    };
    return std::ranges::equal(leaves_, leaves, describes) && *tuple_ == tuple &&
           structure_ == structure && std::ranges::equal(axes_, bound_axes());
  }

 private:
  struct Leaf {
    ir::Type type;
    bool is_weak;
  };

  const std::type_info* tuple_;
  Structure structure_;
  std::vector<Leaf> leaves_;
  std::vector<NamedAxis> axes_;
};

}  // namespace

/// Made empty, and filled by the first thread that needs it while the others wait.
struct TraceCache::Entry {
  /// Recursive, so that a function that calls itself without end fails as it would untraced.
  std::recursive_mutex mutex;

  std::atomic<bool> is_traced = false;
  std::optional<Traced> traced;
  std::shared_ptr<const void> result;

  std::atomic<bool> is_compiled = false;
  std::shared_ptr<const Executable> executable;

  const Executable& compiled() {
    if (!is_compiled.load(std::memory_order_acquire)) {
      const std::lock_guard lock(mutex);
      if (!executable) executable = compile(traced->program);
      is_compiled.store(true, std::memory_order_release);
    }
    return *executable;
  }
};

struct TraceCache::Entries {
  std::mutex mutex;
  /// The most recently used comes first.
  std::list<std::pair<Key, std::shared_ptr<Entry>>> list;
  std::atomic<int> trace_count = 0;
  RetraceWatch retraces;

  std::shared_ptr<Entry> find_or_add(const std::type_info& tuple, Structure structure,
                                     std::span<const Array> leaves) {
    const std::lock_guard lock(mutex);
    const auto found = std::ranges::find_if(
        list, [&](const auto& item) { return item.first.matches(tuple, structure, leaves); });
    if (found != list.end()) {
      list.splice(list.begin(), list, found);
    } else {
      if (list.size() == kMaxTraces) list.pop_back();
      list.emplace_front(Key(tuple, std::move(structure), leaves), std::make_shared<Entry>());
    }
    return list.front().second;
  }
};

namespace {

/// A call with no trace, whose leaves are the results already.
TraceCache::Call called_directly(const TraceCache::Subject& subject,
                                 std::span<const Array> leaves) {
  auto entry = std::make_shared<TraceCache::Entry>();
  entry->result = subject.result;
  return {std::move(entry), subject.function(leaves), subject.result.get()};
}

}  // namespace

TraceCache::TraceCache(Settings settings)
    : settings_(std::move(settings)), entries_(std::make_unique<Entries>()) {}

TraceCache::~TraceCache() = default;

TraceCache::Call TraceCache::find(Purpose purpose, const std::type_info& tuple, Structure structure,
                                  Arrays leaves, const std::function<Subject()>& subject) {
  if (std::ranges::any_of(leaves, is_absent)) throw_empty_array(current_site().location);
  if (purpose == Purpose::kRun && should_skip_tracing()) return called_directly(subject(), leaves);
  std::shared_ptr<Entry> entry = entries_->find_or_add(tuple, std::move(structure), leaves);
  if (!entry->is_traced.load(std::memory_order_acquire)) {
    const std::shared_ptr<Entry> cached = entry;
    const std::lock_guard lock(cached->mutex);
    if (!cached->traced) {
      Subject made = subject();
      entries_->retraces.note(++entries_->trace_count, site(), [&](ArgumentParts& parts) {
        made.list_arguments(made.arguments, parts);
      });
      Traced traced = trace(site().operation, made.function, types_of(leaves));
      // A captured tracer belongs to this call alone, so such a trace is not kept.
      if (std::ranges::any_of(traced.captured, is_tracer)) entry = std::make_shared<Entry>();
      entry->traced = std::move(traced);
      entry->result = std::move(made.result);
      entry->is_traced.store(true, std::memory_order_release);
    }
  }
  const void* result = entry->result.get();
  return {std::move(entry), std::move(leaves), result};
}

Arrays TraceCache::run(Call& call) const {
  if (settings_.target != "cpu") {
    fail("no device here runs the target \"{}\": use lower() to see its code", settings_.target);
  }
  if (!call.entry->traced) {
    if (!settings_.device || !is_eager()) return std::move(call.leaves);
    return each(call.leaves, [&](const Array& leaf) { return put_leaf(leaf, *settings_.device); });
  }
  const auto& [program, captured] = *call.entry->traced;
  Arrays operands = std::move(call.leaves);
  operands.insert(operands.begin(), captured.begin(), captured.end());
  try {
    const RunOptions options{settings_.device, settings_.precision};
    if (is_eager()) return call.entry->compiled().run(std::move(operands), options);
  } catch (const std::bad_alloc&) {
    throw_out_of_memory();
  }
  if (settings_.is_inlined) return eval(program, operands);
  return bind_all(ir::Op(ir::kCall).with_programs({program}), operands);
}

Lowered TraceCache::lower(const Call& call) const {
  Listing listing = list(call.entry->traced->program, settings_.target);
  return {std::move(listing.ir), std::move(listing.mlir), std::move(listing.assembly),
          std::move(listing.report)};
}

int TraceCache::trace_count() const { return entries_->trace_count; }

}  // namespace detail
}  // namespace weft
