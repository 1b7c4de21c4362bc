// How default f32 arrays (core/default_floats.h) go into and come out of a transformed function.
// Internal.
//
// The function sees its default arguments as default. If it needs the f64 value of one, the
// transformation is given that as a further input. So a function that never meets f64 is
// transformed exactly as if all its arrays were chosen.
#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "weft/core/default_floats.h"
#include "weft/core/trace/replay.h"
#include "weft/core/trace/trace.h"

namespace weft::detail {

/// The arguments for one call of a function under the innermost interpreter. It must outlive the
/// call.
class DefaultArguments {
 public:
  /// Gives the interpreter's tracer for an argument in f64, or an absent array if there is none. It
  /// is called when that is first needed.
  using MakeWide = std::function<Array(std::size_t argument)>;

  DefaultArguments(std::span<const Array> tracers, const Mask& defaults, MakeWide make_wide);
  DefaultArguments(const DefaultArguments&) = delete;
  DefaultArguments& operator=(const DefaultArguments&) = delete;

  const Arrays& arrays() const { return arrays_; }
  /// What `make_wide` has given for each argument so far.
  const Arrays& wide() const { return wide_; }

 private:
  Arrays arrays_, wide_;
  MakeWide make_wide_;
};

/// The arrays, of which the flagged f32 ones are default with no recipe, and the others chosen.
Arrays default_where(Arrays arrays, const Mask& flags);

/// Which outputs are computed from the flagged inputs through f32 values alone. `inputs` is for the
/// last inputs of the program.
Mask reached_through_f32(const ir::Program& program, const Mask& inputs);

/// The trace of a function that is called once for each run, unlike the body of a loop.
class CallTrace {
 public:
  /// Whether the results remember how they were computed.
  enum class Recipes : bool { kDropped, kKept };
  CallTrace(const char* name, const FlatFunction& f, std::span<const ir::Type> types, Mask defaults,
            Recipes recipes);

  /// After the function's arguments it takes those of `widened()` again, in f64. After its results
  /// it gives the few numbers that their recipes need.
  const Traced& traced() const { return *traced_; }
  const std::vector<std::size_t>& widened() const { return widened_; }
  /// The function from its arguments to its results alone. It holds what it has captured, and
  /// converts the arguments that it needs in f64.
  ir::Program standalone_program() const;

  /// Whether it refers to a value of an enclosing transformation.
  bool captures_tracers() const;

  /// Whether the trace would be the same whichever arguments were default.
  bool suits_any_origins() const { return met_.all == 0; }
  const Mask& default_results() const { return default_results_; }
  /// The same if other arguments are default, for a trace that suits them.
  Mask default_results(const Mask& defaults, bool captures_default_floats) const;

  /// Whether `call` has nothing to do but run, as long as no argument or result is default.
  bool is_plain() const { return suits_any_origins() && !detached_; }
  /// Calls the function. `run` runs `traced()`, and is given all inputs but the captured ones.
  template <class Run>
  Arrays call(Arrays arguments, const Mask& default_results, const Run& run) const {
    const Arrays wide = wide_arguments(arguments);
    std::optional<RecipeInputs> inputs = recipe_inputs(arguments, default_results);
    Arrays outputs = run(operands_for(std::move(arguments), wide));
    return results_from(std::move(outputs), default_results, std::move(inputs));
  }

 private:
  /// Where a source of the recipes is found. Those that are no argument are further outputs.
  using SourceArgument = std::optional<std::size_t>;
  /// What is set aside before a run, so that the run can still reuse the arguments' buffers.
  struct RecipeInputs {
    Ingredients wide_arguments;
    Arrays sources;
  };

  Arrays keep_recipes(Arrays results, const DefaultArguments& arguments);
  std::optional<RecipeInputs> recipe_inputs(const Arrays& arguments,
                                            const Mask& default_results) const;
  Arrays wide_arguments(const Arrays& arguments) const;
  static Arrays operands_for(Arrays arguments, const Arrays& wide);
  Arrays results_from(Arrays outputs, const Mask& default_results,
                      std::optional<RecipeInputs> inputs) const;

  Mask default_arguments_, default_results_;
  std::vector<std::size_t> widened_;
  Meetings met_;
  std::optional<Detached> detached_;
  std::vector<SourceArgument> source_arguments_;
  std::optional<Traced> traced_;
};

}  // namespace weft::detail
