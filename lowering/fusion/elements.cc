#include "weft/lowering/fusion/elements.h"

#include <algorithm>
#include <utility>

#include "weft/ir/dims.h"
#include "weft/ir/passes/in_place.h"
#include "weft/ir/primitives.h"
#include "weft/ir/rule_table.h"
#include "weft/ir/unwritten.h"
#include "weft/lowering/thresholds.h"

namespace weft::lowering {
namespace {

using Context = ElementContext;

const ir::Type& operand_type(const Context& context, int operand) {
  return context.program.type(context.equation.inputs[operand]);
}

const ir::Type& result_type(const Context& context) {
  return context.program.type(context.equation.outputs[0]);
}

NodeId read(const Context& context, int operand, Position at) {
  return context.read(context.equation.inputs[operand], std::move(at), {});
}

/// The position in an array of `shape` that is broadcast to position `at`.
Position before_broadcast(const Position& at, const Shape& shape) {
  Position own(at.end() - shape.size(), at.end());
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) own[axis] = 0;
  }
  return own;
}

/// Remainders are written with quotients, so that they cancel when the offset is taken again.
Position before_reshape(Kernel& kernel, const Position& at, const Shape& after,
                        const Shape& before) {
  const Affine offset = offset_of(at, after);
  const Dims strides = ir::strides_of(before);
  Position own;
  Affine outer = 0;
  for (int axis = 0; axis < before.size(); ++axis) {
    const Affine quotient = before[axis] == 1 ? outer : kernel.divide(offset, strides[axis]);
    own.push_back(quotient - outer * before[axis]);
    outer = quotient;
  }
  return own;
}

NodeId elementwise(const Context& context, const Position& at) {
  std::vector<NodeId> operands;
  for (int i = 0; i < std::ssize(context.equation.inputs); ++i) {
    operands.push_back(read(context, i, before_broadcast(at, operand_type(context, i).shape)));
  }
  return context.kernel.apply(context.equation.op, result_type(context).dtype, operands);
}

// Shape.

NodeId constant(const Context& context, const Position& /*at*/) {
  return context.kernel.constant(context.equation.op.as<ir::Constant>().value);
}

NodeId unwritten(const Context& context, const Position& /*at*/) {
  return context.kernel.constant({result_type(context).dtype, 0});
}

NodeId iota(const Context& context, const Position& at) {
  const auto& params = context.equation.op.as<ir::Iota>();
  return context.kernel.add(
      {.kind = IndexValue{}, .dtype = params.dtype, .index = at[params.axis]});
}

NodeId broadcast(const Context& context, const Position& at) {
  return read(context, 0, before_broadcast(at, operand_type(context, 0).shape));
}

NodeId reshape(const Context& context, const Position& at) {
  return read(context, 0,
              before_reshape(context.kernel, at, result_type(context).shape,
                             operand_type(context, 0).shape));
}

NodeId transpose(const Context& context, const Position& at) {
  const Dims& permutation = context.equation.op.as<ir::Transpose>().permutation;
  Position own(at.size());
  for (int axis = 0; axis < permutation.size(); ++axis) own[permutation[axis]] = at[axis];
  return read(context, 0, own);
}

NodeId slice(const Context& context, const Position& at) {
  const auto& params = context.equation.op.as<ir::Slice>();
  Position own = at;
  for (int axis = 0; axis < params.start.size(); ++axis) {
    own[axis] = at[axis] * params.step[axis] + params.start[axis];
  }
  return read(context, 0, own);
}

// Padding and concatenation read at a clamped position and then choose. The emitter splits loops at
// the borders, so that neither the clamp nor the choice is left in the code.

NodeId pad(const Context& context, const Position& at) {
  Kernel& kernel = context.kernel;
  const auto& params = context.equation.op.as<ir::Pad>();
  const Shape& shape = operand_type(context, 0).shape;
  const Dims steps = ir::padded_steps(shape, params.interior);
  Position own;
  std::vector<Affine> conditions;
  for (int axis = 0; axis < shape.size(); ++axis) {
    const std::int64_t step = steps[axis], last = (shape[axis] - 1) * step;
    const Affine shifted = at[axis] - params.low[axis];
    const Affine inside = kernel.clamp(shifted, {0, last});
    own.push_back(kernel.divide(inside, step));
    conditions.push_back(own.back() * step - inside);
    if (params.low[axis] > 0) conditions.push_back(shifted);
    if (params.high[axis] > 0) conditions.push_back(last - shifted);
  }
  NodeId value = read(context, 0, own);
  const NodeId padding = read(context, 1, {});
  for (const Affine& condition : conditions) value = kernel.choose(condition, value, padding);
  return value;
}

NodeId concatenate(const Context& context, const Position& at) {
  Kernel& kernel = context.kernel;
  const std::int64_t axis = context.equation.op.as<ir::Concatenate>().axis;
  const Range range = kernel.range_of(at[axis]);
  NodeId value = -1;
  std::int64_t start = 0;
  for (int i = 0; i < std::ssize(context.equation.inputs); ++i) {
    const std::int64_t extent = operand_type(context, i).shape[axis];
    if (range.high >= start && range.low < start + extent) {
      Position own = at;
      own[axis] = kernel.clamp(at[axis] - start, {0, extent - 1});
      const NodeId piece = read(context, i, own);
      value = value < 0 ? piece : kernel.choose(at[axis] - start, piece, value);
    }
    start += extent;
  }
  return value;
}

// Reduce.

/// Reusing a loop of the same extent makes the passes over a row ask for the same positions, so
/// that a value which several of them read is one node.
LoopId loop_for_reduction(Kernel& kernel, std::int64_t extent, LoopSet taken) {
  const auto fits = [&](LoopId loop) {
    return kernel.extents[loop] == extent && (set_of(loop) & (taken | kernel.ordered)) == 0;
  };
  for (auto loop = kernel.nest.rbegin(); loop != kernel.nest.rend(); ++loop) {
    if (fits(*loop)) return *loop;
  }
  for (LoopId loop = 0; loop < std::ssize(kernel.extents); ++loop) {
    if (fits(loop)) return loop;
  }
  return kernel.add_loop(extent);
}

NodeId reduce(const Context& context, const Position& at) {
  Kernel& kernel = context.kernel;
  const ir::Op& op = context.equation.op;
  const Shape& shape = operand_type(context, 0).shape;
  Position own(shape.size());
  std::vector<LoopId> loops;
  auto kept = at.rbegin();
  for (int axis = shape.size() - 1; axis >= 0; --axis) {
    if (!ir::contains(op.as<ir::Reduce>().axes, axis)) {
      own[axis] = *kept++;
    } else if (shape[axis] > 1) {
      const LoopSet taken = kernel.loops_in(at) | set_of(loops);
      loops.insert(loops.begin(), loop_for_reduction(kernel, shape[axis], taken));
      own[axis] = kernel.counter(loops.front());
    }
  }
  const NodeId term = context.read(context.equation.inputs[0], own, loops);
  return kernel.add({.kind = Fold{op.primitive()->combiner, loops},
                     .dtype = result_type(context).dtype,
                     .operands = {term}});
}

/// A load from the buffer that the kernel writes, which no emitter may move out of a loop.
NodeId load_own_result(const Context& context, const Affine& offset) {
  Kernel& kernel = context.kernel;
  const NodeId load = kernel.load(context.equation.outputs[0], result_type(context).dtype, offset);
  kernel.nodes[load].as<Load>()->repeated_in = kernel.nest;
  return load;
}

Root store_result(const Context& context, const Affine& offset, NodeId value) {
  Kernel& kernel = context.kernel;
  return {kernel.slot_of(context.equation.outputs[0]), offset, value, set_of(kernel.nest)};
}

Root cumulative(const Context& context, const Target& target) {
  Kernel& kernel = context.kernel;
  const ir::Op& op = context.equation.op;
  const auto [axis, reverse] = op.as<ir::Cumulative>();
  const auto& [dtype, shape] = result_type(context);
  const Affine step = kernel.position[axis];
  kernel.ordered = kernel.loops_in(step);
  const auto position_of = [&](const Affine& some_step) {
    Position at = kernel.position;
    at[axis] = reverse ? shape[axis] - 1 - some_step : some_step;
    return at;
  };
  const NodeId term = read(context, 0, position_of(step));
  const ir::Primitive& combiner = *op.primitive()->combiner;
  // A long sum cannot go on from its last result, which has been rounded.
  if (target.has_teams() || would_drift(combiner, dtype, shape[axis])) {
    Root root = store_result(context, offset_of(position_of(step), shape), term);
    if (kernel.ordered == 0) return root;
    root.mode = Root::Mode::kRunning;
    root.combiner = &combiner;
    root.row_size = ir::strides_of(shape)[axis];
    return root;
  }
  const Affine last_step = kernel.clamp(step - 1, {0, shape[axis] - 1});
  const NodeId so_far = load_own_result(context, offset_of(position_of(last_step), shape));
  const NodeId total = kernel.apply(combiner, dtype, {so_far, term});
  return store_result(context, offset_of(position_of(step), shape),
                      kernel.choose(step - 1, total, term));
}

// Index.

std::optional<Affine> static_index(const Context& context, ir::Var var, const Position& at,
                                   int depth);

/// `producer`'s result at a position, if it is a sum of loop counters and constants.
std::optional<Affine> as_sum_of_counters(const Context& context, const ir::Equation& producer,
                                         const Position& at, int depth) {
  const ir::Op& op = producer.op;
  if (op.is(ir::kIota)) return at[op.as<ir::Iota>().axis];
  if (op.is(ir::kConstant)) return op.as<ir::Constant>().value.as<std::int64_t>();

  const auto operand = [&](int i) {
    const Shape &before = context.program.type(producer.inputs[i]).shape,
                &after = context.program.type(producer.outputs[0]).shape;
    const Position own = op.is(ir::kReshape) ? before_reshape(context.kernel, at, after, before)
                                             : before_broadcast(at, before);
    return static_index(context, producer.inputs[i], own, depth - 1);
  };
  if (op.is(ir::kReshape) || op.is(ir::kBroadcast) || op.is(ir::kConvert)) return operand(0);
  if (!op.is(ir::kAdd) && !op.is(ir::kMul)) return std::nullopt;
  const std::optional<Affine> a = operand(0), b = operand(1);
  if (!a || !b) return std::nullopt;
  if (op.is(ir::kAdd)) return *a + *b;
  return b->summands.empty() ? std::optional(*a * b->constant) : std::nullopt;
}

/// An index that the program makes of iotas and constants needs no array. In `x[2 * arange(n) + 1]`
/// it is 2 i + 1, so the kernel loads with a stride and does not gather. This looks back through
/// `depth` equations at most.
std::optional<Affine> static_index(const Context& context, ir::Var var, const Position& at,
                                   int depth) {
  const ir::Equation* producer = context.producers[var];
  const DType dtype = context.program.type(var).dtype;
  if (!producer || depth == 0 || (dtype != i32 && dtype != i64)) return std::nullopt;
  const std::optional<Affine> index = as_sum_of_counters(context, *producer, at, depth);
  // Beyond 32 bits the program's arithmetic might wrap, and this would not.
  const Range range = context.kernel.range_of(index.value_or(0));
  const bool fits =
      std::in_range<std::int32_t>(range.low) && std::in_range<std::int32_t>(range.high);
  return fits ? index : std::nullopt;
}

/// Where an element of a window lies in the array.
class WindowElement {
 public:
  WindowElement(const Context& context, const Position& at, int first_index) : context_(context) {
    const auto& windows = context.equation.op.as<ir::Windows>();
    const Shape& shape = operand_type(context, 0).shape;
    const Position which(at.begin(), at.end() - shape.size());
    position_.assign(at.end() - shape.size(), at.end());
    for (int i = 0; i < windows.axes.size(); ++i) {
      const std::int64_t axis = windows.axes[i];
      const ir::Var index = context.equation.inputs[first_index + i];
      const Position own = before_broadcast(which, context.program.type(index).shape);
      position_[axis] = position_[axis] + start(index, own, shape[axis] - windows.window[axis]);
    }
  }

  const Position& position() const { return position_; }

  /// `inside`, unless the window is dropped.
  NodeId unless_dropped(NodeId inside, NodeId dropped) const {
    Kernel& kernel = context_.kernel;
    if (context_.equation.op.as<ir::Windows>().clamp) return inside;
    for (const Affine& margin : margins_) inside = kernel.choose(margin, inside, dropped);
    for (const NodeId fits : fits_) {
      inside = kernel.apply(ir::kSelect, kernel.nodes[inside].dtype, {fits, inside, dropped});
    }
    return inside;
  }

 private:
  /// The index, moved into the range from 0 to `last`.
  Affine start(ir::Var var, const Position& at, std::int64_t last) {
    Kernel& kernel = context_.kernel;
    if (const std::optional<Affine> known = static_index(context_, var, at, /*depth=*/6)) {
      margins_.insert(margins_.end(), {*known, last - *known});
      return kernel.clamp(*known, {0, last});
    }
    DType dtype = context_.program.type(var).dtype;
    NodeId index = context_.read(var, at, {});
    if (dtype != u64 && !(dtype == i32 && std::in_range<std::int32_t>(last))) {
      index = kernel.apply(ir::kConvert({i64}), dtype = i64, {index});
    }
    const auto limit = [&](const ir::Primitive& side, NodeId value, std::int64_t bound) {
      return kernel.apply(side, dtype,
                          {value, kernel.constant(ir::Scalar::of(bound).astype(dtype))});
    };
    const NodeId clamped = limit(ir::kMin, limit(ir::kMax, index, 0), last);
    fits_.push_back(kernel.apply(ir::kEqual, bool_, {clamped, index}));
    return Affine::of(
        kernel.add({.kind = DynamicIndex{}, .operands = {clamped}, .range = {0, last}}));
  }

  const Context& context_;
  Position position_;
  /// The window is inside the array if no margin is negative and all of `fits_` are true.
  std::vector<Affine> margins_;
  std::vector<NodeId> fits_;
};

NodeId gather(const Context& context, const Position& at) {
  const WindowElement element(context, at, 1);
  return element.unless_dropped(read(context, 0, element.position()),
                                context.kernel.constant({result_type(context).dtype, 0}));
}

/// Each thread or lane combines its update with the array by itself. A dropped one is neutral.
Root updating_scatter(const Context& context, const WindowElement& element, const Affine& offset) {
  Kernel& kernel = context.kernel;
  const ir::Primitive* combiner = context.equation.op.primitive()->combiner;
  const NodeId update = read(context, 1, kernel.position);
  const NodeId neutral = kernel.constant(ir::neutral_update(*combiner, result_type(context).dtype));
  Root root = store_result(context, offset, element.unless_dropped(update, neutral));
  root.mode = Root::Mode::kUpdate;
  root.combiner = combiner;
  return root;
}

/// Whether a scatter in order could otherwise use no vectors along the kernel's last loop.
bool ends_in_long_ordered_loop(const Kernel& kernel) {
  return !kernel.nest.empty() && (kernel.ordered & set_of(kernel.nest.back())) != 0 &&
         kernel.extents[kernel.nest.back()] >= kMinVectorisedUpdates;
}

Root scatter(const Context& context, const Target& target) {
  Kernel& kernel = context.kernel;
  const auto& [dtype, shape] = result_type(context);
  const WindowElement element(context, kernel.position, 2);

  // Trips of a loop cannot collide if its counter alone moves along one axis of the array.
  const int window_axis = kernel.domain.size() - shape.size();
  const bool is_one_window = ir::product(ir::subrange(kernel.domain, 0, window_axis)) == 1;
  for (const LoopId loop : kernel.nest) {
    if (!is_one_window && std::ranges::count(element.position(), kernel.counter(loop)) == 0) {
      kernel.ordered |= set_of(loop);
    }
  }

  const Affine offset = offset_of(element.position(), shape);
  // Where there is no atomic operation, `prepare_scatters` has left no windows that collide.
  if (target.scatters_at_once && std::exchange(kernel.ordered, 0) != 0 &&
      has_atomic_update(context.equation.op, dtype)) {
    return updating_scatter(context, element, offset);
  }
  if (context.equation.op.primitive()->combiner && ends_in_long_ordered_loop(kernel)) {
    return updating_scatter(context, element, offset);
  }
  const NodeId old = load_own_result(context, offset);
  NodeId updated = read(context, 1, kernel.position);
  if (const ir::Primitive* combiner = context.equation.op.primitive()->combiner) {
    updated = kernel.apply(*combiner, dtype, {old, updated});
  }
  return store_result(context, offset, element.unless_dropped(updated, old));
}

using ElementRule = NodeId (*)(const Context&, const Position&);

const ElementRule* find_rule(const ir::Op& op) {
  static constexpr ElementRule kElementwise = elementwise;
  static const auto& rules = *new ir::RuleTable<ElementRule>{
      {ir::kConstant, constant},
      {ir::kUnwritten, unwritten},
      {ir::kIota, iota},
      {ir::kBroadcast, broadcast},
      {ir::kReshape, reshape},
      {ir::kTranspose, transpose},
      {ir::kSlice, slice},
      {ir::kPad, pad},
      {ir::kConcatenate, concatenate},
      {ir::kReduceSum, reduce},
      {ir::kReduceProd, reduce},
      {ir::kReduceMax, reduce},
      {ir::kReduceMin, reduce},
      {ir::kGather, gather},
  };
  return op.family() == ir::Family::kElementwise ? &kElementwise : rules.find(op.primitive());
}

}  // namespace

bool has_elements(const ir::Op& op) { return find_rule(op) != nullptr; }

bool is_sequential(const ir::Op& op) {
  return (op.family() == ir::Family::kReduce || op.family() == ir::Family::kIndex) &&
         !has_elements(op);
}

NodeId element_at(const ElementContext& context, const Position& at) {
  return (*find_rule(context.equation.op))(context, at);
}

Affine start_of_window(const ElementContext& scatter) {
  const Shape& shape = result_type(scatter).shape;
  return offset_of(WindowElement(scatter, Position(shape.size()), 2).position(), shape);
}

Root sequential_root(const ElementContext& context, const Target& target) {
  return context.equation.op.family() == ir::Family::kIndex ? scatter(context, target)
                                                            : cumulative(context, target);
}

}  // namespace weft::lowering
