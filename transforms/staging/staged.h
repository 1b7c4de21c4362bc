// What `jit`, `pmap` and `shard_map` share: a function that is traced once for each kind of
// arguments.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <typeinfo>
#include <utility>
#include <vector>

#include "weft/ir/planned_collective.h"
#include "weft/transforms/staging/function.h"

namespace weft {
namespace detail {
class TraceCache;
struct Listing;
}  // namespace detail

/// The stages of one compilation, as text.
class Lowered {
 public:
  /// The program after simplification.
  std::string ir() const { return ir_; }
  /// The MLIR module that is emitted for it.
  std::string mlir() const { return mlir_; }
  /// The host's assembly, or PTX.
  std::string assembly() const { return assembly_; }
  /// A summary of the kernels, the planned memory of one device, and the collectives.
  std::string report() const { return report_; }
  /// What the devices send each other, in order. Weft's own checks are left out.
  std::vector<PlannedCollective> collectives() const { return collectives_; }
  /// A module of StableHLO, for XLA and IREE. Its `main` takes the leaves of the arguments and
  /// gives those of the result. It is written on each call, which throws if the function cannot be
  /// exported.
  std::string stablehlo() const { return write_stablehlo_(); }

 private:
  friend class detail::TraceCache;
  Lowered(detail::Listing listing, std::function<std::string()> write_stablehlo);

  std::string ir_, mlir_, assembly_, report_;
  std::vector<PlannedCollective> collectives_;
  std::function<std::string()> write_stablehlo_;
};

namespace detail {

/// The arrays and static values among a function's arguments, each with its path. The warning about
/// a function that keeps being traced is made from these.
struct ArgumentParts : PathCollector {
  enum class Kind : std::uint8_t { kArray, kNumber, kOther };
  struct Part {
    Kind kind;
    /// An array's type or a number's value. Other values can only be compared.
    std::string text = {};
    Structure value = {};
    friend bool operator==(const Part&, const Part&) = default;
  };

  ArgumentParts();
  ~ArgumentParts();

  void leaf(const Array& array);
  template <class T>
  void fixed(const T& value) {
    if constexpr (Number<T>) {
      add_number(ir::Scalar::of(value));
    } else {
      add_other().fixed(value);
    }
  }
  void add_number(ir::Scalar number);
  Structure& add_other();
  void add(Part part);

  std::vector<Part> parts;
};

/// The traces of one function, by the arguments that they are good for. Threads may share it.
class TraceCache {
 public:
  struct Settings {
    /// What errors call the transformation, and the line that applied it.
    Site site;
    std::optional<Device> device = {};
    std::string target = "cpu";
    Precision precision = Precision::kF32;
    /// Whether an enclosing transformation sees the trace's equations, and not a call of them.
    bool is_inlined = false;
  };

  /// A function to trace, and where it leaves the tree that it returns.
  struct Subject {
    FlatFunction function;
    std::shared_ptr<const void> result;
    const void* arguments;
    void (*list_arguments)(const void* arguments, ArgumentParts& parts);
  };

  enum class Purpose : std::uint8_t { kRun, kLower };

  struct Entry;

  /// A trace with the arrays to run it on.
  struct Call {
    std::shared_ptr<Entry> entry;
    Arrays leaves;
    /// The subject's `result`, which lives as long as `entry`.
    const void* result;
  };

  explicit TraceCache(Settings settings);
  TraceCache(const TraceCache&) = delete;
  TraceCache& operator=(const TraceCache&) = delete;
  ~TraceCache();

  /// Finds the trace for a tuple of arguments, given in parts. If there is none, it is made. With
  /// WEFT_DISABLE_JIT a function that is to run is called here instead, and `run` gives its
  /// results.
  Call find(Purpose purpose, const std::type_info& tuple, Structure structure, Arrays leaves,
            const std::function<Subject()>& subject);
  /// Takes the leaves out of `call`, so that their buffers can be reused.
  Arrays run(Call& call) const;
  Lowered lower(const Call& call) const;

  int trace_count() const;
  const Site& site() const { return settings_.site; }

 private:
  struct Entries;
  Settings settings_;
  std::unique_ptr<Entries> entries_;
};

/// A function whose calls run a compiled trace. `Wrapper` puts something around the flat function
/// before it is traced. Copies share the function and its traces.
template <class F, class Wrapper>
class Staged {
 public:
  using WeftWrapped = F;

  Staged(F f, Wrapper wrapper, TraceCache::Settings settings)
      : shared_(std::make_shared<Shared>(std::move(f), std::move(wrapper), std::move(settings))) {}

  /// An argument that is moved in gives up its buffers, which the results may reuse.
  template <class... Args>
  auto operator()(Args&&... args) const {
    using Result = ResultOf<F, Arguments<F, Args...>>;
    const CallSite site(shared_->cache.site().operation, shared_->cache.site().location);
    TraceCache::Call call = prepare(TraceCache::Purpose::kRun, std::forward<Args>(args)...);
    const Arrays results = shared_->cache.run(call);
    return rebuild_unwatched(**static_cast<const std::optional<Result>*>(call.result), results);
  }

  /// Compiles for these arguments without running, to show what the compiler makes of it.
  template <class... Args>
  Lowered lower(Args&&... args) const {
    const CallSite site(shared_->cache.site().operation, shared_->cache.site().location);
    return shared_->cache.lower(prepare(TraceCache::Purpose::kLower, std::forward<Args>(args)...));
  }

  /// How many times the function has been traced.
  int trace_count() const { return shared_->cache.trace_count(); }

 private:
  struct Shared {
    Shared(F&& f, Wrapper&& around, TraceCache::Settings&& settings)
        : function(std::move(f)), wrapper(std::move(around)), cache(std::move(settings)) {}
    F function;
    Wrapper wrapper;
    TraceCache cache;
  };

  // The tuple ends with this function, so that it does not hold on to the buffers during the run.
  template <class... Args>
  TraceCache::Call prepare(TraceCache::Purpose purpose, Args&&... args) const {
    using Tuple = Arguments<F, Args...>;
    const Tuple arguments(std::forward<Args>(args)...);
    const auto subject = [this, &arguments] {
      auto result = std::make_shared<std::optional<ResultOf<F, Tuple>>>();
      FlatFunction flat = flatten_function(shared_->function, arguments, *result);
      const auto list = [](const void* tuple, ArgumentParts& parts) {
        visit_tree(*static_cast<const Tuple*>(tuple), parts);
      };
      return TraceCache::Subject{shared_->wrapper(std::move(flat), arguments, *result), result,
                                 &arguments, list};
    };
    return shared_->cache.find(purpose, typeid(Tuple), structure_of(arguments),
                               tree_leaves(arguments), subject);
  }

  std::shared_ptr<Shared> shared_;
};

}  // namespace detail
}  // namespace weft
