#include "weft/lowering/unrolled/eliminate.h"

#include <cmath>
#include <utility>

#include "weft/base/lists.h"
#include "weft/ir/dims.h"
#include "weft/ir/factorisations.h"
#include "weft/lowering/unrolled/compute.h"

namespace weft::lowering::unrolled {
namespace {

using Row = Nodes;
using Matrix = std::vector<Row>;

Matrix transposed(const Matrix& a) {
  Matrix result(a[0].size());
  for (const Row& row : a) {
    for (std::size_t j = 0; j < row.size(); ++j) result[j].push_back(row[j]);
  }
  return result;
}

/// It works on whole rows, which may be vectors. Elements that no result needs never reach the
/// code.
class Eliminator {
 public:
  explicit Eliminator(Graph& graph) : graph_(graph) {}

  Matrix cholesky(const Matrix& a) {
    const auto n = std::ssize(a);
    const NodeId half = graph_.constant_like(a[0][0], 0.5), zero = graph_.constant_like(half, 0);
    const auto mean = [&](NodeId x, NodeId y) {
      return graph_.multiply_add(x, half, graph_.apply(ir::kMul, {y, half}));
    };
    Matrix l(n, Row(n, zero));
    NodeId has_failed = graph_.constant(ir::Scalar::of(false));
    for (int j = 0; j < n; ++j) {
      for (int i = j; i < n; ++i) {
        NodeId rest = i == j ? a[i][i] : mean(a[i][j], a[j][i]);
        for (int p = 0; p < j; ++p) rest = graph_.multiply_add(negated(l[i][p]), l[j][p], rest);
        l[i][j] =
            i == j ? graph_.apply(ir::kSqrt, {rest}) : graph_.apply(ir::kDiv, {rest, l[j][j]});
        if (i > j) continue;
        has_failed =
            graph_.apply(ir::kOr, {has_failed, graph_.apply(ir::kLessEqual, {rest, zero})});
      }
    }
    const NodeId nan = graph_.constant_like(zero, NAN);
    for (int i = 0; i < n; ++i) {
      for (int j = 0; j <= i; ++j) l[i][j] = select(has_failed, nan, l[i][j]);
    }
    return l;
  }

  /// LAPACK's factors of the transpose. Each row may have another pivot, so selections swap them.
  std::pair<Matrix, Row> lu(const Matrix& stored) {
    Matrix a = transposed(stored);
    Row pivots;
    const NodeId zero = graph_.constant_like(a[0][0], 0), one = graph_.constant_like(zero, 1);
    for (int k = 0; k < std::ssize(a); ++k) {
      pivots.push_back(largest_in_column(a, k));
      swap_rows(a, k, pivots[k]);
      // A pivot of 0 leaves the other rows as they are.
      const NodeId is_zero = graph_.apply(ir::kEqual, {a[k][k], zero});
      const NodeId divisor = select(is_zero, one, a[k][k]);
      const Row top =
          on_rows(a[k], a[k], [&](NodeId x, NodeId) { return select(is_zero, zero, x); });
      for (int i = k + 1; i < std::ssize(a); ++i) {
        const NodeId factor = graph_.apply(ir::kDiv, {a[i][k], divisor});
        const Row rest = minus_multiple(a[i], select(is_zero, zero, factor), top);
        a[i][k] = factor;
        std::copy(rest.begin() + k + 1, rest.end(), a[i].begin() + k + 1);
      }
    }
    return {transposed(a), pivots};
  }

  Matrix triangular_solve(const ir::Solve& solve, const Matrix& a, Matrix b) {
    const auto n = std::ssize(a);
    const auto row_at = [&](int step) {
      return solve.lower != solve.transpose ? step : n - 1 - step;
    };
    for (int step = 0; step < n; ++step) {
      const auto i = row_at(step);
      for (int earlier = 0; earlier < step; ++earlier) {
        const auto j = row_at(earlier);
        b[i] = minus_multiple(b[i], solve.transpose ? a[j][i] : a[i][j], b[j]);
      }
      if (solve.unit_diagonal) continue;
      b[i] = on_rows(b[i], b[i],
                     [&](NodeId x, NodeId) { return graph_.apply(ir::kDiv, {x, a[i][i]}); });
    }
    return b;
  }

  Matrix lu_solve(bool transpose, const Matrix& factors, const Row& pivots, Matrix b) {
    const ir::Solve with_u{.transpose = transpose, .lower = true};
    const ir::Solve with_l{.transpose = transpose, .unit_diagonal = true};
    const auto n = static_cast<int>(b.size());
    if (transpose) {
      for (int i = 0; i < n; ++i) swap_rows(b, i, pivots[i]);
      return triangular_solve(with_u, factors, triangular_solve(with_l, factors, b));
    }
    b = triangular_solve(with_l, factors, triangular_solve(with_u, factors, b));
    for (int i = n - 1; i >= 0; --i) swap_rows(b, i, pivots[i]);
    return b;
  }

 private:
  NodeId negated(NodeId x) { return graph_.apply(ir::kNeg, {x}); }
  NodeId select(NodeId test, NodeId a, NodeId b) { return graph_.apply(ir::kSelect, {test, a, b}); }
  /// Pivots count from 1.
  NodeId pivot_for(int row) { return graph_.constant(ir::Scalar::of(row + 1)); }

  template <class F>
  Row on_rows(const Row& a, const Row& b, const F& f) {
    Row result;
    for (const int width : group_widths(graph_, {a.size()})) {
      const auto first = std::ssize(result);
      const NodeId x = graph_.join(detail::part(a, first, width));
      const NodeId node = f(x, graph_.join(detail::part(b, first, width)));
      for (int lane = 0; lane < width; ++lane) result.push_back(graph_.lane(node, lane));
    }
    return result;
  }

  /// a - factor b.
  Row minus_multiple(const Row& a, NodeId factor, const Row& b) {
    const NodeId minus = negated(factor);
    return on_rows(a, b, [&](NodeId x, NodeId y) { return graph_.multiply_add(minus, y, x); });
  }

  /// The first of the largest elements from the diagonal down.
  NodeId largest_in_column(const Matrix& a, int k) {
    NodeId pivot = pivot_for(k), largest = graph_.apply(ir::kAbs, {a[k][k]});
    for (int i = k + 1; i < std::ssize(a); ++i) {
      const NodeId size = graph_.apply(ir::kAbs, {a[i][k]});
      const NodeId is_larger = graph_.apply(ir::kLess, {largest, size});
      pivot = select(is_larger, pivot_for(i), pivot);
      largest = select(is_larger, size, largest);
    }
    return pivot;
  }

  /// Swaps row k with the pivot's, which is not above it.
  void swap_rows(Matrix& a, int k, NodeId pivot) {
    const Row top = a[k];
    for (int i = k + 1; i < std::ssize(a); ++i) {
      const NodeId is_pivot = graph_.apply(ir::kEqual, {pivot, pivot_for(i)});
      const auto choose = [&](NodeId x, NodeId y) { return select(is_pivot, x, y); };
      a[k] = on_rows(a[i], a[k], choose);
      a[i] = on_rows(top, a[i], choose);
    }
  }

  Graph& graph_;
};

Row row_at(const Elements& array, const Position& outer) {
  Row row;
  Position at = detail::joined(outer, Position(1));
  for (; at.back().constant < array.type.shape.back(); ++at.back().constant) {
    row.push_back(array.broadcast_at(at));
  }
  return row;
}

Matrix matrix_at(const Elements& array, const Position& item) {
  Matrix matrix;
  for (std::int64_t i = 0; i < array.type.shape[array.type.rank() - 2]; ++i) {
    matrix.push_back(row_at(array, detail::joined(item, Position{i})));
  }
  return matrix;
}

/// The results for one item of the batch.
std::vector<Matrix> eliminate_one(Graph& graph, const ir::Op& op, const Operands& operands,
                                  const Position& item) {
  Eliminator eliminator(graph);
  const auto matrix = [&](int i) { return matrix_at(operands[i], item); };
  if (op.is(ir::kCholesky)) return {eliminator.cholesky(matrix(0))};
  if (op.is(ir::kLu)) {
    const auto [factors, pivots] = eliminator.lu(matrix(0));
    return {factors, Matrix{pivots}};
  }
  const auto& solve = op.as<ir::Solve>();
  if (op.is(ir::kTriangularSolve))
    return {eliminator.triangular_solve(solve, matrix(0), matrix(1))};
  return {eliminator.lu_solve(solve.transpose, matrix(1), row_at(operands[2], item), matrix(3))};
}

}  // namespace

bool is_factorisation_or_solve(const ir::Op& op) {
  return op.is(ir::kCholesky) || op.is(ir::kLu) || op.is(ir::kTriangularSolve) ||
         op.is(ir::kLuSolve);
}

Operands eliminate(Graph& graph, const ir::Op& op, const Operands& operands,
                   std::span<const ir::Type> types) {
  std::vector<Nodes> nodes(types.size());
  for (const Position& item : positions_in(ir::subrange(types[0].shape, 0, types[0].rank() - 2))) {
    const std::vector<Matrix> matrices = eliminate_one(graph, op, operands, item);
    for (std::size_t i = 0; i < nodes.size(); ++i) {
      for (const Row& row : matrices[i]) nodes[i].insert(nodes[i].end(), row.begin(), row.end());
    }
  }
  Operands results;
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    results.push_back(Computed{types[i].shape, nodes[i]}.as_elements(graph, types[i]));
  }
  return results;
}

}  // namespace weft::lowering::unrolled
