#include "weft/lowering/unrolled/elements.h"

#include <algorithm>

#include "weft/base/lists.h"
#include "weft/ir/dims.h"

namespace weft::lowering::unrolled {
namespace {

/// It goes through the shortest runs of axes that have equally many elements on both sides, so that
/// an axis which survives keeps its index.
Position before_reshape(Graph& graph, const Position& at, const Shape& after, const Shape& before) {
  Position own(before.size());
  for (int next = 0, first = 0, end = 1; first < before.size(); first = end++) {
    Affine flat;
    for (std::int64_t wanted = before[first], taken = 1; taken != wanted;) {
      if (taken > wanted) {
        wanted *= before[end++];
        continue;
      }
      flat = flat * after[next] + at[next];
      taken *= after[next++];
    }
    for (int axis = end - 1; axis > first; --axis) {
      const Affine quotient = graph.divide(flat, before[axis]);
      own[axis] = flat - quotient * before[axis];
      flat = quotient;
    }
    own[first] = flat;
  }
  return own;
}

NodeId transposed(const Dims& permutation, const Elements& operand, const Position& at) {
  Position own(at.size());
  for (int axis = 0; axis < permutation.size(); ++axis) own[permutation[axis]] = at[axis];
  return operand.at(own);
}

NodeId sliced(const ir::Slice& slice, const Elements& operand, Position at) {
  for (int axis = 0; axis < slice.start.size(); ++axis) {
    at[axis] = at[axis] * slice.step[axis] + slice.start[axis];
  }
  return operand.at(at);
}

NodeId padded(Graph& graph, const ir::Pad& pad, const Operands& operands, Position at) {
  const Shape& shape = operands[0].type.shape;
  const Dims steps = ir::padded_steps(shape, pad.interior);
  Nodes conditions;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (pad.low[axis] == 0 && pad.high[axis] == 0 && steps[axis] == 1) continue;
    const Affine shifted = at[axis] - pad.low[axis];
    at[axis] = graph.divide(graph.clamp(shifted, (shape[axis] - 1) * steps[axis]), steps[axis]);
    conditions.push_back(graph.is_equal(at[axis] * steps[axis], shifted));
  }
  NodeId value = operands[0].at(at);
  for (const NodeId is_inside : conditions) {
    value = graph.apply(ir::kSelect, {is_inside, value, operands[1].at({})});
  }
  return value;
}

NodeId concatenated(Graph& graph, std::int64_t axis, const Operands& pieces, Position at) {
  std::optional<NodeId> value;
  Affine shifted = at[axis];
  for (const Elements& piece : pieces) {
    at[axis] = graph.clamp(shifted, piece.type.shape[axis] - 1);
    const NodeId is_inside = graph.is_equal(at[axis], shifted);
    if (graph.constant_of(is_inside) != ir::Scalar::of(false)) {
      value = value ? graph.apply(ir::kSelect, {is_inside, piece.at(at), *value}) : piece.at(at);
    }
    shifted = shifted - piece.type.shape[axis];
  }
  return value.value();
}

NodeId gathered(Graph& graph, const ir::Windows& windows, const Operands& operands,
                const Position& at) {
  const WindowElement element(graph, windows, operands[0].type.shape,
                              std::span(operands).subspan(1), at);
  const NodeId value = operands[0].at(element.position);
  return graph.apply(ir::kSelect, {element.is_kept, value, graph.constant_like(value, 0)});
}

NodeId element_of_view(Graph& graph, const ir::Op& op, const Operands& operands,
                       const ir::Type& type, const Position& at) {
  if (op.is(ir::kBroadcast)) return operands[0].broadcast_at(at);
  if (op.is(ir::kReshape)) {
    return operands[0].at(before_reshape(graph, at, type.shape, operands[0].type.shape));
  }
  if (op.is(ir::kTranspose)) return transposed(op.as<ir::Transpose>().permutation, operands[0], at);
  if (op.is(ir::kSlice)) return sliced(op.as<ir::Slice>(), operands[0], at);
  if (op.is(ir::kPad)) return padded(graph, op.as<ir::Pad>(), operands, at);
  if (op.is(ir::kConcatenate)) {
    return concatenated(graph, op.as<ir::Concatenate>().axis, operands, at);
  }
  if (op.is(ir::kGather)) return gathered(graph, op.as<ir::Windows>(), operands, at);
  if (op.is(ir::kIota))
    return graph.convert(graph.value_of(at[op.as<ir::Iota>().axis]), type.dtype);
  return graph.constant(op.is(ir::kConstant) ? op.as<ir::Constant>().value
                                             : ir::Scalar{type.dtype, 0});
}

}  // namespace

NodeId Elements::broadcast_at(const Position& position) const {
  Position own(position.end() - type.rank(), position.end());
  for (int axis = 0; axis < type.rank(); ++axis) {
    if (type.shape[axis] == 1) own[axis] = 0;
  }
  return at(own);
}

std::vector<Position> positions_in(const Shape& shape) {
  std::vector<Position> positions(ir::product(shape), Position(shape.size()));
  const Dims strides = ir::strides_of(shape);
  for (std::int64_t i = 0; i < std::ssize(positions); ++i) {
    for (int axis = 0; axis < shape.size(); ++axis) {
      positions[i][axis] = i / strides[axis] % shape[axis];
    }
  }
  return positions;
}

Elements view(Graph& graph, const ir::Op& op, const Operands& operands, const ir::Type& type) {
  Elements result(type, [=, &graph](const Position& at) {
    graph.count_effort();
    return element_of_view(graph, op, operands, type, at);
  });
  for (const Elements& operand : operands) result.depth = std::max(result.depth, operand.depth + 1);
  return result;
}

WindowElement::WindowElement(Graph& graph, const ir::Windows& windows, const Shape& array,
                             std::span<const Elements> indices, const Position& at)
    : position(at.end() - array.size(), at.end()), is_kept(graph.constant(ir::Scalar::of(true))) {
  const Position which(at.begin(), at.end() - array.size());
  for (int i = 0; i < windows.axes.size(); ++i) {
    const std::int64_t axis = windows.axes[i], last = array[axis] - windows.window[axis];
    NodeId given = indices[i].broadcast_at(which);
    if (graph[given].dtype == u64) {
      given = graph.apply(ir::kMin, {given, graph.constant(ir::Scalar::of(last + 1).astype(u64))});
    }
    const Affine index = graph.index_of(graph.convert(given, i64));
    const Affine start = graph.clamp(index, last);
    position[axis] = position[axis] + start;
    if (!windows.clamp) is_kept = graph.apply(ir::kAnd, {is_kept, graph.is_equal(start, index)});
  }
}

}  // namespace weft::lowering::unrolled
