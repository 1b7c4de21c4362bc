// Between Eigen's matrices and arrays: `array`, `to_eigen`, and matrices of arrays as trees.
// Programs include <weft/eigen.h>.
#pragma once

#include <concepts>
#include <cstdint>
#include <type_traits>
#include <utility>
#include <vector>

#include "weft/core/exchange/matrices.h"
#include "weft/library/eigen/conditions.h"

namespace weft {
namespace detail {

template <class Scalar>
constexpr DType dtype_of_eigen() {
  if constexpr (std::is_same_v<Scalar, Eigen::half>) {
    return f16;
  } else if constexpr (std::is_same_v<Scalar, Eigen::bfloat16>) {
    return bf16;
  } else {
    static_assert(Number<Scalar>, "No dtype holds this matrix's scalar: use its cast<double>().");
    return dtype_of<Scalar>();
  }
}

/// An `Eigen::Matrix` or an `Eigen::Array`, which owns its elements.
template <class T>
concept PlainMatrix = std::is_base_of_v<Eigen::PlainObjectBase<T>, T>;

/// The elements of a matrix of arrays, in row-major order.
struct MatrixParts {
  std::int64_t rows, columns;
  std::vector<Array> elements;
};

template <class Matrix>
MatrixParts parts_of(const Matrix& matrix) {
  MatrixParts parts{matrix.rows(), matrix.cols(), {}};
  parts.elements.reserve(matrix.size());
  for (const Array& element : matrix.template reshaped<Eigen::RowMajor>()) {
    parts.elements.push_back(as_matrix_element(element));
  }
  return parts;
}

template <class Matrix>
Matrix matrix_of(MatrixParts parts) {
  Matrix matrix;
  matrix.resize(parts.rows, parts.columns);
  for (std::int64_t i = 0; i < matrix.size(); ++i) {
    matrix(i / parts.columns, i % parts.columns) = std::move(parts.elements[i]);
  }
  return matrix;
}

/// The same matrix with its elements in memory, which for a block or a map takes no copy.
template <class Expression>
decltype(auto) in_memory(const Expression& expression) {
  if constexpr (std::is_base_of_v<Eigen::DenseBase<Expression>, Expression>) {
    if constexpr ((Expression::Flags & Eigen::DirectAccessBit) != 0 &&
                  requires { expression.data(); }) {
      return expression;
    } else {
      return typename Expression::PlainObject(expression);
    }
  } else if constexpr (requires { expression.toDenseMatrix(); }) {
    return expression.toDenseMatrix();
  } else if constexpr (requires { expression.toDense(); }) {
    return expression.toDense();
  } else {
    return Eigen::MatrixX<typename Expression::Scalar>(expression);
  }
}

template <class Matrix>
Array copy_matrix(const Matrix& matrix, Location location) {
  using Scalar = std::remove_const_t<typename Matrix::Scalar>;
  constexpr bool kIsVector = Matrix::IsVectorAtCompileTime;
  const Shape shape = kIsVector ? Shape{matrix.size()} : Shape{matrix.rows(), matrix.cols()};
  return public_call("array", location, [&] {
    if constexpr (std::is_same_v<Scalar, Array>) {
      return join_elements(parts_of(matrix).elements, shape);
    } else {
      return copy_from_host(
          {dtype_of_eigen<Scalar>(), shape}, matrix.data(),
          kIsVector ? Dims{matrix.innerStride()} : Dims{matrix.rowStride(), matrix.colStride()});
    }
  });
}

/// Any expression as an array, with the line that passed it. A vector of numbers never gets here,
/// because it is a range.
struct FromEigen {
  template <class Expression>
  FromEigen(const Eigen::EigenBase<Expression>& expression, Location caller = Location::current())
      : copy(copy_matrix(in_memory(expression.derived()), caller)), location(caller) {}

  Array copy;
  Location location;
};

template <class Matrix>
  requires requires { Matrix::RowsAtCompileTime; } && PlainMatrix<Matrix> && OfArrays<Matrix>
struct BuiltinTree<Matrix> {
  static MatrixParts flatten(const Matrix& matrix) { return parts_of(matrix); }
  static Matrix unflatten(MatrixParts parts) { return matrix_of<Matrix>(std::move(parts)); }
};

template <int kOptions>
struct BuiltinTree<Eigen::Quaternion<Array, kOptions>> {
  using Quaternion = Eigen::Quaternion<Array, kOptions>;
  using Coefficients = typename Quaternion::Coefficients;
  static const Coefficients& flatten(const Quaternion& rotation) { return rotation.coeffs(); }
  static Quaternion unflatten(const Coefficients& coefficients) { return Quaternion(coefficients); }
};

template <int kDimension, int kMode, int kOptions>
struct BuiltinTree<Eigen::Transform<Array, kDimension, kMode, kOptions>> {
  using Transform = Eigen::Transform<Array, kDimension, kMode, kOptions>;
  using Matrix = typename Transform::MatrixType;
  static const Matrix& flatten(const Transform& transform) { return transform.matrix(); }
  static Transform unflatten(const Matrix& matrix) { return Transform(matrix); }
};

}  // namespace detail

/// A copy of any expression of Eigen's, with its rows and columns. What is a vector by its type has
/// one axis.
inline Array array(detail::FromEigen matrix) { return std::move(matrix.copy); }
/// The same, converted to `dtype`.
template <std::same_as<DType> D>
Array array(const detail::FromEigen& matrix, D dtype) {
  return matrix.copy.astype(dtype, matrix.location);
}
/// The same elements, in row-major order, in another shape.
inline Array array(const detail::FromEigen& matrix, const Shape& shape) {
  return matrix.copy.reshape(shape, matrix.location);
}

/// `x` as an `Eigen::Matrix` or an `Eigen::Array`. Numbers are converted as by `to_vector`. If the
/// scalar is `Array`, `x` may be traced. Throws unless the shape fits.
template <class Matrix>
Matrix to_eigen(Operand x) {
  static_assert(detail::PlainMatrix<Matrix>, "to_eigen gives an Eigen::Matrix or an Eigen::Array.");
  return detail::public_call("to_eigen", x.location(), [&] {
    const auto [rows, columns] =
        detail::extents_within({{Matrix::RowsAtCompileTime, Matrix::ColsAtCompileTime},
                                {Matrix::MaxRowsAtCompileTime, Matrix::MaxColsAtCompileTime}},
                               x);
    if constexpr (detail::OfArrays<Matrix>) {
      return detail::matrix_of<Matrix>({rows, columns, detail::split_elements(x)});
    } else {
      Matrix matrix;
      matrix.resize(rows, columns);
      const auto read = Matrix::IsRowMajor ? detail::copy_to_host : detail::read_columns;
      read(x, detail::dtype_of_eigen<typename Matrix::Scalar>(), matrix.data());
      return matrix;
    }
  });
}

}  // namespace weft
