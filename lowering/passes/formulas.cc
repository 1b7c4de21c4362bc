#include "weft/lowering/passes/formulas.h"

#include <cmath>
#include <utility>

#include "weft/base/lists.h"
#include "weft/ir/dims.h"
#include "weft/lowering/thresholds.h"

namespace weft::lowering {
namespace {

int axis_number(Symbol matrices, Along axis) {
  return matrices.type().rank() - static_cast<int>(axis);
}

Shape line_shape(Symbol matrices, Along axis) {
  Shape shape = matrices.type().shape;
  shape[axis_number(matrices, axis)] = 1;
  return shape;
}

}  // namespace

ir::Var stored(ir::Rewriter& rewriter, ir::Var value) {
  const ir::Var array = rewriter.unwritten(rewriter.type(value));
  return rewriter.write_block(array, value, 0, rewriter.constant({i64, 0}));
}

ir::Vars vars_of(std::span<const Symbol> symbols) {
  return detail::each(symbols, [](Symbol symbol) { return symbol.var; });
}

Symbols symbols_of(ir::Rewriter* rewriter, const ir::Vars& vars) {
  return detail::each(vars, [&](ir::Var var) { return Symbol{rewriter, var}; });
}

std::int64_t count_lines(Symbol matrices, Along axis) {
  return matrices.type().shape[axis_number(matrices, axis)];
}

Symbol filled_matrices(Symbol batch, DType dtype, std::int64_t rows, std::int64_t columns,
                       double value) {
  const Shape shape = ir::subrange(batch.type().shape, 0, batch.type().rank() - 2);
  return {batch.rewriter,
          batch.rewriter->filled({dtype, ir::join(shape, {rows, columns})}, ir::Scalar::of(value))};
}

// A line of joined arrays is taken from the one that has it. So a solve reads the elements of an
// unrolled factorisation themselves, and the matrix of them need never be stored.
Symbol line_of(Symbol matrices, Along axis, std::int64_t index) {
  ir::Rewriter& rewriter = *matrices.rewriter;
  const int number = axis_number(matrices, axis);
  const ir::Equation* producer = rewriter.producer(matrices.var);
  if (producer && producer->op.is(ir::kConcatenate) &&
      producer->op.as<ir::Concatenate>().axis == number) {
    for (const ir::Var piece : producer->inputs) {
      const std::int64_t lines = rewriter.type(piece).shape[number];
      if (index < lines) return line_of({&rewriter, piece}, axis, index);
      index -= lines;
    }
  }
  return {&rewriter, rewriter.slice_axis(matrices.var, number, index, 1)};
}

Symbol line_of(Symbol matrices, Along axis, Symbol index) {
  const ir::Windows line{
      .axes = {axis_number(matrices, axis)}, .window = line_shape(matrices, axis), .clamp = true};
  return matrices.apply(ir::kGather(line), index);
}

Symbol element_of(Symbol matrices, std::int64_t row, std::int64_t column) {
  return line_of(line_of(matrices, Along::kRows, row), Along::kColumns, column);
}

// Unlike a sum, a maximum keeps -0.
Symbol flagged_line(Symbol matrices, Along axis, Symbol flags) {
  if (is_complex(matrices.type().dtype)) {
    const Symbol re = flagged_line(matrices.apply(ir::kReal), axis, flags);
    return re.apply(ir::kToComplex, flagged_line(matrices.apply(ir::kImag), axis, flags));
  }
  return fold_lines(ir::kReduceMax, choice(flags, matrices, matrices.constant(-INFINITY)), axis);
}

Symbol lines_at(Symbol matrices, Along axis, Symbol positions) {
  const int number = axis_number(matrices, axis), rank = matrices.type().rank();
  const std::int64_t count = positions.type().size();
  const Shape others = ir::drop(matrices.type().shape, {number});
  return line_of(matrices, axis, positions.reshape({count}))
      .reshape(ir::inserted(others, 0, count))
      .apply(ir::kTranspose({ir::inserted(Dims::range(1, rank), number, 0)}));
}

Symbol with_line(Symbol matrices, Along axis, Symbol index, Symbol line) {
  return {matrices.rewriter, matrices.rewriter->write_block(
                                 matrices.var, line.var, axis_number(matrices, axis), index.var)};
}

Symbol from_lines(std::span<const Symbol> lines, Along axis) {
  if (lines.size() == 1) return lines[0];
  if (std::ssize(lines) > kMaxFusedConcatenation) {
    const std::size_t half = lines.size() / 2;
    const Symbol halves[] = {from_lines(lines.first(half), axis),
                             from_lines(lines.subspan(half), axis)};
    return from_lines(halves, axis);
  }
  ir::Rewriter* rewriter = lines[0].rewriter;
  return {rewriter, rewriter->add(ir::kConcatenate({axis_number(lines[0], axis)}), vars_of(lines))};
}

Symbol transposed(Symbol matrices) {
  const int rank = matrices.type().rank();
  return matrices.apply(ir::kTranspose({ir::join(Dims::range(0, rank - 2), {rank - 1, rank - 2})}));
}

Symbol fold_lines(const ir::PrimitiveWith<ir::Reduce>& reduction, Symbol matrices, Along axis) {
  return matrices.apply(reduction({{axis_number(matrices, axis)}}))
      .reshape(line_shape(matrices, axis));
}

Symbol row_numbers(Symbol matrices) {
  const ir::Op iota = ir::kIota({i64, {count_lines(matrices, Along::kRows), 1}, 0});
  return {matrices.rewriter, matrices.rewriter->add(iota, {})};
}

Symbol column_numbers(Symbol matrices) {
  const ir::Op iota = ir::kIota({i64, {1, count_lines(matrices, Along::kColumns)}, 1});
  return {matrices.rewriter, matrices.rewriter->add(iota, {})};
}

// The trip is one more carry, because `expand_scans` has run.
Symbols counted_loop(std::int64_t trips, const Symbols& constants, const Symbols& carries,
                     const LoopBody& body) {
  ir::Rewriter inner;
  inner.set_location(detail::current_site().location);
  const auto as_input = [&](Symbol outer) { return Symbol{&inner, inner.add_input(outer.type())}; };
  const Symbols inner_constants = detail::each(constants, as_input);
  const Symbols inner_carries = detail::each(carries, as_input);
  const Symbol trip{&inner, inner.add_input({i64, {}})};
  Symbols next = body(inner_constants, inner_carries, trip);
  next.push_back(trip + 1);

  ir::Rewriter* outer = carries[0].rewriter;
  ir::Vars operands = vars_of(detail::joined(constants, carries));
  operands.push_back(outer->constant({i64, 0}));
  const ir::Op loop = ir::kScan({std::ssize(constants), std::ssize(next), trips})
                          .with_programs({std::move(inner).finish(vars_of(next))});
  ir::Vars results = outer->add_all(loop, operands);
  results.pop_back();
  return symbols_of(outer, results);
}

Symbols repeat_while(const WhilePart& test, const Symbols& constants, const Symbols& carries,
                     const WhilePart& body) {
  const Symbols operands = detail::joined(constants, carries);
  const auto types = detail::each(operands, [](Symbol operand) { return operand.type(); });
  const std::int64_t count = std::ssize(constants);
  const auto trace = [&](const WhilePart& part) {
    return program_of(types, [&](const Symbols& inputs) {
      return part(detail::before(inputs, count), detail::from(inputs, count));
    });
  };
  ir::Rewriter* outer = carries[0].rewriter;
  const ir::Op loop = ir::kWhile({count}).with_programs({trace(test), trace(body)});
  return symbols_of(outer, outer->add_all(loop, vars_of(operands)));
}

Symbols call(const ir::Program& program, const Symbols& inputs) {
  return symbols_of(inputs[0].rewriter, inputs[0].rewriter->call(program, vars_of(inputs)));
}

ir::Program program_of(std::span<const ir::Type> inputs,
                       const std::function<Symbols(const Symbols& inputs)>& f) {
  ir::Rewriter rewriter;
  rewriter.set_location(detail::current_site().location);
  ir::Vars outputs = vars_of(f(symbols_of(&rewriter, rewriter.add_inputs(inputs))));
  return std::move(rewriter).finish(std::move(outputs));
}

}  // namespace weft::lowering
