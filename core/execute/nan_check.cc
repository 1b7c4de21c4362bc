#include "weft/core/execute/nan_check.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "weft/base/fail.h"
#include "weft/base/lists.h"
#include "weft/core/switches.h"
#include "weft/ir/dims.h"
#include "weft/ir/eval/elements.h"
#include "weft/ir/passes/rewriter.h"
#include "weft/ir/primitives.h"
#include "weft/ir/unwritten.h"
#include "weft/ir/wrappers.h"

namespace weft::detail {
namespace {

using Views = std::span<const ir::View>;

/// `abs` and `convert` count as moving, since `isfinite` and its like are made with them. The
/// equations of a nested program are checked one by one, so the op around them is not.
bool computes(const ir::Op& op) {
  const bool moves = op.family() == ir::Family::kShape || op.is(ir::kArray) || op.is(ir::kAbs) ||
                     op.is(ir::kConvert) || op.is(ir::kReal) || op.is(ir::kImag) ||
                     op.is(ir::kToComplex) || op.is(ir::kStopGradient) || op.is(ir::kBarrier) ||
                     op.is(ir::kReshard) || op.is(ir::kGather) || op.is(ir::kScatterSet) ||
                     (op.family() == ir::Family::kCollective && !op.primitive()->combiner);
  return !moves && op.programs().empty();
}

std::optional<std::int64_t> offset_of_nan(const ir::View& view) {
  if (is_complex(view.type.dtype)) {
    const ir::Type parts{real_dtype(view.type.dtype), {2 * view.type.size()}};
    const std::optional<std::int64_t> offset = offset_of_nan({parts, view.data});
    return offset ? std::optional(*offset / 2) : std::nullopt;
  }
  if (!is_float(view.type.dtype)) return std::nullopt;
  double block[ir::kBlock];
  for (std::int64_t done = 0, size = view.type.size(); done < size; done += ir::kBlock) {
    const std::int64_t count = std::min(ir::kBlock, size - done);
    ir::widen(view.type.dtype, ir::element_at(view, done), 1, count, block);
    const double* nan = std::find_if(block, block + count, [](double x) { return std::isnan(x); });
    if (nan != block + count) return done + (nan - block);
  }
  return std::nullopt;
}

Dims index_at(std::int64_t offset, const Shape& shape) {
  Dims index = ir::strides_of(shape);
  for (int axis = 0; axis < shape.size(); ++axis) index[axis] = offset / index[axis] % shape[axis];
  return index;
}

/// The element that broadcasting puts at this index of a result.
ir::Scalar element_for(const Dims& index, const ir::View& operand) {
  const Shape& shape = operand.type.shape;
  const int skipped = index.size() - shape.size();
  std::int64_t offset = 0;
  for (int axis = 0; axis < shape.size(); ++axis) {
    offset = offset * shape[axis] + index[skipped + axis] % shape[axis];
  }
  return ir::Scalar::at(operand.type.dtype, ir::element_at(operand, offset));
}

/// What the operands have to do with the NaN at this index.
std::string cause_of(const ir::Op& op, Views operands, const Dims& index) {
  std::string cause;
  if (op.family() == ir::Family::kElementwise) {
    for (const ir::View& operand : operands) {
      cause += (cause.empty() ? ", from " : " and ") + format_as(element_for(index, operand));
    }
    return cause;
  }
  const auto has_nan = [](const ir::View& view) { return offset_of_nan(view).has_value(); };
  return std::ranges::any_of(operands, has_nan) ? ", and an operand had one already" : "";
}

ir::Op checking_callback(const ir::Op& op, std::size_t operand_count) {
  const auto check = [op, operand_count, location = current_site().location](Views views) {
    check_for_nans(op, location, views.first(operand_count), views.subspan(operand_count));
  };
  return ir::kCallback({{"debug_nans", std::make_shared<const std::function<void(Views)>>(check)}});
}

}  // namespace

void check_for_nans(const ir::Op& op, Location location, Views operands, Views results) {
  if (!computes(op)) return;
  for (const ir::View& result : results) {
    const std::optional<std::int64_t> offset = offset_of_nan(result);
    if (!offset) continue;
    const Dims index = index_at(*offset, result.type.shape);
    const SiteScope site({op.primitive().name(), location});
    fail("the result {} is NaN{}{} (WEFT_DEBUG_NANS)", result.type,
         index.empty() ? "" : " at " + format_as(index), cause_of(op, operands, index));
  }
}

ir::Program with_nan_checks(const ir::Program& program) {
  if (!switches().debug_nans) return program;
  return ir::replace_equations(
      program, [](ir::Rewriter& rewriter, const ir::Op& op, const ir::Vars& inputs) {
        // Memory that nothing has written may hold NaN.
        if (op.is(ir::kUnwritten)) {
          return ir::Vars{rewriter.constant({op.as<ir::Convert>().dtype, 0})};
        }
        ir::Vars outputs = rewriter.add_all(op, inputs);
        const auto may_be_nan = [&](ir::Var var) { return is_inexact(rewriter.type(var).dtype); };
        if (computes(op) && std::ranges::any_of(outputs, may_be_nan)) {
          rewriter.add_all(checking_callback(op, inputs.size()), joined(inputs, outputs));
        }
        return outputs;
      });
}

}  // namespace weft::detail
