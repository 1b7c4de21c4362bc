// The record of how a default f32 array was computed, from which it can be computed again in f64.
// core/default_floats.h says what for. Internal.
//
// A recipe is a graph of steps, whose leaves are arrays that have lost nothing: numbers, integers
// and bools. It holds no f32 intermediates, and it is bounded in depth and in the memory that it
// keeps.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "weft/base/lazy.h"
#include "weft/base/lists.h"
#include "weft/core/bind.h"
#include "weft/core/trace/level.h"

namespace weft::detail {

struct Step;

/// A leaf that is large enough to count against the memory that a recipe may keep.
struct Source {
  std::shared_ptr<const Node> array;
  std::int64_t cost;
};

/// An operand of a step. One of `step`, `array` and `source` is set.
struct Term {
  std::shared_ptr<const Step> step = {};
  /// Which of the step's results.
  int result = 0;
  /// A small leaf, or a tracer.
  std::shared_ptr<const Node> array = {};
  /// It lasts while some recipe that needs it has room for it.
  std::weak_ptr<const Source> source = {};
  /// Whether it is converted to f64 before it is used.
  bool is_widened = false;

  Level level() const;
};

struct Step {
  /// Gives no results at all if it finds that it cannot run.
  FlatFunction compute;
  std::vector<Term> operands;
  int result_count;
  /// Where it must run: its operands and results may be tracers of that interpreter.
  Level level;
  /// The length of the longest chain of steps that ends here.
  int depth;
  /// Shared along that chain: whether an array in it has met f64.
  std::shared_ptr<std::atomic<bool>> has_met_f64;
};

using Sources = std::vector<std::shared_ptr<const Source>>;

struct Recipe {
  Term value;
  /// The sources that this array keeps alive.
  Sources kept;
  /// Once the f64 value has been computed, a recipe that is just that value.
  mutable Lazy<Recipe> shortcut = {};

  const Recipe& shortest() const {
    const Recipe* known = shortcut.find();
    return known ? *known : *this;
  }
};

/// Whether the array has a recipe whose interpreters are all still running on this thread.
bool has_live_recipe(const Array& array);

/// The operands of a step, as they are gathered.
class Ingredients {
 public:
  Ingredients() = default;
  explicit Ingredients(std::span<const Array> arrays);

  /// The step will get a default array in f64, and any other as it is.
  void add(const Array& array);
  /// The step will get the array in f64.
  void add_widened(const Array& array);
  void add(const Ingredients& others);
  void add(Term term) { terms_.push_back(std::move(term)); }
  void keep(const Sources& sources);

  std::size_t size() const { return terms_.size(); }

  /// Marks the results as default arrays, whose f64 values `compute` gives.
  void make(std::span<Array> results, FlatFunction compute, Level least_level = {}) &&;
  /// The same for those that are flagged.
  void make(std::span<Array> arrays, const Mask& flags, FlatFunction compute) &&;
  /// The recipe for an array of `type` whose f64 value is the only ingredient. May be null.
  std::shared_ptr<const Recipe> only(const ir::Type& type) &&;

 private:
  std::shared_ptr<const Recipe> recipe_for(const ir::Type& type, Term value) const;

  std::vector<Term> terms_;
  Sources sources_;
  bool is_complete_ = true;
};

/// The recipe of an array whose f64 value is at hand.
std::unique_ptr<Recipe> recipe_of_value(const Array& wide);

}  // namespace weft::detail
