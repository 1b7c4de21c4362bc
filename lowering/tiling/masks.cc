#include "weft/lowering/tiling/masks.h"

#include <algorithm>
#include <cmath>

#include "weft/ir/analysis/cost.h"
#include "weft/ir/dims.h"
#include "weft/lowering/tiling/chains.h"

namespace weft::lowering {
namespace {

using enum ColumnMask::Kind;

/// The mildest number that people add to mask a score.
constexpr double kHugeNegative = -1e4;
/// A costlier mask, such as dropout's, is not worth a pass of its own.
constexpr int kMaxMaskCost = 16;

class MaskFinder {
 public:
  MaskFinder(const LabelledProgram& block, std::int64_t columns)
      : block_(block),
        columns_(columns),
        producers_(producers_of(block.program)),
        has_product_(block.program.var_count()),
        cost_(block.program.var_count()) {}

  /// A choice is the surest sign. Otherwise the last one wins, since biases come before masks.
  std::optional<ColumnMask> run() && {
    std::optional<ColumnMask> found;
    for (const ir::Equation& equation : block_.program.equations()) {
      if (const std::optional<ColumnMask> mask = mask_in(equation)) {
        if (equation.op.is(ir::kSelect)) return mask;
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
    const bool folds = equation.op.is(ir::kDot) || equation.op.family() == ir::Family::kReduce;
    int cost = folds                 ? kMaxMaskCost + 1
               : has_columns(result) ? ir::elementwise_cost(equation.op.primitive())
                                     : 0;
    has_product_[result] = equation.op.is(ir::kDot) && has_columns(result);
    for (const ir::Var input : equation.inputs) {
      has_product_[result] = has_product_[result] || has_product_[input];
      cost += cost_[input];
    }
    cost_[result] = std::min(cost, kMaxMaskCost + 1);
  }

  std::optional<ColumnMask> mask_in(const ir::Equation& equation) const {
    const ir::Op& op = equation.op;
    if (!op.is(ir::kSelect) && !op.is(ir::kAdd) && !op.is(ir::kMul)) return std::nullopt;
    const ir::Var a = equation.inputs.rbegin()[1], b = equation.inputs.back();
    if (has_product_[a] == has_product_[b]) return std::nullopt;
    if (op.is(ir::kSelect))
      return if_cheap(equation.inputs[0], has_product_[a] ? kWhereFalse : kWhereTrue);
    // What is the same for all rows, which are the last axis, is a layer's bias or its scale.
    const ir::Var other = has_product_[a] ? b : a;
    const ir::Type& type = block_.program.type(other);
    if (!is_float(type.dtype) || type.rank() == 0 || type.shape.back() == 1) return std::nullopt;
    return if_cheap(other, op.is(ir::kMul) ? kTimesZero : kPlusHugeNegative);
  }

  std::optional<ColumnMask> if_cheap(ir::Var var, ColumnMask::Kind kind) const {
    while (producers_[var] &&
           (producers_[var]->op.is(ir::kReshape) || producers_[var]->op.is(ir::kBroadcast))) {
      var = producers_[var]->inputs[0];
    }
    if (!has_columns(var) || cost_[var] > kMaxMaskCost) return std::nullopt;
    return ColumnMask{var, kind};
  }

  const LabelledProgram& block_;
  std::int64_t columns_;
  // By variable.
  std::vector<const ir::Equation*> producers_;
  detail::Mask has_product_;
  std::vector<int> cost_;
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
