#include "weft/transforms/staging/staged.h"

#include <algorithm>
#include <atomic>
#include <list>
#include <mutex>
#include <new>
#include <vector>

#include "weft/base/fail.h"
#include "weft/base/lists.h"
#include "weft/core/execute/executable.h"
#include "weft/core/execute/message_recorder.h"
#include "weft/core/placement.h"
#include "weft/core/storage.h"
#include "weft/core/switches.h"
#include "weft/core/trace/intercepts.h"
#include "weft/core/trace/trace.h"
#include "weft/core/trace/watch.h"
#include "weft/ir/primitives.h"
#include "weft/transforms/batching/axes.h"
#include "weft/transforms/staging/default_arguments.h"
#include "weft/transforms/staging/retraces.h"

namespace weft {

Lowered::Lowered(detail::Listing listing, std::function<std::string()> write_stablehlo)
    : ir_(std::move(listing.ir)),
      mlir_(std::move(listing.mlir)),
      assembly_(std::move(listing.assembly)),
      report_(std::move(listing.report)),
      collectives_(std::move(listing.collectives)),
      write_stablehlo_(std::move(write_stablehlo)) {}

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
        leaves_(each(
            leaves,
            [](const Array& leaf) { return Leaf{leaf.type(), leaf.is_weak(), is_default(leaf)}; })),
        axes_(joined(bound_axes())) {}

  /// Whether it matters which leaves are default f32.
  enum class Origins : bool { kIgnored, kCompared };

  /// Compares with the parts of another key, so that a lookup allocates nothing.
  bool matches(const std::type_info& tuple, const Structure& structure,
               std::span<const Array> leaves, Origins origins) const {
    const auto describes = [origins](const Leaf& leaf, const Array& array) {
      return leaf.is_weak == array.is_weak() && leaf.type == array.type() &&
             (leaf.is_default == is_default(array) || origins == Origins::kIgnored);
    };
    return std::ranges::equal(leaves_, leaves, describes) && *tuple_ == tuple &&
           structure_ == structure && std::ranges::equal(axes_, bound_axes());
  }

 private:
  struct Leaf {
    ir::Type type;
    bool is_weak, is_default;
  };

  const std::type_info* tuple_;
  Structure structure_;
  std::vector<Leaf> leaves_;
  std::vector<NamedAxis> axes_;
};

/// One trace of the function, and the handles that it has captured.
struct WatchedTrace {
  WatchedTrace(const char* name, const FlatFunction& f, std::span<const Array> leaves)
      : call([&] {
          const std::vector<ir::Type> types = types_of(leaves);
          const Recording recording(watch);
          return CallTrace(name, f, types, default_flags(leaves), CallTrace::Recipes::kKept);
        }()) {}

  /// A user's primitive that `vmap` has expanded in here would be lost on an interpreter outside.
  /// So under one, such a function is traced for each call.
  bool is_unfit_for_cache() const {
    return depends_on_interception && !general_interpreters().empty();
  }

  Watch watch;
  std::int64_t choices_before = choices_by_interception();
  CallTrace call;
  bool depends_on_interception = choices_by_interception() != choices_before;
};

[[noreturn]] void throw_capture_destroyed() {
  fail(
      "an array that this function captures by reference has been destroyed, or moved by its "
      "container, since the function was traced. Pass it as an argument, or capture it by value");
}

}  // namespace

/// Made empty, and filled by the first thread that needs it while the others wait.
struct TraceCache::Entry {
  /// Recursive, so that a function that calls itself without end fails as it would untraced.
  std::recursive_mutex mutex;

  std::atomic<bool> is_traced = false;
  /// Entries share it if they differ only in which arguments are default, and that does not matter.
  std::shared_ptr<const WatchedTrace> trace;
  std::shared_ptr<const void> result;
  Mask default_results;
  /// Whether calls can skip all that concerns default f32.
  bool is_plain = false;

  /// Not `mutex`, which stays held in the child if the traced function forks.
  std::mutex compile_mutex;
  std::atomic<bool> is_compiled = false;
  std::shared_ptr<const Executable> executable;

  void fill(std::shared_ptr<const WatchedTrace> made, std::shared_ptr<const void> pattern,
            std::span<const Array> leaves) {
    trace = std::move(made);
    result = std::move(pattern);
    const Mask defaults = default_flags(leaves);
    default_results = trace->call.default_results(defaults, trace->watch.has_default_floats());
    is_plain = trace->call.is_plain() && count_flags(defaults) + count_flags(default_results) == 0;
    is_traced.store(true, std::memory_order_release);
  }

  Watch::State captures() const {
    return is_traced.load(std::memory_order_acquire) ? trace->watch.state()
                                                     : Watch::State::kUnchanged;
  }

  const Executable& compiled() {
    if (!is_compiled.load(std::memory_order_acquire)) {
      const std::lock_guard lock(compile_mutex);
      if (!executable) executable = compile(trace->call.traced().program);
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

  std::shared_ptr<Entry> find_or_add(const std::type_info& tuple, Structure&& structure,
                                     std::span<const Array> leaves) {
    const std::lock_guard lock(mutex);
    const auto found = std::ranges::find_if(list, [&](const auto& item) {
      return item.first.matches(tuple, structure, leaves, Key::Origins::kCompared);
    });
    if (found != list.end()) {
      list.splice(list.begin(), list, found);
      if (found->second->captures() == Watch::State::kUnchanged) return found->second;
    }
    // A new trace would follow the same references as the earlier ones.
    for (const auto& [key, entry] : list) {
      if (entry->captures() == Watch::State::kDestroyed) throw_capture_destroyed();
    }
    std::shared_ptr<Entry> entry = new_entry(tuple, structure, leaves);
    if (found != list.end()) return found->second = std::move(entry);
    if (list.size() == kMaxTraces) list.pop_back();
    return list.emplace_front(Key(tuple, std::move(structure), leaves), std::move(entry)).second;
  }

  /// Gives the entry that holds the new trace, which is another if that must not be kept.
  std::shared_ptr<Entry> trace_into(std::shared_ptr<Entry> entry, Subject subject,
                                    std::span<const Array> leaves, const Site& site) {
    const int count = ++trace_count;
    auto trace = std::make_shared<const WatchedTrace>(site.operation, subject.function, leaves);
    if (!trace->is_unfit_for_cache()) {
      retraces.note(count, site, [&](ArgumentParts& parts) {
        subject.list_arguments(subject.arguments, parts);
      });
    }
    // A captured tracer belongs to this call alone.
    if (trace->call.captures_tracers() || trace->is_unfit_for_cache())
      entry = std::make_shared<Entry>();
    entry->fill(std::move(trace), std::move(subject.result), leaves);
    return entry;
  }

  /// It is empty, unless a trace for other default arguments serves.
  std::shared_ptr<Entry> new_entry(const std::type_info& tuple, const Structure& structure,
                                   std::span<const Array> leaves) const {
    auto entry = std::make_shared<Entry>();
    const auto sibling = std::ranges::find_if(list, [&](const auto& item) {
      const Entry& other = *item.second;
      return other.is_traced && other.captures() == Watch::State::kUnchanged &&
             other.trace->call.suits_any_origins() &&
             item.first.matches(tuple, structure, leaves, Key::Origins::kIgnored);
    });
    if (sibling != list.end()) entry->fill(sibling->second->trace, sibling->second->result, leaves);
    return entry;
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
  bool is_new = false;
  if (!entry->is_traced.load(std::memory_order_acquire)) {
    const std::shared_ptr<Entry> cached = entry;
    const std::lock_guard lock(cached->mutex);
    is_new = !cached->trace;
    if (is_new) entry = entries_->trace_into(cached, subject(), leaves, site());
  }
  if (!is_new && entry->trace->is_unfit_for_cache()) {
    entry = entries_->trace_into(std::make_shared<Entry>(), subject(), leaves, site());
  }
  if (entry->trace->depends_on_interception) ++choices_by_interception();
  entry->trace->watch.note_reads();
  const void* result = entry->result.get();
  return {std::move(entry), std::move(leaves), result};
}

Arrays TraceCache::run(Call& call) const {
  if (settings_.target != "cpu") {
    fail("no device here runs the target \"{}\": use lower() to see its code", settings_.target);
  }
  if (!call.entry->trace) {
    if (!settings_.device || !is_eager()) return std::move(call.leaves);
    return each(call.leaves, [&](const Array& leaf) { return put_leaf(leaf, *settings_.device); });
  }
  Entry& entry = *call.entry;
  MessageRecorder* recorder = MessageRecorder::current();
  const bool needs_results = !recorder || is_tracing() || !recorder->take_staged_call();
  const auto run_program = [&](Arrays operands) {
    const auto& [program, captured] = entry.trace->call.traced();
    if (!captured.empty()) {
      const UnwatchedReads own_copies;
      operands.insert(operands.begin(), captured.begin(), captured.end());
    }
    try {
      const RunOptions options{.device = settings_.device,
                               .precision = settings_.precision,
                               .needs_results = needs_results};
      if (is_eager()) return entry.compiled().run(std::move(operands), options);
    } catch (const std::bad_alloc&) {
      throw_out_of_memory();
    }
    if (settings_.is_inlined) return eval(program, operands);
    return bind_all(ir::Op(ir::kCall).with_programs({program}), operands);
  };
  if (entry.is_plain) return run_program(std::move(call.leaves));
  return entry.trace->call.call(std::move(call.leaves), entry.default_results, run_program);
}

Lowered TraceCache::lower(const Call& call) const {
  const UnwatchedReads own_copies;
  const CallTrace& trace = call.entry->trace->call;
  const Arrays inputs =
      joined(trace.traced().captured, call.leaves, picked(call.leaves, trace.widened()));
  const Shardings shardings = each(inputs, [&](const Array& input) {
    const Sharding* own = settings_.device ? nullptr : sharding_of(input);
    return own ? std::optional(*own) : std::nullopt;
  });
  const auto write_stablehlo = [entry = call.entry, settings = settings_] {
    const CallSite site(settings.site.operation, settings.site.location);
    return stablehlo_of(entry->trace->call.standalone_program(), settings.target);
  };
  return {list(trace.traced().program, settings_.target, shardings), write_stablehlo};
}

int TraceCache::trace_count() const { return entries_->trace_count; }

}  // namespace detail
}  // namespace weft
