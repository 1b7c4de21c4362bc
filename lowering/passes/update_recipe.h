// How to compute a scatter's updates in another order than they were written in. For the updates
// `values * x[columns]` of a sparse product, gathering the results would take a pass of its own,
// and gathering `values` and `columns` would triple the gathers. But where those are constants of a
// loop, they can be put in the new order once, and the same formula then gives the updates.
#pragma once

#include <cstdint>
#include <vector>

#include "weft/ir/analysis/labels.h"
#include "weft/ir/analysis/links.h"
#include "weft/ir/analysis/motion.h"
#include "weft/ir/passes/rewriter.h"

namespace weft::lowering {

class UpdateRecipe {
 public:
  struct Ingredient {
    ir::Var var;
    /// Whether its first axis has an entry for each update. If not, all updates read all of it.
    bool is_by_update;
    /// Whether it is the index of a gather, which clamps it.
    bool is_clamped = false;
  };

  /// Unless the first axis of `updates` has all `count` of them, they are their only ingredient.
  UpdateRecipe(const ir::Program& program, const ir::Links& links, const ir::Invariants& invariants,
               ir::Var updates, std::int64_t count);

  const std::vector<Ingredient>& ingredients() const { return ingredients_; }
  /// Adds the formula for `count` updates. It takes the ingredients, with only the entries of those
  /// updates.
  ir::Var add(ir::Rewriter& rewriter, const ir::Vars& ingredients, std::int64_t count) const;

 private:
  /// An ingredient or an earlier step, by its number.
  struct Operand {
    bool is_step;
    std::size_t number;
  };
  struct Step {
    const ir::Equation* equation;
    ir::OpLabels labels;
    std::vector<Operand> operands;
  };

  Operand follow(const Ingredient& value, int depth);
  bool works_update_by_update(const ir::Equation& equation, const ir::OpLabels& labels) const;

  const ir::Program& program_;
  const ir::Links& links_;
  const ir::Invariants& invariants_;
  std::int64_t count_;
  std::vector<Ingredient> ingredients_;
  std::vector<Step> steps_;
};

}  // namespace weft::lowering
