#include "weft/ir/primitives/orthogonal.h"

#include "weft/ir/factorisations.h"
#include "weft/ir/primitives/lapack_calls.h"

namespace weft::ir {
namespace {

using namespace lapack;
using detail::routine_for;

/// (a + a^H) / 2, by columns.
template <class T>
std::vector<T> hermitian_part(std::int64_t n, const T* a) {
  std::vector<T> part(n * n);
  if constexpr (kIsComplex<T>) {
    transpose_matrix(n, n, a, part.data());
    constexpr Real<T> kHalf = 0.5;
    for (std::int64_t i = 0; i < n * n; ++i) part[i] = part[i] * kHalf + std::conj(a[i]) * kHalf;
  } else {
    symmetrise(n, a, part.data());
  }
  return part;
}

template <class T>
void eigh(int n, const T* a, Real<T>* values, T* vectors) {
  std::vector<T> matrix = hermitian_part(n, a);
  std::vector<int> integers(3 + 5 * std::int64_t{n});
  std::vector<Real<T>> reals(kIsComplex<T> ? 1 + 5 * std::int64_t{n} + 2 * matrix.size() : 0);
  const auto solve = [&](T* work, int length) {
    const auto call = [&](auto... real_workspace) {
      return any_routine_for<T>(LAPACKE_ssyevd_work, LAPACKE_dsyevd_work, LAPACKE_cheevd_work,
                                LAPACKE_zheevd_work)(
          kByColumns, 'V', 'L', n, matrix.data(), n, values, work, length, real_workspace...,
          integers.data(), static_cast<int>(integers.size()));
    };
    if constexpr (kIsComplex<T>) {
      return call(reals.data(), static_cast<int>(reals.size()));
    } else {
      return call();
    }
  };
  if (is_finite(matrix) && with_workspace<T>(solve) == 0) {
    transpose_matrix(n, n, matrix.data(), vectors);
  } else {
    fill_with_nan(values, n);
    fill_with_nan(vectors, std::ssize(matrix));
  }
}

/// `a` is m by n, `q` is m by k and `r` is k by n.
template <class T>
void qr(int m, int n, int k, const T* a, T* q, T* r) {
  const int reflections = std::min(m, n);
  std::vector<T> columns(std::int64_t{m} * std::max(n, k)), scales(reflections);
  transpose_matrix(m, n, a, columns.data());
  // LAPACK's reflections overflow for elements near the greatest float. A power of two is exact.
  constexpr Real<T> kRoom = 1 << 20, kHuge = std::numeric_limits<Real<T>>::max() / kRoom;
  const auto is_huge = [](T x) { return std::abs(x) > kHuge; };
  const Real<T> scale = std::ranges::any_of(columns, is_huge) ? kRoom : 1;
  if (scale != 1) std::ranges::for_each(columns, [&](T& x) { x /= scale; });
  with_workspace<T>([&](T* work, int length) {
    return any_routine_for<T>(LAPACKE_sgeqrf_work, LAPACKE_dgeqrf_work, LAPACKE_cgeqrf_work,
                              LAPACKE_zgeqrf_work)(kByColumns, m, n, columns.data(), m,
                                                   scales.data(), work, length);
  });
  for (std::int64_t i = 0; i < k; ++i) {
    for (std::int64_t j = 0; j < n; ++j) r[i * n + j] = i <= j ? columns[j * m + i] * scale : T();
  }
  with_workspace<T>([&](T* work, int length) {
    return any_routine_for<T>(LAPACKE_sorgqr_work, LAPACKE_dorgqr_work, LAPACKE_cungqr_work,
                              LAPACKE_zungqr_work)(kByColumns, m, k, reflections, columns.data(), m,
                                                   scales.data(), work, length);
  });
  transpose_matrix(k, m, columns.data(), q);
}

template <class T>
void fill_identity(std::int64_t n, T* matrix) {
  for (std::int64_t i = 0; i < n * n; ++i) matrix[i] = i % (n + 1) == 0 ? T(1) : T();
}

/// `a` is m by n. Without vectors, `u` and `vh` are null.
template <class T>
void svd(const Svd& params, int m, int n, const T* a, Real<T>* values, T* u, T* vh) {
  const int k = std::min(m, n), reduced = params.vectors ? k : 0;
  const int u_columns = params.complete ? m : reduced, vh_rows = params.complete ? n : reduced;
  if (k == 0) {
    fill_identity(u_columns, u);
    return fill_identity(vh_rows, vh);
  }
  std::vector<T> matrix = by_columns(m, n, a);
  std::vector<T> left(std::int64_t{m} * u_columns), right(std::int64_t{n} * vh_rows);
  std::vector<int> integers(8 * std::int64_t{k});
  const std::int64_t reals_per_value = params.vectors ? 2 * std::int64_t{m + n} + 3 * k + 7 : 7;
  std::vector<Real<T>> reals(kIsComplex<T> ? k * reals_per_value : 0);
  const char job = params.complete ? 'A' : params.vectors ? 'S' : 'N';
  const auto solve = [&](T* work, int length) {
    const auto call = [&](auto... real_workspace) {
      return any_routine_for<T>(LAPACKE_sgesdd_work, LAPACKE_dgesdd_work, LAPACKE_cgesdd_work,
                                LAPACKE_zgesdd_work)(
          kByColumns, job, m, n, matrix.data(), m, values, left.data(), m, right.data(),
          std::max(vh_rows, 1), work, length, real_workspace..., integers.data());
    };
    if constexpr (kIsComplex<T>) {
      return call(reals.data());
    } else {
      return call();
    }
  };
  if (is_finite(matrix) && with_workspace<T>(solve) == 0) {
    // LAPACK can leave a -0.
    for (int i = 0; i < k; ++i) values[i] = std::abs(values[i]);
    transpose_matrix(u_columns, m, left.data(), u);
    transpose_matrix(n, vh_rows, right.data(), vh);
  } else {
    fill_with_nan(values, k);
    fill_with_nan(u, std::ssize(left));
    fill_with_nan(vh, std::ssize(right));
  }
}

/// Whether it has converged. It overwrites the matrix, and the vectors too are by columns.
template <class R>
bool find_eigenpairs(int n, std::complex<R>* matrix, std::complex<R>* values,
                     std::complex<R>* vectors) {
  std::vector<R> reals(2 * std::int64_t{n});
  return 0 == with_workspace<std::complex<R>>([&](std::complex<R>* work, int length) {
           return routine_for<R>(LAPACKE_cgeev_work, LAPACKE_zgeev_work)(
               kByColumns, 'N', 'V', n, matrix, n, values, nullptr, 1, vectors, n, work, length,
               reals.data());
         });
}

template <class R>
bool find_eigenpairs(int n, R* matrix, std::complex<R>* values, std::complex<R>* vectors) {
  std::vector<R> re(n), im(n), packed(std::int64_t{n} * n);
  const int status = with_workspace<R>([&](R* work, int length) {
    return routine_for<R>(LAPACKE_sgeev_work, LAPACKE_dgeev_work)(
        kByColumns, 'N', 'V', n, matrix, n, re.data(), im.data(), nullptr, 1, packed.data(), n,
        work, length);
  });
  if (status != 0) return false;
  // The two columns of a conjugate pair hold the real and the imaginary parts of its first vector.
  for (std::int64_t j = 0; j < n; ++j) {
    const bool is_pair = im[j] != 0 && j + 1 < n;
    for (std::int64_t i = j * n; i < (j + 1) * n; ++i) {
      vectors[i] = {packed[i], is_pair ? packed[i + n] : 0};
      if (is_pair) vectors[i + n] = std::conj(vectors[i]);
    }
    if (is_pair) ++j;
  }
  for (int j = 0; j < n; ++j) values[j] = {re[j], im[j]};
  return true;
}

template <class T, class Complex>
void eig(int n, const T* a, Complex* values, Complex* vectors) {
  std::vector<T> matrix = by_columns(n, n, a);
  std::vector<Complex> columns(matrix.size());
  if (is_finite(matrix) && find_eigenpairs(n, matrix.data(), values, columns.data())) {
    transpose_matrix(n, n, columns.data(), vectors);
  } else {
    fill_with_nan(values, n);
    fill_with_nan(vectors, std::ssize(matrix));
  }
}

}  // namespace

void evaluate_eigh(const Op& /*op*/, Views operands, Views results) {
  if (operands[0].type.size() == 0) return;
  on_each_matrix(operands[0].type, [&]<class T>(BatchItem<T> item, int n, int /*columns*/) {
    eigh(n, item.of(operands[0]), item.template of<Real<T>>(results[0], 1), item.of(results[1]));
  });
}

void evaluate_qr(const Op& /*op*/, Views operands, Views results) {
  // A complete q is the identity if the matrix has no columns.
  if (results[0].type.size() == 0) return;
  const int inner = Matrices(results[0].type).columns;
  on_each_matrix(operands[0].type, [&](auto item, int m, int n) {
    qr(m, n, inner, item.of(operands[0]), item.of(results[0]), item.of(results[1]));
  });
}

void evaluate_svd(const Op& op, Views operands, Views results) {
  const auto& params = op.as<Svd>();
  on_each_matrix(operands[0].type, [&]<class T>(BatchItem<T> item, int m, int n) {
    const auto vectors = [&](int which) {
      return params.vectors ? item.of(results[which]) : nullptr;
    };
    svd(params, m, n, item.of(operands[0]), item.template of<Real<T>>(results[0], 1), vectors(1),
        vectors(2));
  });
}

void evaluate_eig(const Op& /*op*/, Views operands, Views results) {
  if (operands[0].type.size() == 0) return;
  on_each_matrix(operands[0].type, [&]<class T>(BatchItem<T> item, int n, int /*columns*/) {
    using Complex = std::complex<Real<T>>;
    eig(n, item.of(operands[0]), item.template of<Complex>(results[0], 1),
        item.template of<Complex>(results[1]));
  });
}

}  // namespace weft::ir
