// `x[i][j]` reads a row, and then an element of it. The cotangent of that row would be made whole
// for the one element, so the second read becomes one of `x` itself. So does a read of `x.T()`.
#include <algorithm>
#include <cstdlib>

#include "weft/base/lists.h"
#include "weft/ir/dims.h"
#include "weft/ir/passes/in_place.h"
#include "weft/ir/passes/rewriter.h"
#include "weft/transforms/rules/prepare_loops.h"

namespace weft::detail {
namespace {

using ir::Rewriter, ir::Vars;

/// A slice or a gather, as windows that lie inside their array.
class WindowRead {
 public:
  WindowRead(Rewriter& rewriter, ir::Op op, Vars inputs)
      : rewriter_(rewriter), op_(std::move(op)), inputs_(std::move(inputs)) {}

  /// Whether the op is such a read, with indices that an i64 holds.
  bool is_valid() const {
    if (op_.is(ir::kSlice)) return true;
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

  std::int64_t step(int axis) const {
    return op_.is(ir::kSlice) && window()[axis] > 1 ? op_.as<ir::Slice>().step[axis] : 1;
  }

  bool is_indexed(int axis) const {
    return op_.is(ir::kSlice) ? last_start(axis) > 0 || step(axis) != 1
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

/// Whether `part` reads from the one window of `block`, seen with other axes of extent 1, and spans
/// fewer elements than that has.
bool can_combine(const WindowRead& block, const WindowRead& part, const Shape& seen) {
  const Dims in_block = long_axes(block.window()), in_part = long_axes(seen);
  if (ir::pick(block.window(), in_block) != ir::pick(seen, in_part)) return false;
  auto spanned = static_cast<double>(part.type().size());
  for (int axis = 0; axis < seen.size(); ++axis) {
    if (seen[axis] == 1 && part.is_indexed(axis)) return false;
    if (part.window()[axis] <= 1 || seen[axis] == 1) continue;
    const auto own = static_cast<int>(in_block[ir::position(in_part, axis)]);
    spanned *= static_cast<double>(std::abs(block.step(own) * part.step(axis)));
  }
  return spanned < static_cast<double>(ir::product(seen));
}

ir::Var add_narrowed(Rewriter& rewriter, const ir::Op& op, const Vars& inputs);

/// The same slice of each window.
ir::Var slice_windows(Rewriter& rewriter, ir::Var windows, const ir::Slice& slice) {
  const Shape shape = rewriter.type(windows).shape;
  if (slice.step == Dims::filled(slice.step.size(), 1)) return windows;
  const Shape grid = ir::subrange(shape, 0, shape.size() - slice.shape.size());
  return rewriter.add(
      ir::kSlice({ir::join(Dims::filled(grid.size(), 0), slice.start),
                  ir::join(Dims::filled(grid.size(), 1), slice.step), ir::join(grid, slice.shape)}),
      {windows});
}

/// Gathers the windows that span the elements of `part`, and takes those from them.
ir::Var combined(Rewriter& rewriter, const WindowRead& block, const WindowRead& part,
                 const Shape& seen) {
  const auto number = [&](std::int64_t value) { return rewriter.constant(ir::Scalar::of(value)); };
  const int rank = block.window().size();
  ir::Windows spans{{}, block.window(), true};
  ir::Slice taken{Dims::filled(rank, 0), Dims::filled(rank, 1), block.window()};
  Vars operands = {block.array()};
  const Dims in_block = long_axes(block.window()), in_part = long_axes(seen);
  for (int axis = 0; axis < rank; ++axis) {
    bool is_indexed = block.is_indexed(axis);
    ir::Var start = is_indexed ? rewriter.reshape(block.start(axis), {}) : number(0);
    if (ir::contains(in_block, axis)) {
      const auto own = static_cast<int>(in_part[ir::position(in_block, axis)]);
      taken.shape[axis] = part.window()[own];
      taken.step[axis] = block.step(axis) * part.step(own);
      if (part.is_indexed(own)) {
        const ir::Var offset = rewriter.add(ir::kMul, {part.start(own), number(block.step(axis))});
        start = rewriter.add(ir::kAdd, {start, offset});
        is_indexed = true;
      }
    }
    spans.window[axis] = std::abs(taken.step[axis]) * (taken.shape[axis] - 1) + 1;
    if (taken.step[axis] < 0) {
      taken.start[axis] = spans.window[axis] - 1;
      start = rewriter.add(ir::kSub, {start, number(taken.start[axis])});
    }
    if (!is_indexed) continue;
    spans.axes.push_back(axis);
    operands.push_back(start);
  }
  return rewriter.reshape(
      slice_windows(rewriter, add_narrowed(rewriter, ir::kGather(spans), operands), taken),
      part.type().shape);
}

/// Reads first, and then transposes what was read.
ir::Var read_before_transposing(Rewriter& rewriter, const ir::Equation& transposition,
                                const ir::Op& read, Vars inputs) {
  const Dims permutation = transposition.op.as<ir::Transpose>().permutation;
  const Dims inverse = ir::inverse_permutation(permutation);
  inputs[0] = transposition.inputs[0];
  ir::Var part = -1;
  if (read.is(ir::kSlice)) {
    const auto& [start, step, shape] = read.as<ir::Slice>();
    part = add_narrowed(
        rewriter,
        ir::kSlice({ir::pick(start, inverse), ir::pick(step, inverse), ir::pick(shape, inverse)}),
        inputs);
  } else {
    const auto& [axes, window, clamp] = read.as<ir::Windows>();
    part = add_narrowed(
        rewriter, ir::kGather({ir::pick(permutation, axes), ir::pick(window, inverse), clamp}),
        inputs);
  }
  const int grid_rank = rewriter.type(part).rank() - permutation.size();
  Dims order = Dims::range(0, grid_rank);
  for (const std::int64_t axis : permutation) order.push_back(grid_rank + axis);
  return rewriter.transpose(part, order);
}

std::optional<Vars> narrow(Rewriter& rewriter, const ir::Op& op, const Vars& inputs) {
  if (!ir::is_read(op)) return std::nullopt;
  const WindowRead part(rewriter, op, inputs);
  const ir::Type seen = rewriter.type(inputs[0]);
  if (part.type().size() == 0 || !ir::is_small_part(part.type(), seen)) return std::nullopt;

  const ir::Equation* source = rewriter.producer(inputs[0]);
  if (source && source->op.is(ir::kTranspose)) {
    return Vars{read_before_transposing(rewriter, *source, op, inputs)};
  }
  while (source && source->op.is(ir::kReshape)) source = rewriter.producer(source->inputs[0]);
  if (!source) return std::nullopt;
  const WindowRead block(rewriter, source->op, source->inputs);
  if (!block.is_valid() || !part.is_valid() || !can_combine(block, part, seen.shape))
    return std::nullopt;
  return Vars{combined(rewriter, block, part, seen.shape)};
}

ir::Var add_narrowed(Rewriter& rewriter, const ir::Op& op, const Vars& inputs) {
  const std::optional<Vars> narrowed = narrow(rewriter, op, inputs);
  return narrowed ? narrowed->front() : rewriter.add(op, inputs);
}

}  // namespace

ir::Program narrow_reads(const ir::Program& program) {
  return ir::replace_equations(program, narrow);
}

}  // namespace weft::detail
