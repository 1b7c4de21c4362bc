#include "weft/lowering/tiling/extremes.h"

#include <algorithm>
#include <limits>
#include <map>
#include <optional>
#include <utility>

#include "weft/ir/analysis/links.h"
#include "weft/ir/dims.h"
#include "weft/ir/passes/passes.h"
#include "weft/lowering/thresholds.h"
#include "weft/lowering/tiling/bounds.h"
#include "weft/lowering/tiling/chains.h"
#include "weft/lowering/tiling/limits.h"
#include "weft/lowering/tiling/points.h"

namespace weft::lowering {
namespace {

using detail::Mask;
using ir::Equation, ir::Var, ir::Vars;

/// `mask` is `values == min(values, axis)`, or the same with `max`.
struct Extreme {
  Var mask, values, extreme;
  int axis;
};

/// The masks of extremes, and what comes of them.
struct Masked {
  explicit Masked(const ir::Program& program)
      : producers(ir::Links(program).producer),
        is_masked(program.var_count()),
        is_tie_count(program.var_count()) {
    for (const Equation& equation : program.equations()) {
      if (equation.outputs.size() != 1) continue;
      const Var result = equation.outputs[0];
      if (const std::optional<Extreme> extreme = as_extreme(equation)) {
        extremes.push_back(*extreme);
        is_masked[result] = true;
      } else if (counts_ties(equation)) {
        is_tie_count[result] = true;
      } else {
        is_masked[result] = std::ranges::any_of(
            equation.inputs, [&](Var input) -> bool { return is_masked[input]; });
      }
    }
  }

  std::optional<Extreme> as_extreme(const Equation& equation) const {
    if (!equation.op.is(ir::kEqual)) return std::nullopt;
    const Equation* source = producers[equation.inputs[1]];
    while (source && (source->op.is(ir::kReshape) || source->op.is(ir::kBroadcast)))
      source = producers[source->inputs[0]];
    if (!source || !(source->op.is(ir::kReduceMin) || source->op.is(ir::kReduceMax)) ||
        source->inputs[0] != equation.inputs[0] || source->op.as<ir::Reduce>().axes.size() != 1) {
      return std::nullopt;
    }
    return Extreme{equation.outputs[0], equation.inputs[0], source->outputs[0],
                   static_cast<int>(source->op.as<ir::Reduce>().axes[0])};
  }

  bool counts_ties(const Equation& equation) const {
    if (!equation.op.is(ir::kReduceSum)) return false;
    const Equation* ones = producers[equation.inputs[0]];
    return ones && ones->op.is(ir::kConvert) &&
           std::ranges::any_of(extremes, [&](const Extreme& extreme) {
             return extreme.mask == ones->inputs[0] &&
                    equation.op.as<ir::Reduce>().axes == Dims{extreme.axis};
           });
  }

  std::vector<const Equation*> producers;
  std::vector<Extreme> extremes;
  // By variable.
  Mask is_masked, is_tie_count;
};

bool is_sum(const ir::Op& op) { return op.is(ir::kReduceSum) || op.is(ir::kDot); }

/// Writes a chain whose results are sums of masked terms.
class SparseWriter {
 public:
  explicit SparseWriter(const ir::Program& chain)
      : chain_(chain), masked_(chain), whole_(chain.var_count()) {}

  bool applies() const {
    const std::vector<Extreme>& extremes = masked_.extremes;
    if (extremes.empty() || std::ssize(extremes) > kMaxFusedConcatenation) return false;
    const auto can_be_fixed = [&](std::int64_t label) {
      const std::optional<InputAxis> axis = chain_.input_axis_of(label);
      return label == ir::kNoLabel || (axis && chain_.can_cut(*axis));
    };
    return std::ranges::all_of(pair_labels(), can_be_fixed) &&
           std::ranges::all_of(extremes,
                               [&](const Extreme& extreme) { return is_plain(extreme); }) &&
           std::ranges::all_of(chain_.program.equations(), [&](const Equation& equation) {
             return keeps_pairs_apart(equation);
           });
  }

  /// Gives nothing if some op has no rule.
  Symbols write(const Symbols& leaves) {
    add_unmasked(leaves);
    const auto at_hand = [&](Var var) { return is_at_hand(var) ? whole_[var] : std::nullopt; };
    Bounds bounds(chain_.program, at_hand, {rewriter_, rewriter_->constant(ir::Scalar::of(true))});
    Symbols positions;
    for (const Extreme& extreme : masked_.extremes) {
      positions.push_back(find_positions(extreme, bounds));
      bounds.assume(extreme.mask, false);
      bounds.assume(extreme.values, Bounds::measure(whole_[extreme.values].value()));
    }
    Points points(chain_, coordinates_of(positions), at_hand);
    const Symbol is_first = assume_masks(points, positions);
    Symbols results;
    for (const Var sum : chain_.program.outputs()) {
      const std::optional<Symbol> terms = points.value(sum);
      if (!terms || !masked_.is_masked[sum] || !is_sum(masked_.producers[sum]->op) ||
          !bounds.claim_neutral(*masked_.producers[sum], std::nullopt))
        return {};
      results.push_back(points.add_up(sum, *terms, is_first));
    }
    return unless_disproved(bounds.proof(), leaves, results);
  }

 private:
  /// The labels of the axes that the masks have.
  const Dims& pair_labels() const { return chain_.labels.vars[masked_.extremes[0].mask]; }

  bool is_plain(const Extreme& extreme) const {
    return chain_.labels.vars[extreme.mask] == pair_labels() &&
           chain_.labels.vars[extreme.values] == pair_labels() &&
           chain_.program.type(extreme.mask).shape[extreme.axis] >= kMinExtremeOf &&
           !masked_.is_masked[extreme.values] &&
           ir::product(chain_.program.type(extreme.mask).shape) <=
               std::numeric_limits<std::int32_t>::max();
  }

  bool has_pairs(Var var) const {
    return std::ranges::all_of(pair_labels(), [&](std::int64_t label) {
      return label == ir::kNoLabel || chain_.axis_in(var, label) >= 0;
    });
  }

  /// Only the results may add up masked terms, and nothing may read those.
  bool keeps_pairs_apart(const Equation& equation) const {
    return std::ranges::all_of(
        equation.inputs, [&](Var input) { return !masked_.is_masked[input] || has_pairs(input); });
  }

  bool is_at_hand(Var var) const {
    return !masked_.producers[var] || (!has_pairs(var) && !masked_.is_masked[var]);
  }

  /// With no ties, each count of them is 1. Most of the rest is dead code.
  void add_unmasked(const Symbols& leaves) {
    rewriter_ = leaves[0].rewriter;
    for (std::size_t i = 0; i < leaves.size(); ++i) whole_[chain_.program.inputs()[i]] = leaves[i];
    for (const auto& [op, inputs, outputs, location] : chain_.program.equations()) {
      const Var result = outputs[0];
      if (masked_.is_masked[result] &&
          std::ranges::count(masked_.extremes, result, &Extreme::mask) == 0)
        continue;
      rewriter_->set_location(location);
      const auto operand = [&](Var input) { return whole_[input].value().var; };
      whole_[result] =
          Symbol{rewriter_, masked_.is_tie_count[result]
                                ? rewriter_->filled(chain_.program.type(result), ir::Scalar::of(1))
                                : rewriter_->add(op, detail::each(inputs, operand))};
    }
  }

  /// One sum finds each row's extreme and counts its ties: among n elements, number i adds n + i.
  Symbol find_positions(const Extreme& extreme, Bounds& bounds) const {
    const auto& [dtype, shape] = chain_.program.type(extreme.values);
    const std::int64_t length = shape[extreme.axis];
    const DType index =
        dtype == f64 || !std::in_range<std::int32_t>(2 * length * length) ? i64 : i32;
    Shape line = Dims::filled(shape.size(), 1);
    line[extreme.axis] = length;
    const auto n = static_cast<double>(length);
    const Symbol marks =
        Symbol{rewriter_, rewriter_->add(ir::kIota({index, line, extreme.axis}), {})} + n;
    const Symbol sums = choice(whole_[extreme.mask].value(), marks, marks.constant(0))
                            .apply(ir::kReduceSum({{extreme.axis}}));
    const Interval range = Bounds::measure(sums);
    bounds.require(sums.constant(n).apply(ir::kLessEqual, range.low));
    bounds.require(range.high.apply(ir::kLess, 2 * n));
    return {rewriter_, rewriter_->convert((sums - n).var, i32)};
  }

  /// The points are those of each extreme in turn.
  std::map<std::int64_t, Symbol> coordinates_of(const Symbols& positions) const {
    std::map<std::int64_t, Symbol> coordinates;
    for (int axis = 0; axis < pair_labels().size(); ++axis) {
      if (pair_labels()[axis] == ir::kNoLabel) continue;
      Vars lists;
      for (std::size_t i = 0; i < positions.size(); ++i) {
        const int folded = masked_.extremes[i].axis;
        const ir::Type rows = positions[i].type();
        const Var list =
            axis == folded
                ? positions[i].var
                : rewriter_->add(ir::kIota({i32, rows.shape, axis - (axis > folded ? 1 : 0)}), {});
        lists.push_back(rewriter_->reshape(list, {rows.size()}));
      }
      coordinates.emplace(
          pair_labels()[axis],
          Symbol{rewriter_,
                 lists.size() == 1 ? lists[0] : rewriter_->add(ir::kConcatenate({0}), lists)});
    }
    return coordinates;
  }

  /// Flags the points that no earlier extreme has too, as two mutually nearest points do.
  Symbol assume_masks(Points& points, const Symbols& positions) const {
    const Symbol number{rewriter_, rewriter_->add(ir::kIota({i64, {points.count()}, 0}), {})};
    Symbol is_first{rewriter_, rewriter_->filled({bool_, {points.count()}}, ir::Scalar::of(true))};
    double end = 0;
    for (std::size_t i = 0; i < positions.size(); ++i) {
      const Extreme& extreme = masked_.extremes[i];
      const Symbol wanted =
          points.read(positions[i], chain_.labels.vars[extreme.extreme]).reshape({points.count()});
      const Symbol mask = wanted.apply(ir::kEqual, points.along(pair_labels()[extreme.axis]));
      points.assume(extreme.mask, mask);
      end += static_cast<double>(positions[i].type().size());
      is_first = is_first.apply(ir::kAnd,
                                mask.apply(ir::kNot).apply(ir::kOr, number.apply(ir::kLess, end)));
    }
    return is_first;
  }

  Symbols unless_disproved(Symbol proof, const Symbols& leaves, const Symbols& results) const {
    const Symbols operands = detail::joined(leaves, results);
    const auto types = detail::each(operands, [](Symbol operand) { return operand.type(); });
    const auto dense = [&](const Symbols& given) {
      return call(chain_.program, detail::before(given, std::ssize(leaves)));
    };
    const auto sparse = [&](const Symbols& given) {
      return detail::from(given, std::ssize(leaves));
    };
    const ir::Op branch =
        ir::Op(ir::kCond).with_programs({program_of(types, dense), program_of(types, sparse)});
    const Vars index{rewriter_->convert(proof.var, i32)};
    return symbols_of(rewriter_,
                      rewriter_->add_all(branch, detail::joined(index, vars_of(operands))));
  }

  LabelledProgram chain_;
  Masked masked_;
  ir::Rewriter* rewriter_ = nullptr;
  std::vector<std::optional<Symbol>> whole_;
};

std::optional<ir::Program> follow(const WideValues& wide, const WideValues::Family& family) {
  const ir::Program& program = wide.program();
  const Masked masked(program);
  Sinks sinks = family.sinks;
  std::erase_if(sinks, [&](int sink) {
    const Equation& equation = program.equations()[sink];
    const auto is_masked_pairs = [&](Var input) {
      return wide.is_wide(input) && masked.is_masked[input];
    };
    return !is_sum(equation.op) || !masked.is_masked[equation.outputs[0]] ||
           !is_float(program.type(equation.outputs[0]).dtype) ||
           std::ranges::none_of(equation.inputs, is_masked_pairs);
  });
  const std::optional<Chain> chain = sinks.empty() ? std::nullopt : wide.chain_of(sinks);
  if (!chain) return std::nullopt;
  SparseWriter writer(chain->program);
  if (!writer.applies()) return std::nullopt;
  const ir::Program sparse = program_of(
      chain->program.input_types(), [&](const Symbols& leaves) { return writer.write(leaves); });
  if (sparse.outputs().empty()) return std::nullopt;
  // This merges the chain's own extremes with those of the forward pass.
  return ir::eliminate_dead_code(ir::simplify(wide.replace(*chain, sparse)));
}

}  // namespace

ir::Program follow_extremes(const ir::Program& program) {
  return rewrite_families(program, TileRunner::kThread, follow);
}

}  // namespace weft::lowering
