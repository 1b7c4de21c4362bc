// Running recipes. Internal.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "weft/base/lists.h"
#include "weft/core/trace/recipe.h"

namespace weft::detail {

/// Some steps of a recipe, in an order in which they can run. It refers to none of the others.
class Replay {
 public:
  /// Lists the steps behind `results`, up to the terms that `is_input` picks, which go to `inputs`.
  /// A source or a tracer is always an input.
  Replay(std::span<const Term> results, const std::function<bool(const Step&)>& is_input,
         std::vector<Term>& inputs);

  /// Whether each step goes to the interpreter that it was recorded under, or to the current one.
  enum class Where : bool { kOwnLevels, kHere };
  /// The results from the values of the inputs, or none at all if a step cannot run.
  Arrays run(Arrays inputs, Where where) const;

 private:
  class Lister;
  struct Use {
    ir::Var var;
    bool is_widened;
  };
  struct Instruction {
    FlatFunction compute;
    Level level;
    std::vector<Use> operands;
    std::vector<ir::Var> results;
  };

  /// For each variable, how often it is used.
  std::vector<int> uses_;
  std::vector<ir::Var> inputs_;
  std::vector<std::pair<ir::Var, std::shared_ptr<const Node>>> constants_;
  std::vector<Instruction> instructions_;
  std::vector<Use> results_;
};

/// The f64 value that a recipe gives, or nothing if a part of it is gone.
std::optional<Array> follow_recipe(const Recipe& recipe);

/// The recipes of a function's results, cut loose from the interpreter that is running the
/// function, so that they can be followed after it has ended. They make a function in f64, whose
/// inputs are the f64 values of the arguments that it uses and then the values of its sources.
class Detached {
 public:
  /// Call it at the end of the function. `arguments` are those whose recipes the interpreter made.
  Detached(std::span<const Array> results, std::span<const Array> arguments);

  /// Which results the function gives.
  const Mask& has_recipe() const { return has_recipe_; }
  const Mask& uses_argument() const { return uses_argument_; }
  /// The interpreter's own tracers that are leaves of the recipes, such as indices and masks.
  const Arrays& sources() const { return sources_; }
  /// What the function needs from outside the interpreter.
  const Ingredients& constants() const { return constants_; }

  bool needs_outer_interpreter() const { return needs_outer_interpreter_; }

  using Function =
      std::function<Arrays(std::span<const Array> constants, std::span<const Array> inputs)>;
  const Function& function() const { return function_; }

  /// Applies to the function in f64 what the interpreter did to the original.
  using Transformation = std::function<Arrays(const FlatFunction&, std::span<const Array> inputs)>;
  /// Makes the flagged arrays default. Their f64 values are what `transformation` gives, in order.
  /// With none, that is the function itself.
  void attach(std::span<Array> arrays, const Mask& flags, const Ingredients& inputs,
              Transformation transformation = {}) const;

 private:
  Mask has_recipe_, uses_argument_;
  Arrays sources_;
  Ingredients constants_;
  bool needs_outer_interpreter_ = false;
  Function function_;
};

}  // namespace weft::detail
