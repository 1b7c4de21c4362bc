// Functions of a square matrix. The references are the methods of a textbook, with no pivots, which
// a dominant diagonal does not need.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "tests/accuracy/subjects.h"

namespace weft::testing {
namespace {

class Matrix {
 public:
  /// The first `columns` of a square matrix, or all.
  explicit Matrix(const Duals& rows, int columns = 0)
      : height_(static_cast<int>(std::sqrt(rows.size()))), width_(columns ? columns : height_) {
    for (int i = 0; i < height_ * width_; ++i) {
      elements_.push_back(rows[i / width_ * height_ + i % width_]);
    }
  }
  template <class F>
  Matrix(int height, int width, const F& element_at) : height_(height), width_(width) {
    for (int i = 0; i < height * width; ++i) elements_.push_back(element_at(i / width, i % width));
  }

  int height() const { return height_; }
  int width() const { return width_; }
  const Duals& elements() const { return elements_; }
  Dual& operator()(int row, int column) { return elements_[row * width_ + column]; }
  Dual operator()(int row, int column) const { return elements_[row * width_ + column]; }

 private:
  int height_, width_;
  Duals elements_;
};

Matrix identity(int n) {
  return {n, n, [](int i, int j) { return i == j ? 1 : 0; }};
}

Matrix transposed(const Matrix& a) {
  return {a.width(), a.height(), [&](int i, int j) { return a(j, i); }};
}

Matrix symmetric(const Matrix& a) {
  return {a.height(), a.height(), [&](int i, int j) { return (a(i, j) + a(j, i)) / 2; }};
}

Matrix upper(const Matrix& a) {
  return {a.height(), a.width(), [&](int i, int j) { return i <= j ? a(i, j) : 0; }};
}

Matrix product(const Matrix& a, const Matrix& b) {
  return {a.height(), b.width(), [&](int i, int j) {
            Dual total;
            for (int k = 0; k < a.width(); ++k) total = total + a(i, k) * b(k, j);
            return total;
          }};
}

Matrix gram(const Matrix& a) { return product(transposed(a), a); }

Dual trace_of(const Matrix& a) {
  Dual total;
  for (int i = 0; i < a.height(); ++i) total = total + a(i, i);
  return total;
}

/// By Gauss and Jordan.
struct Elimination {
  explicit Elimination(Matrix a) : inverse(identity(a.height())) {
    for (int k = 0; k < a.height(); ++k) {
      const Dual pivot = a(k, k);
      determinant = determinant * pivot;
      const Matrix step(a.height(), a.height(), [&](int i, int j) -> Dual {
        if (j != k) return i == j ? 1 : 0;
        return (i == k ? 1 : -a(i, k)) / pivot;
      });
      a = product(step, a);
      inverse = product(step, inverse);
    }
  }

  Dual determinant = 1;
  Matrix inverse;
};

Duals solved_for_ones(const Matrix& a) {
  return product(Elimination(a).inverse, {a.height(), 1, [](int, int) { return 1; }}).elements();
}

/// The upper triangular u with u^T u = a.
Matrix root_of(const Matrix& a) {
  Matrix u = upper(a);
  for (int i = 0; i < a.height(); ++i) {
    for (int j = i; j < a.height(); ++j) {
      for (int k = 0; k < i; ++k) u(i, j) = u(i, j) - u(k, i) * u(k, j);
      u(i, j) = i == j ? sqrt(u(i, i)) : u(i, j) / u(i, i);
    }
  }
  return u;
}

/// By Jacobi's rotations, which keep the order of the diagonal.
struct Spectrum {
  explicit Spectrum(Matrix a) : vectors(identity(a.height())) {
    for (int sweep = 0; sweep < 6; ++sweep) {
      for (int q = 1; q < a.height(); ++q) {
        for (int p = 0; p < q; ++p) rotate(a, p, q);
      }
    }
    for (int i = 0; i < a.height(); ++i) values.push_back(a(i, i));
  }

  void rotate(Matrix& a, int p, int q) {
    const Dual ratio = 2 * a(p, q) / (a(q, q) - a(p, p));
    const Dual tangent = ratio / (1 + sqrt(1 + ratio * ratio));
    const Dual cosine = 1 / sqrt(1 + tangent * tangent), sine = tangent * cosine;
    const auto turn = [&](Dual& u, Dual& v) {
      std::tie(u, v) = std::pair(cosine * u - sine * v, sine * u + cosine * v);
    };
    for (int k = 0; k < a.height(); ++k) turn(a(k, p), a(k, q));
    for (int k = 0; k < a.height(); ++k) turn(a(p, k), a(q, k));
    for (int k = 0; k < a.height(); ++k) turn(vectors(k, p), vectors(k, q));
  }

  Duals values;
  Matrix vectors;
};

Duals singular_values(const Matrix& a) {
  Duals values = Spectrum(gram(a)).values;
  for (Dual& value : values) value = sqrt(value);
  return values;
}

Dual nuclear_norm(const Matrix& a) {
  const Duals values = singular_values(a);
  return std::accumulate(values.begin(), values.end(), Dual());
}

/// Each element times the one on the diagonal in its column, which makes the signs unique.
Matrix signed_columns(const Matrix& a) {
  return {a.height(), a.width(), [&](int i, int j) { return a(i, j) * a(j, j); }};
}
Array signed_columns(const Array& a) { return a * diagonal(a); }

Matrix orthonormal(const Matrix& a) { return product(a, Elimination(root_of(gram(a))).inverse); }

/// In the dtype that `linalg` computes in.
Array widened(const Array& a) { return a.astype(a.dtype() == f64 ? f64 : f32); }
Array symmetric(const Array& a) { return widened(a) / 2 + widened(a).T() / 2; }

Array sorted_vectors(const std::pair<Array, Array>& pairs) {
  return signed_columns(take(real(pairs.second), argsort(real(pairs.first)), {.axis = 1}));
}

Matrix pseudoinverse(const Matrix& a) {
  return product(Elimination(gram(a)).inverse, transposed(a));
}

/// exp(a / unit), by Horner's rule on its series.
Matrix exponential(const Matrix& a, Dual unit) {
  Matrix total = identity(a.height());
  for (int k = 60; k > 0; --k) {
    const Matrix next = product(a, total);
    total = {a.height(), a.height(),
             [&](int i, int j) { return next(i, j) / unit / k + (i == j ? 1 : 0); }};
  }
  return total;
}

Duals cross_of_rows(const Matrix& a) {
  const auto minor = [&](int i, int j) { return a(0, i) * a(1, j) - a(0, j) * a(1, i); };
  return {minor(1, 2), minor(2, 0), minor(0, 1)};
}

Array leading(const Array& a, int n) { return a[{slice(n), slice(n)}]; }
Matrix leading(const Matrix& a, int n) { return {n, n, a}; }
Array tall(const Array& a) { return a[{slice(), slice(3)}]; }
Array ones_for(const Array& a) { return ones({a.shape(0)}, a.dtype()); }

}  // namespace

/// A subject from an expression in the array a, and one in the matrix a or its elements x.
#define SUBJECT(name, function, reference)  \
  ArraySubject {                            \
    name, [](Array a) { return function; }, \
        [](const Duals& x) {                \
          const Matrix a(x);                \
          return Duals{reference};          \
        },                                  \
        Data::kMatrix                       \
  }

std::vector<ArraySubject> matrix_subjects() {
  using namespace linalg;
  return {
      SUBJECT("matmul", matmul(a, a), product(a, a).elements()),
      SUBJECT("tensordot", tensordot(a, a), trace_of(gram(a))),
      SUBJECT("einsum", einsum("ki,kj->ij", a, a), gram(a).elements()),
      SUBJECT("outer", outer(a[0], a[0]), gram({1, a.width(), a}).elements()),
      SUBJECT("cross", cross(tall(a)[0], tall(a)[1]), cross_of_rows(a)),
      SUBJECT("trace", trace(a), trace_of(a)),

      SUBJECT("det", det(a), Elimination(a).determinant),
      SUBJECT("det 2", det(leading(a, 2)), Elimination(leading(a, 2)).determinant),
      SUBJECT("det 3", det(leading(a, 3)), Elimination(leading(a, 3)).determinant),
      SUBJECT("slogdet", slogdet(a).second, log(Elimination(a).determinant)),
      SUBJECT("inv", inv(a), Elimination(a).inverse.elements()),
      SUBJECT("solve", solve(a, ones_for(a)), solved_for_ones(a)),
      SUBJECT("solve_triangular", solve_triangular(a, ones_for(a)), solved_for_ones(upper(a))),
      SUBJECT("cholesky", cholesky(a, {.upper = true}), root_of(symmetric(a)).elements()),
      SUBJECT("qr", signed_columns(qr(a).first), signed_columns(orthonormal(a)).elements()),
      SUBJECT("eigvalsh", eigvalsh(a), Spectrum(symmetric(a)).values),
      SUBJECT("eigh", signed_columns(eigh(a).second),
              signed_columns(Spectrum(symmetric(a)).vectors).elements()),

      SUBJECT("svdvals", flip(svdvals(a)), singular_values(a)),
      SUBJECT("svd", signed_columns(flip(std::get<2>(svd(tall(a))).T(), {.axis = 1})),
              signed_columns(Spectrum(gram(Matrix(x, 3))).vectors).elements()),
      SUBJECT("eigvals", sort(real(eigvals(symmetric(a)))), Spectrum(symmetric(a)).values),
      SUBJECT("eig", sorted_vectors(eig(symmetric(a))),
              signed_columns(Spectrum(symmetric(a)).vectors).elements()),
      SUBJECT("pinv", pinv(tall(a)), pseudoinverse(Matrix(x, 3)).elements()),
      SUBJECT("lstsq", lstsq(a, ones_for(a)), solved_for_ones(a)),
      SUBJECT("cho_solve", cho_solve(cholesky(a), ones_for(a)), solved_for_ones(symmetric(a))),
      SUBJECT("expm", expm(widened(a) / widened(a)[0][0]), exponential(a, a(0, 0)).elements()),

      SUBJECT("norm fro", norm(a, {.ord = "fro"}), sqrt(trace_of(gram(a)))),
      SUBJECT("norm spectral", norm(a, {.ord = 2}), singular_values(a).back()),
      SUBJECT("norm least", norm(tall(a), {.ord = -2}), singular_values(Matrix(x, 3)).front()),
      SUBJECT("norm nuclear", norm(a, {.ord = "nuc"}), nuclear_norm(a)),
      SUBJECT("norm nuclear wide", norm(tall(a).T(), {.ord = "nuc"}), nuclear_norm(Matrix(x, 3))),
  };
}

}  // namespace weft::testing
