// <weft/eigen.h>. Templated code is checked against itself on doubles, and its gradient against
// finite differences of that.

#include <complex>
#include <vector>

#include <Eigen/Dense>
#include <Eigen/SparseCore>

#include "tests/support/expect.h"

// Without the header, a vector is a range, and a matrix must not pass for one.
template <class T>
concept IsRead = requires(const T& matrix) { weft::array(matrix); };
static_assert(IsRead<Eigen::Vector3d> && !IsRead<Eigen::Matrix2d> && !IsRead<Eigen::ArrayXXf>);

#include "weft/eigen.h"

namespace weft::testing {
namespace {

using Eigen::Dynamic;
using Eigen::MatrixXd;

TEST(ArrayOfEigen, KeepsRowsAndColumns) {
  const MatrixXd m{{1, 2, 3}, {4, 5, 6}};
  const Array expected = array({{1., 2., 3.}, {4., 5., 6.}});
  EXPECT_TRUE(equals(array(m), expected));
  EXPECT_TRUE(equals(array(Eigen::Matrix<double, 2, 3, Eigen::RowMajor>(m)), expected));
  EXPECT_TRUE(equals(array(m.transpose()), expected.T()));
  EXPECT_TRUE(equals(array(m.rightCols(2)), array({{2., 3.}, {5., 6.}})));
  EXPECT_TRUE(equals(array(m.array() * 2), expected * 2));
  const Eigen::Map<const MatrixXd, 0, Eigen::Stride<1, 2>> map(m.data(), 3, 2);
  EXPECT_TRUE(equals(array(map), expected.T()));
  EXPECT_TRUE(equals(array(m, f32), expected.astype(f32)));
  EXPECT_TRUE(equals(array(m, {3, -1}), expected.reshape({3, 2})));
  EXPECT_TRUE(equals(array(MatrixXd(0, 2)), zeros({0, 2}, f64)));
}

TEST(ArrayOfEigen, OnlyAVectorByTypeHasOneAxis) {
  const MatrixXd m{{1, 2}, {3, 4}};
  EXPECT_TRUE(equals(array(m.row(1)), array({3., 4.})));
  EXPECT_TRUE(equals(array(m.lazyProduct(Eigen::Vector2d(1, 1))), array({3., 7.})));
  EXPECT_TRUE(equals(array(m.leftCols(1)), array({{1.}, {3.}})));
}

TEST(ArrayOfEigen, TakesOtherScalarsAndSpecialMatrices) {
  using Complex = std::complex<float>;
  const Eigen::Matrix2i m{{1, 2}, {0, 4}};
  const Array expected = array({{1, 2}, {0, 4}});
  EXPECT_TRUE(equals(array(m), expected));
  EXPECT_TRUE(equals(array(m.array() > 1), expected > 1));
  EXPECT_TRUE(equals(array(m.cast<Eigen::half>()), expected.astype(f16)));
  EXPECT_TRUE(equals(array(m.cast<Complex>() * Complex(1, 2)), expected * Complex(1, 2)));
  EXPECT_TRUE(equals(array(m.triangularView<Eigen::Lower>()), tril(expected)));
  EXPECT_TRUE(equals(array(m.diagonal().asDiagonal()), array({{1, 0}, {0, 4}})));
  Eigen::SparseMatrix<int> sparse(1, 2);
  sparse.insert(0, 1) = 5;
  EXPECT_TRUE(equals(array(sparse), array({{0, 5}})));
}

TEST(ToEigen, GivesAnyMatrixThatFits) {
  const Array x = arange(6).reshape({2, 3});
  const Eigen::MatrixXi expected{{0, 1, 2}, {3, 4, 5}};
  EXPECT_TRUE(to_eigen<Eigen::MatrixXi>(x) == expected);
  EXPECT_EQ(to_eigen<MatrixXd>(x)(1, 0), 3);
  EXPECT_EQ((to_eigen<Eigen::Array<float, 2, Dynamic, Eigen::RowMajor>>(x)(1, 0)), 3);
  EXPECT_EQ(to_eigen<Eigen::Vector3d>(x[1]).y(), 4);
  EXPECT_EQ(to_eigen<Eigen::RowVector3d>(x[1]).y(), 4);
  EXPECT_EQ(to_eigen<Eigen::VectorXd>(x.reshape({6, 1})).size(), 6);
  EXPECT_EQ(to_eigen<MatrixXd>(x[1]).rows(), 3);
  EXPECT_EQ(to_eigen<MatrixXd>(zeros({0, 2})).cols(), 2);
}

TEST(ToEigen, RefusesOtherShapesAndValuesThatDoNotFit) {
  using Small = Eigen::Matrix<double, Dynamic, 1, 0, 2>;
  EXPECT_ERROR(to_eigen<Eigen::Matrix3d>(zeros({9})), "f32[9] does not fit a matrix of 3 rows");
  EXPECT_ERROR(to_eigen<Eigen::VectorXd>(zeros({1, 3})), "any rows and 1 columns");
  EXPECT_ERROR(to_eigen<Small>(zeros({3})), "at most 2 rows");
  EXPECT_ERROR(to_eigen<MatrixXd>(zeros({1, 2, 2})), "does not fit");
  EXPECT_ERROR(to_eigen<MatrixXd>(to_complex(eye(2), 1)), "is not real");
}

/// `f` is generic, and takes a vector of 6 scalars to one.
template <class F>
void expect_transforms(const F& f) {
  const Eigen::Vector<double, 6> point{0.3, -1.2, 0.7, 2.0, 0.0, -0.4};
  Eigen::Vector<double, 6> slopes;
  for (int i = 0; i < 6; ++i) {
    Eigen::Vector<double, 6> above = point, below = point;
    above[i] += 1e-6, below[i] -= 1e-6;
    slopes[i] = (f(above) - f(below)) / 2e-6;
  }
  const ArrayFunction on_array = [&](Array x) { return f(to_eigen<Eigen::Vector<Array, 6>>(x)); };
  const auto gradient = [&](Array x) {
    return grad([&](Array y) { return on_array({&y, 1}); })(x);
  };
  EXPECT_TRUE(gives(on_array, {array(point)}, array(f(point)), kClose64));
  EXPECT_TRUE(gives(gradient, {array(point)}, array(slopes), Tolerance{1e-6, 1e-6}));
}

TEST(MatrixOfArrays, DoesSmallAlgebra) {
  expect_transforms([]<class T>(const Eigen::Vector<T, 6>& x) -> T {
    const Eigen::Vector3<T> u = x.template head<3>(), v = x.template tail<3>();
    Eigen::Matrix3<T> m = Eigen::Matrix3<T>::Identity() / T(3) + u * v.transpose();
    m += Eigen::Matrix3<T>::Zero();
    T total = u.cross(v).norm() + u.normalized().dot(v) + m.determinant() + u.maxCoeff();
    total += v.transpose() * (m.inverse() * u);
    return total;
  });
}

TEST(MatrixOfArrays, Rotates) {
  expect_transforms([]<class T>(const Eigen::Vector<T, 6>& x) -> T {
    const Eigen::Quaternion<T> q(x[0], x[1], x[2], x[3]);
    const Eigen::Quaternion<T> turn(Eigen::AngleAxis<T>(x[4], Eigen::Vector3<T>::UnitZ()));
    const Eigen::Vector3<T> v(x[5], T(1), T(2));
    return ((q.normalized() * turn) * v).x() + q.inverse().toRotationMatrix()(0, 1);
  });
}

TEST(MatrixOfArrays, MixesWithDoublesInDynamicSizes) {
  expect_transforms([]<class T>(const Eigen::Vector<T, 6>& x) -> T {
    const MatrixXd weights{{1, 2, 0}, {-1, 0.5, 3}};
    Eigen::MatrixX<T> m(3, 2);
    m << x[0], x[1], x[2], x[3], x[4], x[5];
    const Eigen::MatrixX<T> square = 0.1 * weights.lazyProduct(m);
    return square(0, 1) / 2;
  });
  const MatrixXd weights = MatrixXd::Constant(9, 9, 0.5);
  const auto m = to_eigen<Eigen::MatrixX<Array>>(eye(9, f64));
  EXPECT_TRUE(equals(array(weights * m), full({9, 9}, 0.5, f64)));
}

TEST(MatrixOfArrays, InvertsAnySizeUnderJit) {
  const auto f = [](Array x) {
    const auto m = to_eigen<Eigen::MatrixX<Array>>(x);
    return array(m.inverse()) * m.determinant();
  };
  EXPECT_TRUE(gives(f, {array({{0., 2.}, {3., 4.}})}, array({{4., -2.}, {-3., 0.}}), kClose64));
  const auto halves = to_eigen<Eigen::MatrixX<Array>>(eye(5, f64) / 2);
  EXPECT_TRUE(equals(halves.inverse().trace(), array(10.)));
}

TEST(MatrixOfArrays, SymmetricSolversReadTheLowerTriangle) {
  const auto solutions = [](Array x) {
    const auto m = to_eigen<Eigen::Matrix2<Array>>(x);
    const Eigen::Vector2d b(4, 7);
    return stack({array(m.ldlt().solve(b)), array(m.llt().solve(b))});
  };
  EXPECT_TRUE(
      gives(solutions, {array({{2., 99.}, {1., 3.}})}, array({{1., 2.}, {1., 2.}}), kClose64));
  const auto m = to_eigen<Eigen::Matrix2<Array>>(eye(2));
  EXPECT_EQ(m.llt().info(), Eigen::Success);
  EXPECT_EQ((-m).llt().info(), Eigen::NumericalIssue);
}

TEST(MatrixOfArrays, SolvesASemidefiniteSystem) {
  const auto solution = [](const Array& x) {
    return array(to_eigen<Eigen::Matrix3<Array>>(x).ldlt().solve(Eigen::Vector3d(0, 4, 7)));
  };
  const Array matrix = array({{0., 0., 0.}, {0., 2., 1.}, {0., 1., 3.}});
  EXPECT_TRUE(gives(solution, {matrix}, array({0., 1., 2.}), kClose64));
}

TEST(MatrixOfArrays, Factorises) {
  expect_transforms([]<class T>(const Eigen::Vector<T, 6>& x) -> T {
    Eigen::Matrix2<T> m;
    m << x[3], x[0], x[0], x[2];
    Eigen::Vector2<T> b(x[1], x[5]);
    const Eigen::LLT<Eigen::Matrix2<T>> cholesky(m);
    const Eigen::Matrix2<T> upper = cholesky.matrixU();
    cholesky.solveInPlace(b);
    m(0, 1) = x[4];
    return upper(0, 1) * m.lu().solve(b).sum();
  });
}

TEST(MatrixOfArrays, ATriangularSolveDifferentiatesAtZero) {
  const auto f = [](Array b) {
    const auto lower = to_eigen<Eigen::Matrix2<Array>>(array({{2., 0.}, {1., 4.}}));
    Eigen::VectorX<Array> x = to_eigen<Eigen::VectorX<Array>>(b);
    lower.triangularView<Eigen::Lower>().solveInPlace(x);
    return x[1];
  };
  EXPECT_TRUE(gives(grad(f), {zeros({2}, f64)}, array({-0.125, 0.25})));
}

TEST(MatrixOfArrays, NormalisesZeroAsEigenDoesAndOtherBranchesStillThrow) {
  const auto unit = [](Array x) { return array(to_eigen<Eigen::Vector3<Array>>(x).normalized()); };
  EXPECT_TRUE(gives(unit, {zeros({3}, f32)}, zeros({3})));
  const auto branch = [](Array z) { return z > Array(0) ? z : -z; };
  EXPECT_TRUE(equals(branch(array(-2)), array(2)));
  EXPECT_TRUE(throws([&] { jit(branch)(1.0); }, "is traced by jit"));
}

TEST(MatrixOfArrays, Compares) {
  const auto v = to_eigen<Eigen::Vector3<Array>>(array({1., 2., 3.}));
  const Eigen::Vector3<Array> near = v * (1 + 1e-14);
  EXPECT_TRUE(v == v && v != near && v.isApprox(near) && !v.isZero());
  EXPECT_TRUE(v.allFinite() && !v.hasNaN());
  int greatest = 0;
  v.maxCoeff(&greatest);
  EXPECT_EQ(greatest, 2);
}

struct Body {
  Eigen::Quaternion<Array> rotation;
  Eigen::Matrix<Array, 2, Dynamic> points;
};

TEST(MatrixOfArrays, IsATree) {
  const Array points = array({{1., 2., 3.}, {4., 5., 6.}});
  const Body body{Eigen::Quaternion<Array>::Identity(), to_eigen<decltype(Body::points)>(points)};
  EXPECT_TRUE(equals(tree_leaves(body.points)[1], array(2.)));
  const auto energy = [](const Body& b) {
    return b.rotation.w() * b.points(1, 0) * b.points(0, 2);
  };
  const Body slopes = jit(grad(energy))(body);
  EXPECT_TRUE(equals(array(slopes.points), array({{0., 0., 4.}, {3., 0., 0.}})));
  EXPECT_TRUE(equals(array(slopes.rotation.coeffs()), array({0., 0., 0., 12.})));
}

TEST(MatrixOfArrays, ElementsMayHoldABatchButNotNothing) {
  const Eigen::Vector2<Array> v(array({1., 2., 3.}), Array(0));
  EXPECT_TRUE(equals(array(v), array({{1., 2., 3.}, {0., 0., 0.}})));
  EXPECT_ERROR(array(Eigen::Vector2<Array>()), "has no value");
}

}  // namespace
}  // namespace weft::testing
