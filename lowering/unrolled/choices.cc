#include "weft/lowering/unrolled/choices.h"

#include <algorithm>
#include <functional>
#include <map>
#include <set>
#include <utility>

#include "weft/base/lists.h"
#include "weft/ir/analysis/kinds.h"
#include "weft/ir/analysis/motion.h"
#include "weft/ir/dims.h"
#include "weft/ir/passes/cut.h"
#include "weft/ir/passes/passes.h"
#include "weft/ir/primitives.h"
#include "weft/ir/primitives/dot.h"
#include "weft/lowering/thresholds.h"
#include "weft/lowering/unrolled/eliminate.h"
#include "weft/lowering/unrolled/unroll.h"

namespace weft::lowering::unrolled {
namespace {

using ir::Equation, ir::Var;

/// What some equations have that fusion serves badly.
struct Survey {
  /// Equations that move elements, with a last axis that is short and is cut up or fills no whole
  /// vectors.
  int ragged = 0, ragged_in_loops = 0;
  bool has_factorisation = false, has_nested_batch = false, has_matrix_product_in_loop = false;
  /// Those of the longest nest of loops.
  double trips = 1;
  int widest_float = itemsize(f32);
  std::int64_t longest_last_axis = 1;

  int vector_lanes(const Setting& setting) const {
    return setting.target.vector_bytes / widest_float;
  }
  /// `own_trips` are those of the loops around the equation, if there are any.
  void add(const ir::Program& program, const Equation& equation, const Setting& setting,
           std::optional<double> own_trips = {});
};

bool moves_elements(const ir::Program& program, const Equation& equation) {
  const ir::Op& op = equation.op;
  if (op.family() != ir::Family::kElementwise) {
    return !equation.inputs.empty() && !op.is(ir::kReshape) && !op.is(ir::kBroadcast) &&
           op.family() != ir::Family::kControl && op.family() != ir::Family::kHost;
  }
  return std::ranges::any_of(equation.inputs, [&](Var var) {
    const std::int64_t size = program.type(var).size();
    return size > 1 && size < program.type(equation.outputs[0]).size();
  });
}

const ir::Type& largest_array(const ir::Program& program, const Equation& equation) {
  const bool reads_little = equation.op.is(ir::kGather);
  return program.type(std::ranges::max(
      reads_little ? equation.outputs : detail::joined(equation.outputs, equation.inputs), {},
      [&](Var var) { return program.type(var).size(); }));
}

bool is_ragged(const ir::Program& program, const Equation& equation, const Setting& setting) {
  if (equation.outputs.empty() || !moves_elements(program, equation)) return false;
  const auto& [dtype, shape] = largest_array(program, equation);
  int last = shape.size() - 1;
  while (last > 0 && shape[last] == 1) --last;
  if (last < 0 || ir::product(shape) % setting.rows != 0 || shape[last] == setting.rows ||
      shape[last] > kMaxShortRow) {
    return false;
  }
  const auto has_that_axis = [&](Var var) {
    const Shape& own = program.type(var).shape;
    return own.size() != shape.size() || own[last] == shape[last];
  };
  return shape[last] * itemsize(dtype) % setting.target.vector_bytes != 0 ||
         (equation.op.family() == ir::Family::kShape &&
          !std::ranges::all_of(detail::joined(equation.inputs, equation.outputs), has_that_axis));
}

/// Whether it is a batch along several short axes, as nested `vmap`s make. One of them can be the
/// rows, unless there is enough work for threads.
bool is_nested_batch(const ir::Type& type) {
  return type.rank() > 4 && type.shape.back() <= kMaxShuffledStride &&
         type.size() >= kMinUnrolledRuns && type.size() <= kChunkSize;
}

void Survey::add(const ir::Program& program, const Equation& equation, const Setting& setting,
                 std::optional<double> own_trips) {
  const ir::Op& op = equation.op;
  for (const Var var : detail::joined(equation.inputs, equation.outputs)) {
    if (program.type(var).dtype == f64) widest_float = itemsize(f64);
  }
  has_factorisation |= is_factorisation_or_solve(op);
  if (op.family() == ir::Family::kElementwise && program.type(equation.outputs[0]).rank() > 0) {
    longest_last_axis = std::max(longest_last_axis, program.type(equation.outputs[0]).shape.back());
  }
  if (is_ragged(program, equation, setting)) {
    ++(own_trips ? ragged_in_loops : ragged);
    has_nested_batch |= is_nested_batch(largest_array(program, equation));
  }
  if (op.is(ir::kDot)) {
    const auto [batch, m, n, k] = ir::dot_sizes(program, equation);
    has_matrix_product_in_loop |= own_trips && std::min({m, n, k}) > 1;
  }
  if (ir::is_loop(op)) {
    own_trips = own_trips.value_or(1) *
                (op.is(ir::kScan) ? static_cast<double>(op.as<ir::Scan>().length) : kAssumedTrips);
    trips = std::max(trips, *own_trips);
  }
  for (const ir::Program& body : op.programs()) {
    const ir::Invariants hoisted(body, constants_of(op).value_or(0));
    for (const Equation& inner : body.equations()) {
      if (!hoisted.contains(inner)) add(body, inner, setting, own_trips);
    }
  }
}

/// The code takes longer to compile, so it must run often enough.
bool runs_often(const Survey& survey, const Setting& setting) {
  const double runs = static_cast<double>(setting.rows) * survey.trips;
  return setting.is_in_loop || survey.has_nested_batch ||
         runs >= (survey.trips > 1 ? kAssumedTrips : kMinUnrolledRuns);
}

bool promises_gain(const Region& region, const Survey& survey, const Setting& setting) {
  if (setting.rows == 1) return survey.has_factorisation || survey.has_matrix_product_in_loop;
  // So few rows would fill less of a vector than the arrays' own last axes do.
  if (setting.rows <
      std::min<std::int64_t>(survey.longest_last_axis, survey.vector_lanes(setting))) {
    return false;
  }
  if (survey.has_factorisation || survey.ragged_in_loops > 0) return true;
  // Fusion would divide to find each element of short rows that are flattened into a concatenation.
  const bool has_pieces = region.pieces.size() > region.outputs.size();
  return (setting.rows >= kMinShortRows || survey.has_nested_batch) &&
         survey.ragged >= (has_pieces ? 1 : kMinRaggedEquations);
}

/// Whether it would store much more than it reads, only for a sum over the rows to read that again.
/// Fusion and tiling add such terms up as they compute them.
bool stores_terms(const ir::Program& program, const Region& region) {
  std::int64_t excess = 0;
  for (const Var input : region.inputs) excess -= 2 * program.type(input).bytes();
  for (const Equation& equation : program.equations()) {
    if (!equation.op.is(ir::kReduceSum) && !equation.op.is(ir::kDot)) continue;
    if (std::ranges::count(region.own, &equation) > 0) continue;
    for (const Var input : equation.inputs) {
      if (std::ranges::count(region.outputs, input) > 0) excess += program.type(input).bytes();
    }
  }
  return excess > 0;
}

/// A region's program for one row, as `unroll` takes it.
struct OneRow {
  ir::Program program;
  std::vector<Placement> arrays;
};

Placement placement(int buffer, std::int64_t offset, const Shape& shape, int row_axis,
                    std::int64_t rows) {
  const Dims strides = ir::strides_of(shape);
  return {buffer, offset, row_axis < 0 ? 0 : strides[row_axis] * (shape[row_axis] / rows), strides};
}

/// Each equation lets the rows pass. This checks that they all agree on which axes those are.
std::optional<ir::Cut> cut_into_rows(const ir::OpLabels& labels, const Region& region,
                                     std::int64_t rows) {
  ir::Cut cut{detail::Mask(labels.labels.size()), 1, rows};
  for (std::size_t i = 0; i < region.pieces.size(); ++i) {
    if (region.pieces[i].row_axis < 0) continue;
    const std::int64_t label = labels.results[i][region.pieces[i].row_axis];
    if (labels.labels[label].role != ir::Role::kPasses || labels.labels[label].units % rows != 0) {
      return std::nullopt;
    }
    cut.labels[label] = true;
  }
  const auto is_cut_twice = [&](const Dims& array) {
    return std::ranges::count_if(array, [&](std::int64_t label) { return cut.cuts(label); }) > 1;
  };
  if (std::ranges::any_of(detail::joined(labels.operands, labels.results), is_cut_twice)) {
    return std::nullopt;
  }
  return rows == 1 || detail::count_flags(cut.labels) > 0 ? std::optional(cut) : std::nullopt;
}

/// The program for the region's pieces. Each use of an input is an input of its own, so that x -
/// x[i] can read x both by rows and whole. `buffers` gets the number of each among the region's
/// inputs.
ir::Program with_input_for_each_use(const ir::Program& program, const Region& region,
                                    std::vector<int>& buffers) {
  ir::Rewriter rewriter;
  std::map<Var, Var> names;
  const auto use = [&](Var var) {
    if (names.contains(var)) return names[var];
    buffers.push_back(
        static_cast<int>(std::ranges::find(region.inputs, var) - region.inputs.begin()));
    return rewriter.add_input(program.type(var));
  };
  for (const Equation* equation : region.equations) {
    const ir::Vars results = rewriter.add_all(equation->op, detail::each(equation->inputs, use));
    for (std::size_t i = 0; i < results.size(); ++i) names[equation->outputs[i]] = results[i];
  }
  const ir::Vars pieces =
      detail::each(region.pieces, [&](const Piece& piece) { return names[piece.var]; });
  return ir::eliminate_dead_code(std::move(rewriter).finish(pieces));
}

std::optional<OneRow> one_row_of(const ir::Program& program, const Region& region,
                                 std::int64_t rows) {
  std::vector<int> buffers;
  const ir::Program whole = with_input_for_each_use(program, region, buffers);
  const std::vector<ir::Type> types = whole.input_types();
  const ir::Op call = ir::Op(ir::kCall).with_programs({whole});
  const ir::OpLabels labels = ir::label_axes(call, types);
  const std::optional<ir::Cut> cut = cut_into_rows(labels, region, rows);
  if (!cut) return std::nullopt;

  ir::Rewriter rewriter;
  const Var row = rewriter.add_input({i64, {}});
  ir::Vars inputs;
  std::vector<Placement> arrays;
  for (std::size_t i = 0; i < types.size(); ++i) {
    const auto& [dtype, shape] = types[i];
    inputs.push_back(rewriter.add_input({dtype, cut->part_of(shape, labels.operands[i])}));
    arrays.push_back(placement(buffers[i], 0, shape, cut->axis_in(labels.operands[i]), rows));
  }
  for (std::size_t i = 0; i < region.pieces.size(); ++i) {
    const Piece& piece = region.pieces[i];
    arrays.push_back(placement(static_cast<int>(region.inputs.size()) + piece.output, piece.offset,
                               program.type(piece.var).shape, cut->axis_in(labels.results[i]),
                               rows));
  }
  const ir::Vars outputs = rows == 1 ? rewriter.call(whole, inputs)
                                     : ir::add_part(rewriter, call, labels, *cut, inputs, row);
  return OneRow{std::move(rewriter).finish(outputs), std::move(arrays)};
}

/// Gives more and more axes loops, until the code is short enough.
std::optional<Kernel> shortest_kernel(const OneRow& row, std::int64_t rows, int vector_lanes) {
  std::optional<Kernel> best;
  for (const int max_axis : {32, 16, 8}) {
    try {
      Graph graph(rows == 1 ? vector_lanes : 1);
      unroll(graph, row.program, row.arrays, max_axis);
      Kernel kernel(std::move(graph), rows, vector_lanes);
      // Loops cost loads and stores, which a slightly shorter code does not repay.
      if (!best || 4 * kernel.length < 3 * best->length) best = std::move(kernel);
    } catch (const TooLarge&) {
      continue;
    }
    if (best->length <= kGoodUnrolledLength) break;
  }
  return best && best->length <= kMaxUnrolledLength ? std::move(best) : std::nullopt;
}

}  // namespace

Dims batches_worth_trying(const ir::Program& program, const Target& target, bool is_in_loop) {
  std::set<std::int64_t, std::greater<>> of_loops, others;
  std::map<std::int64_t, int> ragged;
  bool suits_one_row = false;
  for (const Equation& equation : program.equations()) {
    const ir::Op& op = equation.op;
    if (ir::is_loop(op)) {
      if (!can_unroll(program, equation)) continue;
      suits_one_row = true;
      for (const ir::Type& type : op.programs().back().output_types()) {
        of_loops.insert(type.shape.begin(), type.shape.end());
      }
    } else if (is_factorisation_or_solve(op)) {
      suits_one_row |= is_in_loop;
      const Shape& shape = program.type(equation.outputs[0]).shape;
      others.insert(shape.begin(), shape.end() - 2);
    } else if (!equation.outputs.empty() && largest_array(program, equation).rank() > 1) {
      const std::int64_t rows = std::ranges::max(largest_array(program, equation).shape);
      const bool is_batch =
          rows >= kMinShortRows || is_nested_batch(largest_array(program, equation));
      if (!is_batch || !is_ragged(program, equation, {target, rows, is_in_loop})) continue;
      if (++ragged[rows] >= kMinRaggedEquations) others.insert(rows);
    }
  }
  Dims batches;
  for (const std::int64_t rows : detail::joined(of_loops, others)) {
    if (rows >= kMinLaneRows && !ir::contains(batches, rows)) batches.push_back(rows);
  }
  if (suits_one_row) batches.push_back(1);
  return batches;
}

std::optional<Kernel> kernel_if_better(const ir::Program& program, const Region& region,
                                       const Setting& setting) {
  Survey survey;
  for (const Equation* equation : region.equations) survey.add(program, *equation, setting);
  if (region.pieces.empty() || !runs_often(survey, setting) ||
      !promises_gain(region, survey, setting))
    return std::nullopt;
  const bool is_plain = survey.trips == 1 && !survey.has_factorisation;
  if (is_plain && stores_terms(program, region)) return std::nullopt;
  const std::optional<OneRow> row = one_row_of(program, region, setting.rows);
  if (!row) return std::nullopt;
  std::optional<Kernel> kernel = shortest_kernel(*row, setting.rows, survey.vector_lanes(setting));
  // What the rows share is done again by each block, with no vectors.
  if (kernel && setting.rows > 1 && kernel->shared_work > 2 * kernel->own_work) return std::nullopt;
  // An instruction takes about 0.1 ms to compile, which long code repays only by running often.
  const bool runs_once = survey.trips == 1 && !setting.is_in_loop;
  if (kernel && runs_once && kernel->length > std::max(kGoodUnrolledLength, setting.rows))
    return std::nullopt;
  return kernel;
}

}  // namespace weft::lowering::unrolled
