#include "weft/lowering/passes/select_used_ranks.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "weft/ir/analysis/kinds.h"
#include "weft/ir/analysis/links.h"
#include "weft/ir/analysis/motion.h"
#include "weft/ir/dims.h"
#include "weft/ir/passes/passes.h"
#include "weft/ir/passes/rewriter.h"
#include "weft/ir/selection.h"

namespace weft::lowering {
namespace {

/// How many equations the searches below go through.
constexpr int kMaxDepth = 10;

/// Positions along an axis, from the first to the last.
struct Span {
  std::int64_t first, last;

  std::int64_t size() const { return last - first + 1; }
  Span joined_with(Span other) const {
    return {std::min(first, other.first), std::max(last, other.last)};
  }
};

/// Where an axis of `from` is in `to`, if a reshape leaves it as it is.
std::optional<int> same_axis(const Shape& from, int axis, const Shape& to) {
  const std::int64_t outer = ir::product(ir::subrange(from, 0, axis));
  for (int other = 0; other < to.size(); ++other) {
    if (to[other] == from[axis] && ir::product(ir::subrange(to, 0, other)) == outer) return other;
  }
  return std::nullopt;
}

/// Finds the part of an array that the program's results depend on.
class UsedSpans {
 public:
  explicit UsedSpans(const ir::Program& program)
      : program_(program), users_(program.var_count()), producers_(ir::Links(program).producer) {
    for (const ir::Equation& equation : program.equations()) {
      for (const ir::Var input : equation.inputs) users_[input].push_back(&equation);
    }
  }

  Span of(ir::Var var, int axis, int depth = kMaxDepth) const {
    const Span all = whole(var, axis);
    if (depth == 0 || users_[var].empty() || std::ranges::count(program_.outputs(), var) > 0)
      return all;
    Span hull{all.last, all.first};
    for (const ir::Equation* user : users_[var]) {
      hull = hull.joined_with(used_by(*user, var, axis, depth - 1).value_or(all));
      if (hull.size() == all.size()) break;
    }
    return hull;
  }

  /// For a scatter that adds to zeros, as the gradient of a sort does: outside this span along an
  /// axis of its updates, they are zeros too.
  std::optional<Span> of_updates(const ir::Equation& scatter, int axis) const {
    if (!scatter.op.is(ir::kScatterAdd) || !is_zero(scatter.inputs[0])) return std::nullopt;
    return inside_padding(scatter.inputs[1], axis, kMaxDepth);
  }

  /// How many axes the indices of a gather or a scatter have together.
  int grid_rank(const ir::Equation& equation) const {
    const ir::Var windows = equation.op.is(ir::kGather) ? equation.outputs[0] : equation.inputs[1];
    return program_.type(windows).rank() - program_.type(equation.inputs[0]).rank();
  }

 private:
  const Shape& shape(ir::Var var) const { return program_.type(var).shape; }
  Span whole(ir::Var var, int axis) const { return {0, shape(var)[axis] - 1}; }

  std::optional<Span> used_by(const ir::Equation& user, ir::Var var, int axis, int depth) const {
    const ir::Op& op = user.op;
    if (user.outputs.size() != 1 || program_.type(user.outputs[0]).size() == 0) return std::nullopt;
    const ir::Var result = user.outputs[0];
    const int from_end = shape(var).size() - axis;
    if (op.is(ir::kSlice)) {
      const auto& slice = op.as<ir::Slice>();
      const Span inner = of(result, axis, depth);
      const std::int64_t a = slice.start[axis] + slice.step[axis] * inner.first,
                         b = slice.start[axis] + slice.step[axis] * inner.last;
      return Span{std::min(a, b), std::max(a, b)};
    }
    if (shape(var)[axis] == 1) return std::nullopt;
    if (op.is(ir::kTranspose)) {
      return of(result, ir::position(op.as<ir::Transpose>().permutation, axis), depth);
    }
    if (op.is(ir::kReshape)) {
      const std::optional<int> kept = same_axis(shape(var), axis, shape(result));
      return kept ? std::optional(of(result, *kept, depth)) : std::nullopt;
    }
    if (op.family() == ir::Family::kElementwise) {
      return of(result, shape(result).size() - from_end, depth);
    }
    if (op.family() != ir::Family::kIndex || user.inputs[0] == var) return std::nullopt;
    if (op.is(ir::kGather)) return of(result, grid_rank(user) - from_end, depth);
    return user.inputs[1] == var ? std::nullopt : of_updates(user, grid_rank(user) - from_end);
  }

  bool is_zero(ir::Var var) const {
    const ir::Equation* producer = producers_[var];
    if (producer && (producer->op.is(ir::kBroadcast) || producer->op.is(ir::kReshape))) {
      return is_zero(producer->inputs[0]);
    }
    return ir::is_zero_constant(producer);
  }

  std::optional<Span> inside_padding(ir::Var var, int axis, int depth) const {
    const ir::Equation* producer = producers_[var];
    if (!producer || producer->inputs.empty() || depth == 0) return std::nullopt;
    const ir::Op& op = producer->op;
    const ir::Var operand = producer->inputs[0];
    if (op.is(ir::kPad) && is_zero(producer->inputs[1]) && program_.type(operand).size() > 0) {
      const auto& pad = op.as<ir::Pad>();
      return Span{pad.low[axis], whole(var, axis).last - pad.high[axis]};
    }
    const auto of_broadcast = [&](ir::Var input) -> std::optional<Span> {
      const int own = axis + shape(input).size() - shape(var).size();
      if (own < 0 || shape(input)[own] != shape(var)[axis]) return std::nullopt;
      return inside_padding(input, own, depth - 1);
    };
    if (op.is(ir::kBroadcast)) return of_broadcast(operand);
    if (op.is(ir::kAdd)) {
      const std::optional<Span> a = of_broadcast(operand), b = of_broadcast(producer->inputs[1]);
      return a && b ? std::optional(a->joined_with(*b)) : std::nullopt;
    }
    std::optional<int> before;
    if (op.is(ir::kTranspose)) before = op.as<ir::Transpose>().permutation[axis];
    if (op.is(ir::kReshape)) before = same_axis(shape(var), axis, shape(operand));
    return before ? inside_padding(operand, *before, depth - 1) : std::nullopt;
  }

  const ir::Program& program_;
  std::vector<std::vector<const ir::Equation*>> users_;
  std::vector<const ir::Equation*> producers_;
};

std::optional<ir::Vars> select_in_place_of_sort(ir::Rewriter& rewriter, const UsedSpans& used,
                                                ir::Var elements) {
  const ir::Equation& sort = rewriter.old_equation();
  const ir::Type type = rewriter.type(elements);
  const int last = type.rank() - 1;
  if (type.size() == 0) return std::nullopt;
  const Span span = used.of(sort.outputs[0], last);
  if (span.size() == type.shape[last]) return std::nullopt;
  const ir::Selection selection{sort.op.as<ir::Sort>().descending, span.first, span.size()};
  const Dims none = Dims::filled(type.rank(), 0);
  ir::Pad pad{none, none, none};
  pad.low[last] = span.first;
  pad.high[last] = type.shape[last] - 1 - span.last;
  const ir::Var part = rewriter.add(ir::kArgselect(selection), {elements});
  return ir::Vars{rewriter.add(ir::kPad(pad), {part, rewriter.constant({i32, 0})})};
}

std::optional<ir::Vars> leave_out_zero_updates(ir::Rewriter& rewriter, const UsedSpans& used,
                                               ir::Vars inputs) {
  const ir::Equation& scatter = rewriter.old_equation();
  const Shape grid = ir::subrange(rewriter.type(inputs[1]).shape, 0, used.grid_rank(scatter));
  for (int axis = 0; axis < grid.size(); ++axis) {
    const std::optional<Span> span = grid[axis] > 1 ? used.of_updates(scatter, axis) : std::nullopt;
    if (!span) continue;
    inputs[1] = rewriter.slice_axis(inputs[1], axis, span->first, span->size());
    for (ir::Var& index : std::span(inputs).subspan(2)) {
      const Shape shape = rewriter.type(index).shape;
      const int own = axis + shape.size() - grid.size();
      if (own >= 0 && shape[own] > 1)
        index = rewriter.slice_axis(index, own, span->first, span->size());
    }
  }
  return ir::Vars{rewriter.add(scatter.op, inputs)};
}

bool sorts(const ir::Op& op) { return op.is(ir::kArgsort); }

}  // namespace

ir::Program select_used_ranks(const ir::Program& given) {
  if (!ir::any_op(given, sorts)) return given;
  const ir::Program program = ir::eliminate_dead_code(given);
  const UsedSpans used(program);
  return ir::replace_own_equations(program,
                                   [&](ir::Rewriter& rewriter, const ir::Op& op,
                                       const ir::Vars& inputs) -> std::optional<ir::Vars> {
                                     if (op.is(ir::kArgsort))
                                       return select_in_place_of_sort(rewriter, used, inputs[0]);
                                     if (op.is(ir::kScatterAdd))
                                       return leave_out_zero_updates(rewriter, used, inputs);
                                     if (op.programs().empty()) return std::nullopt;
                                     return rewriter.add_all(
                                         ir::map_programs(op, select_used_ranks), inputs);
                                   });
}

}  // namespace weft::lowering
