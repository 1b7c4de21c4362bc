// Sparse matrices, and Jacobians and Hessians that compute only their entries. See docs/sparse.md.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <type_traits>
#include <utility>

#include "weft/core/array.h"
#include "weft/core/tree.h"
#include "weft/transforms/grad.h"
#include "weft/transforms/jit.h"

namespace weft::sparse {

/// Where a matrix has its entries. Immutable and cheap to copy.
class Pattern {
 public:
  /// No pattern yet, as an unassigned `Array` has no value.
  Pattern() = default;
  /// Internal, since it checks nothing. Use `from_triplets`.
  Pattern(Array rows, Array columns, Shape shape);

  /// The row and the column of each entry.
  Array rows(Location location = Location::current()) const;
  Array columns(Location location = Location::current()) const;
  const Shape& shape(Location location = Location::current()) const;

  /// The same shape, and the same entries in the same order.
  bool operator==(const Pattern& other) const;

  /// What `io::save` and `io::load` put in its place.
  struct Saved {
    Array rows, columns, shape;
  };
  Saved saved_arrays() const;
  static Pattern from_saved_arrays(const Saved& saved);

 private:
  struct Parts;
  const Parts& parts(Location location) const;
  std::shared_ptr<const Parts> parts_;
};

/// A tree whose only leaf is `values`, so `grad` gives a matrix of the same pattern.
struct Matrix {
  /// One for each entry. Leading axes, such as `vmap` adds, are a batch of matrices.
  Array values;
  Static<Pattern> pattern;

  Array rows(Location location = Location::current()) const { return pattern->rows(location); }
  Array columns(Location location = Location::current()) const {
    return pattern->columns(location);
  }
  const Shape& shape(Location location = Location::current()) const {
    return pattern->shape(location);
  }
};

/// The matrix with `values[k]` at (`rows[k]`, `columns[k]`). The entries keep their order, and a
/// repeated one is added to its first. An index that is out of range throws.
Matrix from_triplets(Operand rows, Operand columns, Operand values, const Shape& shape);

Array to_dense(const Matrix& a, Location location = Location::current());
Matrix transpose(const Matrix& a, Location location = Location::current());

/// The product with a dense vector or dense matrices, as `weft::matmul` gives it.
Array matmul(const Matrix& a, Operand x);
Array matmul(Operand x, const Matrix& a);

}  // namespace weft::sparse

namespace weft::detail {

sparse::Matrix sparse_jacobian(const FlatFunction& f, std::span<const Array> primals);
sparse::Matrix sparse_hessian(const FlatFunction& f, std::span<const Array> primals);

/// A kind of `Derivative`.
template <bool kIsHessian>
struct SparseDerivative {
  static constexpr const char* kName = kIsHessian ? "sparse::hessian" : "sparse::jacobian";

  template <class Input, class Result>
  static sparse::Matrix of(const FlatFunction& f, const Input& input,
                           const std::optional<Result>& /*result*/, GradOptions /*options*/) {
    static_assert(!kIsHessian || std::is_same_v<Result, Array> || std::is_same_v<Result, Refused>,
                  "The function of sparse::hessian must return a scalar Array.");
    return (kIsHessian ? sparse_hessian : sparse_jacobian)(f, tree_leaves(input));
  }
};

/// The cache of traces keeps each pattern and its colouring with the code.
template <class Kind, std::size_t... kChosen, class F>
auto staged_derivative(F f, Location location) {
  auto derivative = derivative_of<Kind, kChosen...>(std::move(f), location);
  return Jitted<decltype(derivative)>(std::move(derivative), {}, {.site = {Kind::kName, location}});
}

}  // namespace weft::detail

namespace weft::sparse {

/// The Jacobian in the first argument, or in those that the template arguments number. Its rows are
/// the elements of the result and its columns those of the argument, as `tree_ravel` orders them.
/// It is traced and compiled as by `jit`, and its pattern holds for all values of the arguments.
template <std::size_t... kArguments, class F = detail::UnaryOperation>
auto jacobian(F f, Location location = Location::current()) {
  return detail::staged_derivative<detail::SparseDerivative<false>, kArguments...>(std::move(f),
                                                                                   location);
}

/// The same for the second derivatives of a function that gives a float scalar.
template <std::size_t... kArguments, class F = detail::UnaryOperation>
auto hessian(F f, Location location = Location::current()) {
  return detail::staged_derivative<detail::SparseDerivative<true>, kArguments...>(std::move(f),
                                                                                  location);
}

}  // namespace weft::sparse
