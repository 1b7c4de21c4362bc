#include "weft/lowering/unrolled/unroll.h"

#include <algorithm>
#include <utility>

#include "weft/base/lists.h"
#include "weft/ir/analysis/kinds.h"
#include "weft/ir/dims.h"
#include "weft/lowering/kernel/kernel.h"
#include "weft/lowering/thresholds.h"
#include "weft/lowering/unrolled/compute.h"
#include "weft/lowering/unrolled/eliminate.h"

namespace weft::lowering::unrolled {
namespace {

using detail::each;
using enum ir::Family;

/// A copy is short code, whatever else is kept short.
constexpr int kMaxAxisOfCopies = 16;

/// For what never gets loops: carries, running sums, and a scatter's windows.
std::vector<Position> all_positions(const Shape& shape) {
  if (ir::product(shape) > kMaxUnrolledElements) throw TooLarge{};
  return positions_in(shape);
}

Nodes all_nodes(const Elements& array) {
  return each(all_positions(array.type.shape), [&](const Position& at) { return array.at(at); });
}

Affine offset_in(const Graph& graph, const Placement& place, const Position& at) {
  Affine offset = graph.counter(kRowLoop) * place.row_stride + place.offset;
  for (int axis = 0; axis < place.strides.size(); ++axis) {
    offset = offset + at[axis] * place.strides[axis];
  }
  return offset;
}

class Unroller {
 public:
  Unroller(Graph& graph, int max_axis) : graph_(graph), max_axis_(max_axis) {}

  Operands run(const ir::Program& program, const Operands& arguments) {
    Operands values(program.var_count());
    for (std::size_t i = 0; i < arguments.size(); ++i) values[program.inputs()[i]] = arguments[i];
    for (const ir::Equation& equation : program.equations()) {
      const Operands operands = detail::picked(values, equation.inputs);
      const Operands results =
          has_many_results(equation.op)
              ? apply_all(equation.op, operands, program.types(equation.outputs))
              : Operands{apply(program, equation, operands)};
      for (std::size_t i = 0; i < results.size(); ++i)
        values[equation.outputs[i]] = shallow(results[i]);
    }
    return detail::picked(values, program.outputs());
  }

  void store(const Elements& array, const Placement& place) {
    const Computed copy = copied(array);
    std::vector<Position> positions = positions_in(copy.unrolled);
    std::int64_t done = 0;
    for (const int width : group_widths(graph_, copy.unrolled)) {
      Position& at = positions[done];
      for (int i = 0; i < copy.looped_axes.size(); ++i) {
        at[copy.looped_axes[i]] = graph_.counter(copy.loops[i]);
      }
      graph_.store(place.buffer, offset_in(graph_, place, at),
                   graph_.join(detail::part(copy.nodes, done, width)), width);
      done += width;
    }
  }

 private:
  /// A very long chain of views would overflow the stack.
  Elements shallow(const Elements& array) {
    constexpr int kMaxDepth = 128;
    return array.depth <= kMaxDepth ? array : copied(array).as_elements(graph_, array.type);
  }

  static bool has_many_results(const ir::Op& op) {
    return op.family() == kControl || op.family() == kHost;
  }

  Operands apply_all(const ir::Op& op, const Operands& operands, std::span<const ir::Type> types) {
    if (op.is(ir::kScan)) return scan(op, operands, types);
    if (op.is(ir::kWhile)) return while_loop(op, operands);
    if (op.is(ir::kCond)) return branch(op, operands);
    return op.is(ir::kBarrier) ? operands : eliminate(graph_, op, operands, types);
  }

  Elements apply(const ir::Program& program, const ir::Equation& equation,
                 const Operands& operands) {
    const ir::Op& op = equation.op;
    const ir::Type& type = program.type(equation.outputs[0]);
    if (op.family() == kShape) return counted(view(graph_, op, operands, type), operands);
    if (op.is(ir::kGather)) return gather(op, operands, type);
    if (op.family() == kElementwise) {
      const Elements lazy = counted(generated(op, operands, type), operands);
      return lazy.cost_to_generate && is_exact(program, equation) ? lazy
                                                                  : elementwise(op, operands, type);
    }
    if (op.is(ir::kDot)) return dot(op.as<ir::Dot>(), operands, type);
    if (op.family() == kIndex) return scatter(op, operands);
    return ir::is_cumulative(op) ? cumulative(op, operands[0]) : reduce(op, operands[0], type);
  }

  // Arithmetic.

  static Elements counted(Elements result, const Operands& operands) {
    constexpr int kMaxCostToGenerate = 64;
    int cost = 1;
    for (const Elements& operand : operands) {
      cost += operand.cost_to_generate.value_or(kMaxCostToGenerate);
    }
    if (cost <= kMaxCostToGenerate) result.cost_to_generate = cost;
    return result;
  }

  /// A mask is made where it is read, so that it is a constant wherever the position is.
  Elements generated(const ir::Op& op, const Operands& operands, const ir::Type& type) {
    return {type, [op, operands, &graph = graph_](const Position& at) {
              return graph.apply(
                  op, each(operands, [&](const Elements& x) { return x.broadcast_at(at); }));
            }};
  }

  Elements computed(const Computation& work, const ir::Type& type) {
    return compute(graph_, scope_, work, max_axis_).as_elements(graph_, type);
  }

  NodeId read(const Elements& array, Group group) {
    return joined(graph_, group, [&](const Position& at) { return array.broadcast_at(at); });
  }

  /// Reads an array whose axes are these of the group's.
  NodeId read(const Elements& array, Group group, const Dims& axes) {
    return joined(graph_, group,
                  [&](const Position& at) { return array.at(detail::picked(at, axes)); });
  }

  Computed copied(const Elements& array) {
    const auto step = [&](Group group, NodeId /*total*/) { return read(array, group); };
    return compute(graph_, scope_, {array.type.shape, 0, step}, kMaxAxisOfCopies);
  }

  Elements elementwise(const ir::Op& op, const Operands& operands, const ir::Type& type) {
    const auto step = [&](Group group, NodeId /*total*/) {
      return graph_.apply(op, each(operands, [&](const Elements& x) { return read(x, group); }));
    };
    return computed({type.shape, instructions_of(op), step}, type);
  }

  /// `add_term` may find that the total is wider than the terms.
  Elements fold(const ir::Primitive& combiner, const ir::Type& type, const Shape& folded,
                const std::function<NodeId(Group, NodeId)>& add_term) {
    const std::int64_t terms = ir::product(folded);
    const bool is_long = would_drift(combiner, type.dtype, terms) ||
                         (type.dtype == f32 && &combiner == &ir::kMul && terms > kMaxPlainTerms);
    const ir::Type wide{is_long ? f64 : type.dtype, type.shape};
    const NodeId start = graph_.constant(ir::identity_of(combiner, wide.dtype));
    const Elements totals = computed({type.shape, 1, add_term, folded, start}, wide);
    return is_long ? elementwise(ir::kConvert({type.dtype}), {totals}, type) : totals;
  }

  Elements reduce(const ir::Op& op, const Elements& operand, const ir::Type& type) {
    const Dims& axes = op.as<ir::Reduce>().axes;
    const Dims own = ir::inverse_permutation(
        ir::join(ir::drop(Dims::range(0, operand.type.rank()), axes), axes));
    const ir::Primitive& combiner = *op.primitive()->combiner;
    return fold(combiner, type, ir::pick(operand.type.shape, axes), [&](Group group, NodeId total) {
      const NodeId term = read(operand, group, own);
      if (operand.type.size() == type.size()) return term;
      return graph_.apply(combiner, {total, graph_.convert(term, graph_[total].dtype)});
    });
  }

  Elements dot(const ir::Dot& labels, const Operands& operands, const ir::Type& type) {
    Dims order = labels.result;
    Shape folded;
    for (int axis = 0; axis < labels.lhs.size(); ++axis) {
      if (ir::contains(order, labels.lhs[axis])) continue;
      order.push_back(labels.lhs[axis]);
      folded.push_back(operands[0].type.shape[axis]);
    }
    const auto axes_of = [&](const Dims& own) {
      return Dims(each(own, [&](std::int64_t label) { return ir::position(order, label); }));
    };
    const Dims lhs = axes_of(labels.lhs), rhs = axes_of(labels.rhs);
    return fold(ir::kAdd, type, folded, [&](Group group, NodeId total) {
      const DType dtype = graph_[total].dtype;
      const NodeId a = graph_.convert(read(operands[0], group, lhs), dtype);
      const NodeId b = graph_.convert(read(operands[1], group, rhs), dtype);
      return ir::product(folded) == 1 ? graph_.apply(ir::kMul, {a, b})
                                      : graph_.multiply_add(a, b, total);
    });
  }

  Elements cumulative(const ir::Op& op, const Elements& operand) {
    const auto [axis, reverse] = op.as<ir::Cumulative>();
    const Shape& shape = operand.type.shape;
    const std::int64_t stride = ir::strides_of(shape)[axis];
    Nodes nodes = all_nodes(operand);
    if (reverse) std::ranges::reverse(nodes);
    for (std::int64_t i = 0; i < std::ssize(nodes); ++i) {
      if (i / stride % shape[axis] == 0) continue;
      nodes[i] = graph_.apply(*op.primitive()->combiner, {nodes[i - stride], nodes[i]});
    }
    if (reverse) std::ranges::reverse(nodes);
    return Computed{shape, nodes}.as_elements(graph_, operand.type);
  }

  /// What indices from data pick is fetched only once.
  Elements gather(const ir::Op& op, const Operands& operands, const ir::Type& type) {
    const Elements picked = view(graph_, op, operands, type);
    const auto is_generated = [](const Elements& index) {
      return index.cost_to_generate.has_value();
    };
    if (std::ranges::all_of(std::span(operands).subspan(1), is_generated)) return picked;
    return computed(
        {type.shape, 1, [&](Group group, NodeId /*total*/) { return read(picked, group); }}, type);
  }

  /// Each element of the array selects the updates that land on it.
  Elements scatter(const ir::Op& op, const Operands& operands) {
    const Elements &array = operands[0], &updates = operands[1];
    const auto& windows = op.as<ir::Windows>();
    const int grid = updates.type.rank() - array.type.rank();
    const Dims whole_axes = ir::drop(Dims::range(0, array.type.rank()), windows.axes);
    Shape spots = updates.type.shape;
    for (const std::int64_t axis : whole_axes) spots[grid + axis] = 1;
    const std::int64_t targets = ir::product(ir::pick(array.type.shape, windows.axes));
    // Fusion keeps the digits of many windows that collide, and updates a long array in place.
    if (ir::product(ir::subrange(spots, 0, grid)) > kMaxPlainUpdates ||
        targets > kMaxSmallAxis * ir::product(spots)) {
      throw TooLarge{};
    }
    const std::vector<Position> sources = all_positions(spots);
    const auto landings = each(sources, [&](const Position& at) {
      return WindowElement(graph_, windows, array.type.shape, std::span(operands).subspan(2), at);
    });
    const auto element = [&](const Position& at) {
      NodeId value = array.at(at);
      for (std::size_t i = 0; i < sources.size(); ++i) {
        const std::optional<NodeId> lands = lands_on(landings[i], at, windows.axes);
        if (!lands) continue;
        Position source = sources[i];
        for (const std::int64_t axis : whole_axes) source[grid + axis] = at[axis];
        const ir::Primitive* combiner = op.primitive()->combiner;
        const NodeId update = updates.at(source);
        const NodeId updated = combiner ? graph_.apply(*combiner, {value, update}) : update;
        value = graph_.apply(ir::kSelect, {*lands, updated, value});
      }
      return value;
    };
    const auto step = [&](Group group, NodeId /*total*/) { return joined(graph_, group, element); };
    return computed({array.type.shape, 1, step}, array.type);
  }

  /// Nothing, if it is known not to.
  std::optional<NodeId> lands_on(const WindowElement& element, const Position& target,
                                 const Dims& axes) {
    NodeId lands = element.is_kept;
    for (const std::int64_t axis : axes) {
      const Affine& index = element.position[axis];
      if (index.summands != target[axis].summands) {
        lands = graph_.apply(ir::kAnd, {lands, graph_.is_equal(index, target[axis])});
      } else if (index != target[axis]) {
        return std::nullopt;
      }
    }
    return lands;
  }

  // Control flow.

  /// The nodes that stand for the array's groups.
  Nodes packed(const Elements& array) {
    const Nodes elements = all_nodes(array);
    Nodes groups;
    std::int64_t done = 0;
    for (const int width : group_widths(graph_, array.type.shape)) {
      groups.push_back(graph_.join(detail::part(elements, done, width)));
      done += width;
    }
    return groups;
  }

  Elements unpacked(const Nodes& groups, const ir::Type& type) {
    Nodes elements;
    for (const NodeId id : groups) {
      for (int lane = 0; lane < graph_[id].width; ++lane) elements.push_back(graph_.lane(id, lane));
    }
    return Computed{type.shape, elements}.as_elements(graph_, type);
  }

  /// Makes carries that start as these arrays, and gives their nodes. The arrays become the
  /// carries.
  std::vector<Nodes> open_carries(LoopId loop, std::span<Elements> arrays) {
    std::vector<Nodes> carries;
    for (Elements& array : arrays) {
      Nodes& groups = carries.emplace_back(packed(array));
      const std::vector<int> widths = group_widths(graph_, array.type.shape);
      for (std::size_t i = 0; i < groups.size(); ++i) {
        groups[i] = graph_.add_carry(loop, groups[i], widths[i]);
      }
      array = unpacked(groups, array.type);
    }
    return carries;
  }

  Operands close_carries(const std::vector<Nodes>& carries, const Operands& next) {
    Operands results;
    for (std::size_t k = 0; k < carries.size(); ++k) {
      Nodes groups = packed(next[k]);
      for (std::size_t i = 0; i < groups.size(); ++i) {
        groups[i] = graph_.close_carry(carries[k][i], groups[i]);
      }
      results.push_back(unpacked(groups, next[k].type));
    }
    return results;
  }

  Operands scan(const ir::Op& op, Operands arguments, std::span<const ir::Type> types) {
    const auto [constants, carry_count, length, reverse] = op.as<ir::Scan>();
    const LoopId loop = graph_.add_loop(scope_, length, reverse);
    const auto carries = open_carries(loop, std::span(arguments).subspan(constants, carry_count));
    for (Elements& xs : std::span(arguments).subspan(constants + carry_count)) {
      xs = {{xs.type.dtype, ir::drop(xs.type.shape, {0})},
            [xs, trip = Position{graph_.counter(loop)}](const Position& at) {
              return xs.at(detail::joined(trip, at));
            }};
    }
    const LoopId outer = std::exchange(scope_, loop);
    const Operands outputs = run(op.programs()[0], arguments);
    Operands results = close_carries(carries, outputs);
    for (auto i = carries.size(); i < outputs.size(); ++i) {
      results.push_back(stacked(outputs[i]).as_elements(graph_, types[i]));
    }
    scope_ = outer;
    return results;
  }

  /// What the array is in each trip of the current loop. Only what is read later will be kept.
  Computed stacked(const Elements& array) {
    const Computed row = copied(array);
    return {ir::inserted(row.unrolled, 0, 1), row.nodes,
            ir::join(0, ir::behind_new_axis(row.looped_axes)),
            detail::joined(std::vector{scope_}, row.loops)};
  }

  /// The test is one more carry.
  Operands while_loop(const ir::Op& op, Operands arguments) {
    const std::int64_t constants = op.as<ir::While>().constants;
    const auto test = [&](const Operands& state) { return run(op.programs()[0], state)[0].at({}); };
    const NodeId starts = test(arguments);
    const LoopId loop = graph_.add_loop(scope_, std::nullopt);
    const NodeId goes_on = graph_.add_carry(loop, starts, 1);
    graph_.set_test(loop, goes_on);
    const auto carries = open_carries(loop, std::span(arguments).subspan(constants));
    const LoopId outer = std::exchange(scope_, loop);
    const Operands next = run(op.programs()[1], arguments);
    graph_.close_carry(goes_on, test(detail::joined(detail::before(arguments, constants), next)));
    const Operands results = close_carries(carries, next);
    scope_ = outer;
    return results;
  }

  /// Runs every branch, and selects.
  Operands branch(const ir::Op& op, const Operands& operands) {
    const NodeId index = operands[0].at({});
    Operands results = run(op.programs()[0], detail::from(operands, 1));
    for (int k = 1; k < std::ssize(op.programs()); ++k) {
      const NodeId reaches = graph_.apply(ir::kLessEqual, {graph_.constant_like(index, k), index});
      const Elements test({bool_, {}}, [=](const Position& /*at*/) { return reaches; });
      const Operands own = run(op.programs()[k], detail::from(operands, 1));
      for (std::size_t i = 0; i < own.size(); ++i) {
        results[i] = elementwise(ir::kSelect, {test, own[i], results[i]}, own[i].type);
      }
    }
    return results;
  }

  Graph& graph_;
  int max_axis_;
  LoopId scope_ = kRowLoop;
};

bool is_light(const ir::Program& branch) {
  std::int64_t work = 0;
  for (const auto& [op, inputs, outputs, location] : branch.equations()) {
    if (!op.programs().empty() || op.family() == kHost || op.is(ir::kDot)) return false;
    if (op.family() == kElementwise) work += branch.type(outputs[0]).size() * instructions_of(op);
  }
  return work <= kMaxWorkInBranch;
}

bool has_rule(const ir::Program& program, const ir::Equation& equation) {
  const ir::Op& op = equation.op;
  if (op.family() == kIndex) {
    return std::ranges::equal(op.as<ir::Windows>().window, program.type(equation.inputs[0]).shape,
                              std::less_equal());
  }
  if (ir::is_cumulative(op)) {
    return program.type(equation.inputs[0]).shape[op.as<ir::Cumulative>().axis] <= kMaxPlainTerms;
  }
  if (op.is(ir::kScan)) return op.as<ir::Scan>().length > 0;
  // A loop in a branch that is not taken might never end, and a solve there would be wasted.
  if (op.is(ir::kCond)) return std::ranges::all_of(op.programs(), is_light);
  return op.family() == kElementwise || op.family() == kShape || op.family() == kReduce ||
         op.is(ir::kDot) || op.is(ir::kWhile) || op.is(ir::kBarrier) ||
         is_factorisation_or_solve(op);
}

}  // namespace

bool can_unroll(const ir::Program& program, const ir::Equation& equation) {
  const auto is_plain = [&](ir::Var var) {
    const ir::Type& type = program.type(var);
    return type.size() > 0 && type.dtype != f16 && type.dtype != bf16;
  };
  const auto has_rules = [](const ir::Program& nested) {
    return std::ranges::all_of(
        nested.equations(), [&](const ir::Equation& inner) { return can_unroll(nested, inner); });
  };
  return std::ranges::all_of(equation.inputs, is_plain) &&
         std::ranges::all_of(equation.outputs, is_plain) && has_rule(program, equation) &&
         std::ranges::all_of(equation.op.programs(), has_rules);
}

// A sum of floats may or may not be fused with a product, and a constant is folded by the
// evaluator.
bool is_exact(const ir::Program& program, const ir::Equation& equation) {
  const ir::Op& op = equation.op;
  return !is_float(program.type(equation.outputs[0]).dtype) || op.is(ir::kConvert) ||
         op.is(ir::kSelect) || op.is(ir::kNeg) || op.is(ir::kMul) || op.is(ir::kDiv);
}

void unroll(Graph& graph, const ir::Program& program, std::span<const Placement> arrays,
            int max_axis) {
  const auto row = [&](const Position& /*at*/) { return graph.loops()[kRowLoop].counter; };
  Operands inputs = {Elements({i64, {}}, row)};
  auto place = arrays.begin();
  for (const ir::Var input : program.inputs().subspan(1)) {
    const ir::Type& type = program.type(input);
    inputs.emplace_back(type, [&, own = *place++](const Position& at) {
      return graph.load(own.buffer, type.dtype, offset_in(graph, own, at));
    });
  }
  Unroller unroller(graph, max_axis);
  for (const Elements& output : unroller.run(program, inputs)) unroller.store(output, *place++);
}

}  // namespace weft::lowering::unrolled
