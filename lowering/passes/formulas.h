// What expansions are written with, so that they read like their mathematics.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "weft/ir/passes/rewriter.h"
#include "weft/ir/primitives.h"

namespace weft::lowering {

/// A variable of the new program. Its operators add equations, and a C++ number beside it takes its
/// dtype.
struct Symbol {
  template <class... Others>
  Symbol apply(const ir::Op& op, const Others&... others) const {
    return {rewriter, rewriter->add(op, {var, operand(others)...})};
  }
  ir::Var operand(Symbol other) const { return other.var; }
  ir::Var operand(double value) const { return constant(value).var; }
  Symbol constant(double value) const {
    return {rewriter, rewriter->constant(ir::Scalar::of(value).astype(type().dtype))};
  }

  Symbol operator+(auto other) const { return apply(ir::kAdd, other); }
  Symbol operator-(auto other) const { return apply(ir::kSub, other); }
  Symbol operator*(auto other) const { return apply(ir::kMul, other); }
  Symbol operator/(auto other) const { return apply(ir::kDiv, other); }
  Symbol operator<(auto other) const { return apply(ir::kLess, other); }
  Symbol operator<=(auto other) const { return apply(ir::kLessEqual, other); }
  Symbol operator&(Symbol other) const { return apply(ir::kAnd, other); }
  Symbol operator|(Symbol other) const { return apply(ir::kOr, other); }
  Symbol equals(auto other) const { return apply(ir::kEqual, other); }

  ir::Type type() const { return rewriter->type(var); }
  Symbol reshape(const Shape& shape) const { return {rewriter, rewriter->reshape(var, shape)}; }
  Symbol astype(DType dtype) const { return {rewriter, rewriter->convert(var, dtype)}; }
  /// An array of the same type.
  Symbol filled_with(double value) const {
    return {rewriter, rewriter->filled(type(), ir::Scalar::of(value))};
  }

  ir::Rewriter* rewriter;
  ir::Var var;
};

using Symbols = std::vector<Symbol>;

/// The value, written into an array of its own. Fusion never inlines it through that scatter.
ir::Var stored(ir::Rewriter& rewriter, ir::Var value);

ir::Vars vars_of(std::span<const Symbol> symbols);
Symbols symbols_of(ir::Rewriter* rewriter, const ir::Vars& vars);

inline Symbol choice(Symbol condition, Symbol if_true, Symbol if_false) {
  return condition.apply(ir::kSelect, if_true, if_false);
}

/// Halving first keeps the sum in range.
inline Symbol mean_of(Symbol a, Symbol b) {
  const Symbol half_of_a = a * 0.5;
  return half_of_a + b * 0.5;
}

// Batches of matrices. Every result keeps both axes of a matrix: a row is [batch..., 1, n], a
// column is [batch..., n, 1] and an element is [batch..., 1, 1]. So they all broadcast together.

/// Counted from the last axis.
enum class Along : std::int8_t { kRows = 2, kColumns = 1 };

std::int64_t count_lines(Symbol matrices, Along axis);
/// Matrices of one value, as many as there are in `batch`.
Symbol filled_matrices(Symbol batch, DType dtype, std::int64_t rows, std::int64_t columns,
                       double value);

/// One row or column. Its index is a number, or an i64 that is known at run time.
Symbol line_of(Symbol matrices, Along axis, std::int64_t index);
Symbol line_of(Symbol matrices, Along axis, Symbol index);
Symbol element_of(Symbol matrices, std::int64_t row, std::int64_t column);
/// The one row or column that the bools flag, which may be another in each matrix of floats.
Symbol flagged_line(Symbol matrices, Along axis, Symbol flags);
/// The rows or columns at these i64 positions, which all matrices share.
Symbol lines_at(Symbol matrices, Along axis, Symbol positions);
/// The matrices with one row or column replaced.
Symbol with_line(Symbol matrices, Along axis, Symbol index, Symbol line);
/// Puts rows below each other, or columns side by side.
Symbol from_lines(std::span<const Symbol> lines, Along axis);

Symbol transposed(Symbol matrices);
/// Reduces the rows to one, or the columns.
Symbol fold_lines(const ir::PrimitiveWith<ir::Reduce>& reduction, Symbol matrices, Along axis);
inline Symbol sum_of_lines(Symbol matrices, Along axis) {
  return fold_lines(ir::kReduceSum, matrices, axis);
}
/// The i64 column 0, 1, 2... with the height of these matrices, and the row with their width.
Symbol row_numbers(Symbol matrices);
Symbol column_numbers(Symbol matrices);

/// Gives the next carries. It may use no symbols but its arguments. `trip` is an i64 from 0 on.
using LoopBody =
    std::function<Symbols(const Symbols& constants, const Symbols& carries, Symbol trip)>;
/// Adds a loop, and gives its last carries.
Symbols counted_loop(std::int64_t trips, const Symbols& constants, const Symbols& carries,
                     const LoopBody& body);

/// A `while` loop's test, which gives one bool, or its body.
using WhilePart = std::function<Symbols(const Symbols& constants, const Symbols& carries)>;
Symbols repeat_while(const WhilePart& test, const Symbols& constants, const Symbols& carries,
                     const WhilePart& body);

/// Adds the equations of a program.
Symbols call(const ir::Program& program, const Symbols& inputs);
/// The program that `f` writes for inputs of these types, of which there is at least one.
ir::Program program_of(std::span<const ir::Type> inputs,
                       const std::function<Symbols(const Symbols& inputs)>& f);

}  // namespace weft::lowering
