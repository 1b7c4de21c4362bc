// `x[i][j]` reads a row, and then an element of it. The cotangent of that row would be made whole
// for the one element, so the second read becomes one of `x` itself.
#include <algorithm>

#include "weft/ir/dims.h"
#include "weft/ir/lists.h"
#include "weft/lowering/passes/in_place.h"
#include "weft/lowering/passes/rewrite.h"
#include "weft/transforms/rules/prepare_loops.h"

namespace weft::detail {
namespace {

using lowering::Rewriter, lowering::Vars;

/// A slice or a gather, as windows that lie inside their array.
class WindowRead {
 public:
  WindowRead(Rewriter& rewriter, ir::Op op, Vars inputs)
      : rewriter_(rewriter), op_(std::move(op)), inputs_(std::move(inputs)) {}

  /// Whether the op is such a read, with indices that an i64 holds.
  bool is_valid() const {
    if (op_.is(ir::kSlice)) return op_.as<ir::Slice>().step == Dims::filled(window().size(), 1);
    return op_.is(ir::kGather) && op_.as<ir::Windows>().clamp &&
           std::ranges::none_of(from(inputs_, 1),
                                [&](ir::Var x) { return rewriter_.type(x).dtype == u64; });
  }

  ir::Var array() const { return inputs_[0]; }
  Shape window() const {
    return op_.is(ir::kSlice) ? op_.as<ir::Slice>().shape : op_.as<ir::Windows>().window;
  }
  ir::Type type() const {
    return op_.result_types(each(inputs_, [&](ir::Var x) { return rewriter_.type(x); }))[0];
  }

  bool is_indexed(int axis) const {
    return op_.is(ir::kSlice) ? last_start(axis) > 0
                              : ir::contains(op_.as<ir::Windows>().axes, axis);
  }

  /// Where the windows start along an axis that is indexed.
  ir::Var start(int axis) const {
    if (op_.is(ir::kSlice)) return number(op_.as<ir::Slice>().start[axis]);
    const ir::Var index =
        rewriter_.convert(inputs_[1 + ir::position(op_.as<ir::Windows>().axes, axis)], i64);
    return rewriter_.add(ir::kMin,
                         {rewriter_.add(ir::kMax, {index, number(0)}), number(last_start(axis))});
  }

 private:
  std::int64_t last_start(int axis) const {
    return rewriter_.type(array()).shape[axis] - window()[axis];
  }
  ir::Var number(std::int64_t value) const { return rewriter_.constant(ir::Scalar::of(value)); }

  Rewriter& rewriter_;
  ir::Op op_;
  Vars inputs_;
};

Dims long_axes(const Shape& shape) {
  Dims axes;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != 1) axes.push_back(axis);
  }
  return axes;
}

/// Whether `part` reads from the one window of `block`, seen with other axes of extent 1.
bool can_combine(const WindowRead& block, const WindowRead& part, const Shape& seen) {
  for (int axis = 0; axis < seen.size(); ++axis) {
    if (seen[axis] == 1 && part.is_indexed(axis)) return false;
  }
  return ir::pick(block.window(), long_axes(block.window())) == ir::pick(seen, long_axes(seen));
}

ir::Var combined(Rewriter& rewriter, const WindowRead& block, const WindowRead& part,
                 const Shape& seen) {
  ir::Windows windows{{}, block.window(), true};
  Vars operands = {block.array()};
  const Dims in_block = long_axes(block.window()), in_part = long_axes(seen);
  for (int axis = 0; axis < windows.window.size(); ++axis) {
    Vars starts;
    if (block.is_indexed(axis)) starts.push_back(rewriter.reshape(block.start(axis), {}));
    if (ir::contains(in_block, axis)) {
      const auto own = static_cast<int>(in_part[ir::position(in_block, axis)]);
      windows.window[axis] = part.window()[own];
      if (part.is_indexed(own)) starts.push_back(part.start(own));
    }
    if (starts.empty()) continue;
    windows.axes.push_back(axis);
    operands.push_back(starts.size() == 1 ? starts[0] : rewriter.add(ir::kAdd, starts));
  }
  return rewriter.reshape(rewriter.add(ir::kGather(windows), operands), part.type().shape);
}

std::optional<Vars> narrow(Rewriter& rewriter, const ir::Op& op, const Vars& inputs) {
  if (!lowering::is_read(op)) return std::nullopt;
  const ir::Equation* source = rewriter.producer(inputs[0]);
  while (source && source->op.is(ir::kReshape)) source = rewriter.producer(source->inputs[0]);
  if (!source) return std::nullopt;

  const WindowRead block(rewriter, source->op, source->inputs), part(rewriter, op, inputs);
  const ir::Type seen = rewriter.type(inputs[0]);
  if (!block.is_valid() || !part.is_valid() || !lowering::is_small_part(part.type(), seen) ||
      !can_combine(block, part, seen.shape)) {
    return std::nullopt;
  }
  return Vars{combined(rewriter, block, part, seen.shape)};
}

}  // namespace

ir::Program narrow_reads(const ir::Program& program) { return lowering::rewrite(program, narrow); }

}  // namespace weft::detail
