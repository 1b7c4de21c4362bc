#include "weft/lowering/tiling/masks.h"

#include <algorithm>
#include <cmath>

#include "weft/ir/analysis/cost.h"
#include "weft/ir/analysis/links.h"
#include "weft/ir/dims.h"
#include "weft/ir/primitives/dot.h"

namespace weft::lowering {
namespace {

using enum ColumnMask::Kind;

/// The mildest number that people add to mask a score.
constexpr double kHugeNegative = -1e4;
/// The share of a block's work that a mask may take, and from which it is costly.
constexpr double kMaxMaskShare = 0.5, kCostlyMaskShare = 0.1;

class MaskFinder {
 public:
  MaskFinder(const LabelledProgram& block, std::int64_t columns)
      : block_(block),
        columns_(columns),
        producers_(ir::Links(block.program).producer),
        has_product_(block.program.var_count()),
        waits_for_fold_(block.program.var_count()) {}

  /// A choice is the surest sign. Otherwise the last one wins, since biases come before masks.
  std::optional<ColumnMask> run() && {
    std::optional<ColumnMask> found;
    for (const ir::Equation& equation : block_.program.equations()) {
      if (equation.op.is(ir::kSelect)) {
        if (const std::optional<ColumnMask> mask = as_choice(equation)) return mask;
      } else if (const std::optional<ColumnMask> mask = as_term_or_factor(equation)) {
        found = mask;
      }
      note(equation);
    }
    return found;
  }

 private:
  bool has_columns(ir::Var var) const { return block_.axis_in(var, columns_) >= 0; }

  void note(const ir::Equation& equation) {
    const ir::Var result = equation.outputs[0];
    has_product_[result] = equation.op.is(ir::kDot) && has_columns(result);
    waits_for_fold_[result] = block_.folds(equation, columns_);
    for (const ir::Var input : equation.inputs) {
      has_product_[result] = has_product_[result] || has_product_[input];
      waits_for_fold_[result] = waits_for_fold_[result] || waits_for_fold_[input];
    }
  }

  /// The instructions without vectors that these variables take, with all that they need.
  double work_for(std::span<const ir::Var> vars) const {
    const ir::Program& program = block_.program;
    detail::Mask is_needed(program.var_count());
    for (const ir::Var var : vars) is_needed[var] = true;
    double work = 0;
    for (auto i = std::ssize(program.equations()) - 1; i >= 0; --i) {
      const auto& [op, inputs, outputs, location] = program.equations()[i];
      if (!is_needed[outputs[0]]) continue;
      for (const ir::Var input : inputs) is_needed[input] = true;
      if (op.is(ir::kDot)) {
        const auto [batch, m, n, k] = ir::dot_sizes(program, program.equations()[i]);
        work += static_cast<double>(batch * m * n * k);
      } else if (op.family() == ir::Family::kReduce) {
        work += static_cast<double>(program.type(inputs[0]).size());
      } else {
        work += static_cast<double>(program.type(outputs[0]).size() *
                                    ir::elementwise_cost(op.primitive()));
      }
    }
    return work;
  }

  /// One side must be a filler, such as -inf or 0.
  std::optional<ColumnMask> as_choice(const ir::Equation& select) const {
    const bool fills_true = !has_columns(without_views(select.inputs[1]));
    if (fills_true == !has_columns(without_views(select.inputs[2]))) return std::nullopt;
    return if_cheap(select.inputs[0], fills_true ? kWhereTrue : kWhereFalse);
  }

  std::optional<ColumnMask> as_term_or_factor(const ir::Equation& equation) const {
    const ir::Op& op = equation.op;
    if (!op.is(ir::kAdd) && !op.is(ir::kMul)) return std::nullopt;
    const ir::Var a = equation.inputs[0], b = equation.inputs[1];
    if (has_product_[a] == has_product_[b]) return std::nullopt;
    // What is the same for all rows, which are the last axis, is a layer's bias or its scale.
    const ir::Var other = has_product_[a] ? b : a;
    const ir::Type& type = block_.program.type(other);
    if (!is_float(type.dtype) || type.rank() == 0 || type.shape.back() == 1) return std::nullopt;
    return if_cheap(other, op.is(ir::kMul) ? kTimesZero : kPlusHugeNegative);
  }

  ir::Var without_views(ir::Var var) const {
    while (producers_[var] &&
           (producers_[var]->op.is(ir::kReshape) || producers_[var]->op.is(ir::kBroadcast))) {
      var = producers_[var]->inputs[0];
    }
    return var;
  }

  std::optional<ColumnMask> if_cheap(ir::Var view, ColumnMask::Kind kind) const {
    const ir::Var var = without_views(view);
    if (!has_columns(var) || waits_for_fold_[var] || has_product_[var]) return std::nullopt;
    const double share = work_for({&var, 1}) / work_for(block_.program.outputs());
    return share <= kMaxMaskShare ? std::optional(ColumnMask{var, kind, share >= kCostlyMaskShare})
                                  : std::nullopt;
  }

  const LabelledProgram& block_;
  std::int64_t columns_;
  // By variable.
  std::vector<const ir::Equation*> producers_;
  detail::Mask has_product_, waits_for_fold_;
};

}  // namespace

Symbol ColumnMask::keeps_any(Symbol tile) const {
  const Symbol keeps = kind == kWhereFalse  ? tile
                       : kind == kWhereTrue ? tile.apply(ir::kNot)
                       : kind == kTimesZero
                           ? tile.apply(ir::kNotEqual, 0)
                           : tile.apply(ir::kLessEqual, kHugeNegative).apply(ir::kNot);
  return keeps.apply(ir::kReduceMax({Dims::range(0, tile.type().rank())}));
}

void ColumnMask::assume_removed(Bounds& bounds, const ir::Program& program,
                                ir::Rewriter* rewriter) const {
  if (kind == kWhereFalse || kind == kWhereTrue) return bounds.assume(var, kind == kWhereTrue);
  const Symbol zero{rewriter, rewriter->constant({program.type(var).dtype, 0})};
  bounds.assume(var, kind == kTimesZero
                         ? Interval{zero, zero}
                         : Interval{zero.constant(-INFINITY), zero.constant(kHugeNegative)});
}

std::optional<ColumnMask> find_mask(const LabelledProgram& block, std::int64_t columns) {
  return MaskFinder(block, columns).run();
}

}  // namespace weft::lowering
