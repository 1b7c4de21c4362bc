#include "weft/ir/analysis/independent_trips.h"

#include <algorithm>
#include <vector>

#include "weft/ir/analysis/motion.h"
#include "weft/ir/dims.h"
#include "weft/ir/primitives.h"

namespace weft::ir {
namespace {

std::optional<std::int64_t> stride_of_counter(const Program& body) {
  const auto producer_of = [&](Var var) -> const Equation* {
    const auto found = std::ranges::find(body.equations(), std::vector{var}, &Equation::outputs);
    return found == body.equations().end() ? nullptr : &*found;
  };
  const Var counter = body.inputs().back();
  if (body.type(counter) != Type{i64, {}}) return std::nullopt;
  const Equation* next = producer_of(body.outputs().back());
  if (!next || !next->op.is(kAdd) || next->inputs[0] != counter) return std::nullopt;
  const Equation* stride = producer_of(next->inputs[1]);
  if (!stride || !stride->op.is(kConstant)) return std::nullopt;
  return stride->op.as<Constant>().value.as<std::int64_t>();
}

std::int64_t position_of(const std::vector<Var>& vars, Var var) {
  return std::ranges::find(vars, var) - vars.begin();
}

using Rows = std::optional<std::int64_t>;

/// Checks how a body treats the carries of its loop, given which input is the outermost counter.
class BlockWrites {
 public:
  BlockWrites(const Program& body, std::int64_t constants, Var row, std::int64_t stride)
      : body_(body),
        constants_(constants),
        row_(row),
        stride_(stride),
        uses_(body.var_count()),
        user_(body.var_count()) {
    for (const Var output : body.outputs()) ++uses_[output];
    for (const Equation& equation : body.equations()) {
      for (const Var input : equation.inputs) {
        ++uses_[input];
        user_[input] = &equation;
      }
    }
  }

  /// The rows of the carry, if all that happens to it is a write to the trip's own block of them.
  Rows rows_written(std::int64_t carry) const {
    const Var before = body_.inputs()[constants_ + carry], after = body_.outputs()[carry];
    const Equation* update = user_[before];
    if (!update || uses_[before] != 1 || uses_[after] != 1) return std::nullopt;
    if (update->op.is(kScan)) return rows_of_scan(*update, before, after);
    const bool is_set =
        update->op.is(kScatterSet) && update->inputs[0] == before && update->outputs[0] == after;
    return is_set ? rows_of_scatter(*update) : std::nullopt;
  }

 private:
  Rows rows_of_scatter(const Equation& scatter) const {
    const auto& windows = scatter.op.as<Windows>();
    const Shape& shape = body_.type(scatter.inputs[0]).shape;
    if (!windows.clamp || body_.type(scatter.inputs[1]).shape != windows.window)
      return std::nullopt;
    for (int i = 0; i < windows.axes.size(); ++i) {
      const std::int64_t axis = windows.axes[i];
      if (scatter.inputs[2 + i] == row_ && windows.window[axis] == stride_) return shape[axis];
    }
    return std::nullopt;
  }

  Rows rows_of_scan(const Equation& loop, Var before, Var after) const {
    const Scan& scan = loop.op.as<Scan>();
    const std::int64_t carry = position_of(loop.inputs, before) - scan.constants;
    const std::int64_t row = position_of(loop.inputs, row_);
    if (carry < 0 || carry >= scan.carries || loop.outputs[carry] != after ||
        row >= scan.constants) {
      return std::nullopt;
    }
    const Program& body = loop.op.programs()[0];
    return BlockWrites(body, scan.constants, body.inputs()[row], stride_).rows_written(carry);
  }

  const Program& body_;
  std::int64_t constants_;
  Var row_;
  std::int64_t stride_;
  // By variable.
  std::vector<int> uses_;
  std::vector<const Equation*> user_;
};

}  // namespace

std::optional<IndependentTrips> find_independent_trips(const Op& op) {
  if (!op.is(kScan) || any_op(op, is_visible_effect)) return std::nullopt;
  const Scan& scan = op.as<Scan>();
  const Program& body = op.programs()[0];
  if (scan.carries < 2 || std::ssize(body.outputs()) != scan.carries ||
      std::ssize(body.inputs()) != scan.constants + scan.carries) {
    return std::nullopt;
  }
  const std::optional<std::int64_t> stride = stride_of_counter(body);
  if (!stride || *stride < 1) return std::nullopt;
  const BlockWrites writes(body, scan.constants, body.inputs().back(), *stride);
  IndependentTrips trips{*stride, false};
  for (std::int64_t carry = 0; carry + 1 < scan.carries; ++carry) {
    const Rows rows = writes.rows_written(carry);
    if (!rows || ceil_div(*rows, *stride) != scan.length) return std::nullopt;
    trips.last_overlaps |= *rows % *stride != 0;
  }
  return trips;
}

}  // namespace weft::ir
