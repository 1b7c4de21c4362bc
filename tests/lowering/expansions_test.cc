// Library calls that are expanded into Weft's own primitives, against plain loops and LAPACK.
#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <string>
#include <variant>
#include <vector>

#include <gmock/gmock.h>

#include "tests/lowering/program_case.h"
#include "weft/core/storage.h"
#include "weft/ir/dims.h"
#include "weft/ir/factorisations.h"
#include "weft/lowering/pipeline.h"
#include "weft/lowering/thresholds.h"
#include "weft/runtime/platform.h"
#include "weft/runtime/transfer.h"

namespace weft::testing {
namespace {

using lowering::kMaxUnrolledRows;
using Doubles = std::vector<double>;

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr double kInf = std::numeric_limits<double>::infinity();

Tolerance tolerance_for(DType dtype) { return dtype == f64 ? kClose64 : Tolerance{1e-5, 1e-5}; }

int count_calls(const lowering::Plan& plan) {
  int calls = 0;
  for (const lowering::Step& step : plan.steps) {
    if (step.as<runtime::Call>()) ++calls;
    for (const lowering::Plan& body : step.bodies()) calls += count_calls(body);
  }
  return calls;
}

int count_calls(const detail::FlatFunction& f, const std::vector<ir::Type>& types,
                const char* target) {
  const ir::Program program = detail::trace("test", f, types).program;
  return count_calls(lowering::lower(program, lowering::target_named(target)));
}

/// A function that is compiled for the default device with no libraries, and makes no call.
class WithoutLibraries {
 public:
  WithoutLibraries(const detail::FlatFunction& f, const std::vector<ir::Type>& types)
      : traced_(detail::trace("test", f, types)), code_(traced_.program, target()) {
    EXPECT_EQ(count_calls(lowering::lower(traced_.program, target())), 0) << traced_.program;
  }

  /// The first result.
  Array operator()(const Arrays& arguments) const {
    const Device device;
    const runtime::Memory memory = runtime::memory_of(device);
    Arrays inputs = traced_.captured, results;
    inputs.insert(inputs.end(), arguments.begin(), arguments.end());
    std::vector<void*> buffers;
    for (Array& input : inputs) buffers.push_back(detail::make_contiguous(input, memory));
    for (const ir::Type& type : traced_.program.output_types()) {
      const auto buffer = runtime::Buffer::allocate(type.bytes(), memory);
      buffers.push_back(buffer->data());
      results.push_back(detail::make_array(type, buffer, device));
    }
    runtime::Context context;
    context.devices = {&device, 1};
    code_.run(context, buffers.data());
    return block_until_ready(results[0]);
  }

 private:
  static lowering::Target target() {
    lowering::Target target = lowering::target_of(runtime::platform_of(Device()));
    target.has_libraries = false;
    return target;
  }

  detail::Traced traced_;
  lowering::CompiledProgram code_;
};

Array without_libraries(const detail::FlatFunction& f, const Arrays& arguments) {
  return WithoutLibraries(f, detail::types_of(arguments))(arguments);
}

/// What LAPACK gives for a factorisation or a solve, and the evaluator for a convolution.
Array on_host(const ir::Op& op, const Arrays& operands) {
  const std::vector<ir::Type> types = detail::types_of(operands);
  std::vector<std::shared_ptr<const void>> held;
  std::vector<ir::View> views;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    held.push_back(detail::host_data(operands[i]));
    views.push_back({types[i], const_cast<void*>(held.back().get())});
  }
  const ir::Type type = op.result_types(types)[0];
  std::vector<char> elements(type.bytes());
  const ir::View result{type, elements.data()};
  runtime::run_on_host(op, views, {&result, 1});
  return detail::copy_from_host(type, elements.data());
}

detail::FlatFunction applying(const ir::Op& op) {
  return [op](Inputs x) { return op(x); };
}

/// Small multiples of 1/8, which every float dtype holds exactly.
Doubles eighths(std::int64_t count, int seed) {
  Doubles values(count);
  for (std::int64_t i = 0; i < count; ++i) {
    values[i] = static_cast<double>((i * i + seed * i + seed) % 7 - 3) / 8;
  }
  return values;
}

/// Lower triangular matrices with 4 to 6 on the diagonal.
Doubles triangles(std::int64_t count, std::int64_t n) {
  Doubles l = eighths(count * n * n, 1);
  for (std::int64_t at = 0; at < std::ssize(l); ++at) {
    const std::int64_t i = at / n % n, j = at % n;
    if (j >= i) l[at] = j > i ? 0 : static_cast<double>(4 + at % 3);
  }
  return l;
}

Doubles times_own_transpose(const Doubles& l, std::int64_t n) {
  Doubles a(l.size());
  for (std::int64_t at = 0; at < std::ssize(a); ++at) {
    const std::int64_t first = at / (n * n) * n * n, i = at / n % n, j = at % n;
    for (std::int64_t p = 0; p < n; ++p) a[at] += l[first + i * n + p] * l[first + j * n + p];
  }
  return a;
}

Array typed(const Doubles& values, const Shape& shape, DType dtype) {
  return array(values, shape).astype(dtype);
}

TEST(Cholesky, FindsTheFactorThatAMatrixWasMadeOf) {
  for (const std::int64_t n : Dims{1, 2, 3, kMaxUnrolledRows, kMaxUnrolledRows + 1, 13, 70}) {
    for (const Shape& batch : {Shape{}, Shape{2, 3}}) {
      const DType dtype = (n + batch.size() / 2) % 2 == 0 ? f32 : f64;
      const Shape shape = ir::join(batch, {n, n});
      const Doubles l = triangles(ir::product(batch), n);
      // Only the mean of the two triangles counts.
      Doubles a = times_own_transpose(l, n);
      a[n - 1] += 3;
      a[(n - 1) * n] -= 3;
      EXPECT_TRUE(is_close(without_libraries(applying(ir::kCholesky), {typed(a, shape, dtype)}),
                           typed(l, shape, dtype), tolerance_for(dtype)))
          << shape;
    }
  }
}

TEST(Cholesky, AgreesWithLapackOnBadMatricesAndSparesTheirNeighbours) {
  for (const std::int64_t n : Dims{1, 3, kMaxUnrolledRows + 1, 40}) {
    for (const DType dtype : {f32, f64}) {
      // The first matrix stays good, and each of the others gets one bad element.
      const Doubles good = times_own_transpose(triangles(1, n), n);
      Doubles a = good;
      for (const double bad : {-1000.0, 0.0, kNan, kInf, -kInf}) {
        for (const std::int64_t at :
             Dims{0, n - 1, n / 2 * n + n / 3, n / 2 * (n + 1), n * n - 1}) {
          a.insert(a.end(), good.begin(), good.end());
          a[a.size() - n * n + at] = bad;
        }
      }
      const Array batch = typed(a, {std::ssize(a) / (n * n), n, n}, dtype);
      EXPECT_TRUE(is_close(without_libraries(applying(ir::kCholesky), {batch}),
                           on_host(ir::kCholesky, {batch}), tolerance_for(dtype)))
          << batch.type();
    }
  }
}

TEST(Cholesky, NanReachesOnlyWhatIsComputedFromIt) {
  for (const std::int64_t n : {3, 40, 100}) {
    Doubles l = triangles(1, n), a = times_own_transpose(l, n);
    const std::int64_t row = n - 2, column = n / 3 - 1;
    a[row * n + column] = kNan;
    std::fill(&l[row * n + column], &l[row * n + row + 1], kNan);
    std::fill(l.end() - 2, l.end(), kNan);
    const Array matrix = array(a, {n, n}), expected = array(l, {n, n});
    EXPECT_TRUE(is_close(on_host(ir::kCholesky, {matrix}), expected, kClose64));
    EXPECT_TRUE(is_close(without_libraries(applying(ir::kCholesky), {matrix}), expected, kClose64));
  }
}

TEST(Cholesky, GradientOfTheLogDeterminantIsTheInverse) {
  const auto log_determinant = [](Array a) { return 2 * sum(log(diagonal(linalg::cholesky(a)))); };
  for (const std::int64_t n : Dims{3, kMaxUnrolledRows + 1, 20}) {
    const Array a = array(times_own_transpose(triangles(1, n), n), {n, n});
    const Array gradient =
        without_libraries([&](Inputs x) { return Arrays{grad(log_determinant)(x[0])}; }, {a});
    EXPECT_TRUE(is_close(matmul(a, gradient), eye(n, f64), kClose64));
  }
}

TEST(Cholesky, RunsInsideALoop) {
  for (const std::int64_t n : Dims{kMaxUnrolledRows, kMaxUnrolledRows + 2}) {
    const Doubles l = triangles(3, n);
    const auto each_in_turn = [](Inputs x) {
      const auto step = [](Array count, Array a) {
        return std::pair{count + 1, linalg::cholesky(a)};
      };
      return Arrays{scan(step, zeros({}), x[0]).second};
    };
    EXPECT_TRUE(
        is_close(without_libraries(each_in_turn, {array(times_own_transpose(l, n), {3, n, n})}),
                 array(l, {3, n, n}), kClose64));
  }
}

/// a x = b for a batch of two, with NaN in all of `a` that the solve must not read.
struct System {
  System(const ir::Solve& solve, std::int64_t n, std::int64_t k)
      : a(n * n, kNan), x(eighths(2 * n * k, 2)), b(x.size()) {
    const Doubles l = triangles(1, n);
    for (std::int64_t at = 0; at < n * n; ++at) {
      const std::int64_t i = at / n, j = at % n;
      if (solve.lower ? j > i : j < i) continue;
      const bool is_assumed = i == j && solve.unit_diagonal;
      const double value = is_assumed ? 1 : l[std::max(i, j) * n + std::min(i, j)];
      if (!is_assumed) a[at] = value;
      const std::int64_t row = solve.transpose ? j : i, column = solve.transpose ? i : j;
      for (std::int64_t side = 0; side < 2 * k; ++side) {
        const std::int64_t first = side / k * n * k + side % k;
        b[first + row * k] += value * x[first + column * k];
      }
    }
  }

  Doubles a, x, b;
};

TEST(TriangularSolve, FindsTheUnknownsAndReadsOnlyItsTriangle) {
  for (const std::int64_t n : Dims{1, kMaxUnrolledRows, kMaxUnrolledRows + 5}) {
    for (int options = 0; options < 8; ++options) {
      const ir::Solve solve{(options & 1) != 0, (options & 2) != 0, (options & 4) != 0};
      const std::int64_t k = options % 3 == 0 ? 1 : 5;
      const DType dtype = options % 5 < 2 ? f32 : f64;
      const System system(solve, n, k);
      const Arrays operands = {typed(system.a, {n, n}, dtype), typed(system.b, {2, n, k}, dtype)};
      EXPECT_TRUE(is_close(without_libraries(applying(ir::kTriangularSolve(solve)), operands),
                           typed(system.x, {2, n, k}, dtype), tolerance_for(dtype)))
          << n << " rows, options " << options;
    }
  }
}

TEST(TriangularSolve, AgreesWithLapackOnNanAndSingularMatrices) {
  for (const std::int64_t n : Dims{3, 70}) {
    for (const bool transpose : {false, true}) {
      const ir::Op op = ir::kTriangularSolve({.transpose = transpose, .lower = true});
      Doubles a = triangles(3, n), b = eighths(3 * n * 2, 2);
      b[n / 2 * 2] = kNan;
      a[n * n + n / 2 * (n + 1)] = kNan;
      // The first unknown of the last system is 1 / 0.
      const std::int64_t first = transpose ? n - 1 : 0;
      a[2 * n * n + first * (n + 1)] = 0;
      b[(2 * n + first) * 2] = 1;
      const Arrays operands = {array(a, {3, n, n}), array(b, {3, n, 2})};
      EXPECT_TRUE(
          is_close(without_libraries(applying(op), operands), on_host(op, operands), kClose64));
    }
  }
}

using Function = Array (*)(const Array&);

/// Compares with the same function run eagerly on a CPU, which is LAPACK's or the reference's work.
void expect_as_on_host(Function f, const Array& a, Tolerance tolerance) {
  EXPECT_TRUE(is_close(without_libraries([&](Inputs x) { return Arrays{f(x[0])}; }, {a}),
                       f(device_put(a, devices("cpu")[0])), tolerance))
      << a.type();
}

/// Well conditioned, with each row's largest element off the diagonal.
Array needing_pivots(const Shape& shape, DType dtype) {
  const std::int64_t rows = shape[shape.size() - 2], columns = shape.back();
  Doubles a(ir::product(shape));
  for (std::int64_t at = 0; at < std::ssize(a); ++at) {
    const bool is_large =
        (at / columns % rows + at / (rows * columns) + 1) % columns == at % columns;
    a[at] = std::sin(0.37 * static_cast<double>(at * at)) / static_cast<double>(columns) +
            (is_large ? 1.5 : 0);
  }
  return typed(a, shape, dtype);
}

Array factors_of(const Array& a) { return detail::bind_all(ir::kLu, {&a, 1})[0]; }
Array pivots_of(const Array& a) { return detail::bind_all(ir::kLu, {&a, 1})[1]; }
Array inverse_of(const Array& a) { return linalg::inv(a); }
Array determinant_of(const Array& a) { return linalg::det(a); }
Array cofactors_of(const Array& a) { return detail::bind_one(ir::kCofactors, {a}); }
Array sign_and_logarithm_of(const Array& a) { return stack(tree_leaves(linalg::slogdet(a))); }
/// Its gradient solves with the transpose.
Array slope_of_solve(const Array& a) {
  return grad([&](Array b) { return sum(linalg::solve(a, b) * a); })(a);
}

TEST(Elimination, AgreesWithLapack) {
  for (const Shape& shape :
       {Shape{1, 1}, Shape{3, 3}, Shape{2, 3, 4, 4}, Shape{2, 5, 5}, Shape{17, 17}}) {
    const DType dtype = shape.size() == 3 ? f32 : f64;
    for (const Function f : {factors_of, pivots_of, inverse_of, determinant_of, cofactors_of,
                             sign_and_logarithm_of, slope_of_solve}) {
      expect_as_on_host(f, needing_pivots(shape, dtype), tolerance_for(dtype));
    }
  }
}

TEST(Elimination, AgreesWithTheReferenceOnSingularAndNanMatrices) {
  const Array good = needing_pivots({5, 5}, f64);
  const Array batch = stack({good, good.at(2).set(0), good.T().at(0).set(0).T(), zeros({5, 5}, f64),
                             good.at({0, 0}).set(kNan), good.at({4, 4}).set(kNan)});
  for (const Function f : {inverse_of, determinant_of, cofactors_of, sign_and_logarithm_of}) {
    expect_as_on_host(f, batch, kClose64);
  }
}

TEST(Elimination, DeterminantsSurviveRowsAndColumnsOfExtremeSize) {
  for (const auto& [dtype, huge] : {std::pair(f32, 0x1p100), {f64, 0x1p900}}) {
    const Array a = needing_pivots({4, 4}, dtype);
    const Array scales = typed({huge, huge, 1 / huge, 1 / huge}, {4, 1}, dtype);
    const auto run = [](Inputs x) { return Arrays{linalg::det(x[0])}; };
    EXPECT_TRUE(is_close(without_libraries(run, {stack({a * scales, a * scales.T()})}),
                         stack({linalg::det(a), linalg::det(a)}), tolerance_for(dtype)));
    expect_as_on_host(sign_and_logarithm_of, a * huge, tolerance_for(dtype));
  }
}

TEST(Qr, HasLapacksSigns) {
  const Function reduced = [](const Array& a) {
    const auto [q, r] = linalg::qr(a);
    return concatenate({ravel(q), ravel(r)});
  };
  const Function complete = [](const Array& a) {
    return linalg::qr(a, {.mode = "complete"}).first;
  };
  for (const Shape& shape : {Shape{1, 1}, Shape{2, 4, 4}, Shape{9, 3}, Shape{3, 9}, Shape{3, 0}}) {
    const DType dtype = shape.size() == 3 ? f32 : f64;
    for (const Function f : {reduced, complete}) {
      expect_as_on_host(f, needing_pivots(shape, dtype), tolerance_for(dtype));
    }
  }
  const Array a = needing_pivots({4, 4}, f64);
  expect_as_on_host(reduced, stack({triu(a), a * 0, a.T().at(1).set(0).T()}), kClose64);
  expect_as_on_host(complete, stack({a * 1e300, a * 1e-300}), kClose64);
}

TEST(Eigh, FindsOrthonormalVectorsAndAscendingValues) {
  const auto packed = [](Inputs x) {
    const auto [values, vectors] = linalg::eigh(x[0]);
    return Arrays{concatenate({expand_dims(values, -2), vectors}, {.axis = -2})};
  };
  for (const std::int64_t n : {1, 2, 5, 16}) {
    for (const auto& [dtype, scale] : {std::pair(f32, 0x1p100), {f64, 0x1p-900}}) {
      // The last two have repeated eigenvalues.
      const Array any = needing_pivots({n, n}, dtype);
      const Array a = stack({any + any.T(), ones({n, n}, dtype), zeros({n, n}, dtype)});
      const Array both = without_libraries(packed, {a * scale});
      for (int i = 0; i < 3; ++i) {
        const Array values = both[i][0] / scale, vectors = both[i][slice(1, none)];
        const Tolerance tolerance{0, dtype == f32 ? 1e-5 : 2e-14};
        EXPECT_TRUE(is_close(values, linalg::eigvalsh(a[i]), tolerance)) << n;
        EXPECT_TRUE(is_close(matmul(vectors.T(), vectors), eye(n, dtype), tolerance)) << n;
        EXPECT_TRUE(is_close(matmul(vectors * values, vectors.T()), a[i], tolerance)) << n;
      }
    }
  }
}

Array adjoint_of(const Array& a) { return conj(swapaxes(a, -1, -2)); }

/// Matrices of full rank, of rank 1, with a row of zeros, of zeros, and with ones that go round.
Array awkward_matrices(std::int64_t rows, std::int64_t columns, DType dtype) {
  const Array re = data({rows, columns}).astype(real_dtype(dtype));
  const Array a = is_complex(dtype) ? to_complex(re, data({rows, columns}, 1)) : re;
  const Array ones_around = roll(eye(rows, columns, 0, dtype), 1, {.axis = 0});
  return stack(
      {a, outer(a[{slice(), 0}], a[0]), a * expand_dims(arange(rows), 1), 0 * a, ones_around});
}

/// `f` gives what must be 0.
void expect_no_residuals(const std::function<Arrays(const Array&)>& f, const Array& a) {
  const auto worst = [&](Inputs x) {
    Arrays residuals = f(x[0]);
    for (Array& residual : residuals) residual = max(abs(residual));
    return Arrays{stack(residuals)};
  };
  const Array residuals = without_libraries(worst, {a});
  EXPECT_TRUE(all(residuals < (real_dtype(a.dtype()) == f64 ? 1e-13 : 5e-5)))
      << format_as(a.type()) << residuals;
}

Array excess_over_identity(const Array& q) {
  return matmul(adjoint_of(q), q) - eye(q.shape(-1), q.dtype());
}

TEST(Svd, HasOrthonormalFactorsAtAnyRank) {
  for (const Array& given : {awkward_matrices(7, 5, f64), awkward_matrices(4, 4, f32),
                             awkward_matrices(3, 6, c128), awkward_matrices(3, 1, f64)}) {
    const Array expected = linalg::svdvals(given);
    const auto residuals = [&](const Array& a) {
      const auto [u, s, vt] = linalg::svd(a, {.full_matrices = a.dtype() != f64});
      const Array back = matmul(u * expand_dims(s, -2), vt[{slice(), slice(s.shape(1))}]);
      return Arrays{back - a, s - expected, excess_over_identity(u),
                    excess_over_identity(adjoint_of(vt))};
    };
    expect_no_residuals(residuals, given);
  }
}

TEST(Svd, KeepsTheRangeAndSparesTheNeighboursOfANan) {
  const Array a = array({{3.0, 2.0, 2.0}, {2.0, 3.0, -2.0}});
  const Array scales = array({1e300, 1e-300, kNan}).reshape({3, 1});
  const auto values = [](Inputs x) { return Arrays{linalg::svdvals(x[0])}; };
  EXPECT_TRUE(is_close(without_libraries(values, {a * expand_dims(scales, 1)}),
                       scales * array({5.0, 3.0}), {1e-14, 0}));
  const auto left = [](Inputs x) { return Arrays{std::get<0>(linalg::svd(x[0]))}; };
  EXPECT_TRUE(equals(without_libraries(left, {zeros({2, 0})}), eye(2)));
}

TEST(Eig, SolvesItsEquationForAwkwardMatrices) {
  const auto residuals = [](const Array& a) {
    const auto [values, vectors] = linalg::eig(a);
    return Arrays{matmul(a, vectors) - vectors * expand_dims(values, -2),
                  linalg::norm(vectors, {.axis = -2}) - 1,
                  sum(values * values, {.axis = -1}) - einsum("bij,bji->b", a, a)};
  };
  const Array defective = expand_dims(eye(6, 6, -1, f64), 0);
  expect_no_residuals(residuals, concatenate({awkward_matrices(6, 6, f64), defective}));
  expect_no_residuals(residuals, awkward_matrices(2, 2, c64));
}

TEST(ComplexMatrices, AreFactorisedWithNoLibrary) {
  const Array given = awkward_matrices(4, 4, c128), determinants = linalg::det(given);
  const auto residuals = [&](const Array& a) {
    const auto [q, r] = linalg::qr(a);
    const auto [values, vectors] = linalg::eigh(a);
    return Arrays{matmul(q, r) - a, excess_over_identity(q),
                  matmul(a + adjoint_of(a), vectors) / 2 - vectors * expand_dims(values, -2),
                  excess_over_identity(vectors), linalg::det(a) - determinants};
  };
  expect_no_residuals(residuals, given);
}

TEST(Svd, AndEigRunInsideAndOutsideALoop) {
  const Array a = array({{1.0, 2.0}, {-2.0, 1.0}});
  const auto step = [](Array /*i*/, Array x) {
    return linalg::pinv(x) * max(abs(linalg::eigvals(x)));
  };
  EXPECT_TRUE(is_close(step(array(0), a), a.T() / std::sqrt(5.0), kClose64));
  EXPECT_TRUE(is_close(fori_loop(0, 2, step, a), a / std::sqrt(5.0), kClose64));
}

TEST(Eigh, GivesNanForOnlyTheMatricesThatAreNotFinite) {
  const Array a = needing_pivots({4, 4}, f64);
  expect_as_on_host([](const Array& x) { return linalg::eigvalsh(x); },
                    stack({a.at({1, 2}).set(kNan), a, a.at({3, 3}).set(kInf)}), kClose64);
}

TEST(Expansions, AreChosenForSmallMatricesInAGpusProgramThatHasALoop) {
  const auto loop = [](Inputs x) {
    return Arrays{fori_loop(0, 9, [](Array, Array a) { return linalg::inv(a); }, x[0])};
  };
  const std::int64_t small = lowering::kMaxLoopedRows;
  EXPECT_EQ(count_calls(loop, {{f32, {small, small}}}, "sm_90"), 0);
  EXPECT_EQ(count_calls(loop, {{f32, {small + 1, small + 1}}}, "sm_90"), 2);
  EXPECT_EQ(count_calls(loop, {{f32, {small, small}}}, "cpu"), 2);
}

TEST(Expansions, TakeEmptyArrays) {
  for (const Shape& shape : {Shape{0, 0}, Shape{2, 0, 0}, Shape{0, 3, 3}, Shape{0, 9, 9}}) {
    const Array a = zeros(shape);
    EXPECT_TRUE(equals(without_libraries(applying(ir::kCholesky), {a}), a));
    EXPECT_TRUE(equals(without_libraries(applying(ir::kTriangularSolve({})), {a, a}), a));
    EXPECT_TRUE(equals(without_libraries(applying(ir::kCofactors), {a}), a));
    expect_as_on_host(inverse_of, a, {});
    expect_as_on_host(sign_and_logarithm_of, a, {});
    expect_as_on_host([](const Array& x) { return linalg::eigh(x).second; }, a, {});
    EXPECT_TRUE(equals(without_libraries(applying(ir::kDet), {a}),
                       ones(ir::subrange(shape, 0, shape.size() - 2))));
  }
  const Array no_columns = zeros({9, 0});
  EXPECT_TRUE(equals(without_libraries(applying(ir::kTriangularSolve({})), {eye(9), no_columns}),
                     no_columns));
}

TEST(Product, MatchesALoopWithTheSummedAxisAnywhere) {
  const std::int64_t batch = 2, m = 9, n = 21, k = 70;
  const Doubles a = eighths(batch * m * k, 1), b = eighths(batch * k * n, 2);
  Doubles c(batch * m * n);
  for (std::int64_t at = 0; at < std::ssize(c); ++at) {
    const std::int64_t item = at / (m * n), i = at / n % m, j = at % n;
    for (std::int64_t p = 0; p < k; ++p) {
      c[at] += a[(item * m + i) * k + p] * b[(item * k + p) * n + j];
    }
  }
  for (const DType dtype : {f16, f32, f64}) {
    const Array lhs = typed(a, {batch, m, k}, dtype), rhs = typed(b, {batch, k, n}, dtype);
    const Array expected = typed(c, {batch, m, n}, dtype);
    const ir::Op plain = ir::kDot({{0, 1, 3}, {0, 3, 2}, {0, 1, 2}});
    EXPECT_TRUE(is_close(without_libraries(applying(plain), {lhs, rhs}), expected, {0, 0}));
    const ir::Op summed_first = ir::kDot({{3, 0, 1}, {3, 0, 2}, {0, 1, 2}});
    const Arrays moved = {transpose(lhs, {2, 0, 1}), transpose(rhs, {1, 0, 2})};
    EXPECT_TRUE(is_close(without_libraries(applying(summed_first), moved), expected, {0, 0}));
  }
}

TEST(Product, IsOneKernelThatSumsAlongItsLastAxis) {
  const Case product(applying(ir::kDot({{2, 0}, {2, 1}, {0, 1}})),
                     {data({200, 30}), data({200, 40})});
  const std::string report = product.listing("cpu+no-libraries").report;
  EXPECT_THAT(report, ::testing::StartsWith("reduction kernel over [30,40]"));
  EXPECT_THAT(report, ::testing::HasSubstr("kernels: 1\nplanned bytes: 0"));
}

TEST(Convolution, AndItsTransposesMatchTheEvaluator) {
  const ir::Conv conv{{2, 9, 8, 6}, {2, 3, 2, 9}, {2, 3}, {0, 2}, {1, 0}, {2, 1}, 3};
  const auto check = [](const ir::Op& op, const Shape& first, const Shape& second) {
    const Arrays operands = {data(first), data(second, 1)};
    EXPECT_TRUE(
        is_close(without_libraries(applying(op), operands), on_host(op, operands), {1e-5, 1e-5}));
  };
  check(ir::kConv(conv), conv.input, conv.kernel);
  check(ir::kConvInput(conv), conv.output(), conv.kernel);
  check(ir::kConvKernel(conv), conv.input, conv.output());
}

Array factorise_and_solve(const Array& a) {
  return linalg::solve_triangular(linalg::cholesky(a), a, {.lower = true});
}

int calls_for(const Shape& shape, const char* target) {
  return count_calls([](Inputs x) { return Arrays{factorise_and_solve(x[0])}; }, {{f32, shape}},
                     target);
}

// No unrolled kernel takes a batch with two long axes.
TEST(Expansions, AreChosenOnACpuForTinyMatricesInALoopOrALargeBatch) {
  const std::int64_t tiny = kMaxUnrolledRows, many = lowering::kMinUnrolledBatch / 64;
  EXPECT_EQ(calls_for({64, many, tiny, tiny}, "cpu"), 0);
  EXPECT_EQ(calls_for({64, many - 1, tiny, tiny}, "cpu"), 2);
  EXPECT_EQ(calls_for({64, many, tiny + 1, tiny + 1}, "cpu"), 2);
  const auto loop = [](Inputs x) {
    return Arrays{fori_loop(0, 9, [](Array, Array a) { return factorise_and_solve(a); }, x[0])};
  };
  EXPECT_EQ(count_calls(loop, {{f32, {5000, 5000, tiny, tiny}}}, "cpu"), 0);
  EXPECT_EQ(count_calls(loop, {{f32, {5000, 5000, tiny + 1, tiny + 1}}}, "cpu"), 2);
  EXPECT_EQ(calls_for({500, 500}, "cpu+no-libraries"), 0);
}

TEST(Expansions, AreChosenOnAGpuForTinyMatricesAndLargeBatchesOfSmallOnes) {
  const std::int64_t tiny = kMaxUnrolledRows, small = lowering::kMaxLoopedRows;
  const std::int64_t many = lowering::kMinElementsPerTrip / small;
  EXPECT_EQ(calls_for({tiny, tiny}, "sm_90"), 0);
  EXPECT_EQ(calls_for({tiny + 1, tiny + 1}, "sm_90"), 2);
  EXPECT_EQ(calls_for({many, small, small}, "sm_90"), 0);
  EXPECT_EQ(calls_for({many - 1, small, small}, "sm_90"), 2);
  EXPECT_EQ(calls_for({many, small + 1, small + 1}, "sm_90"), 2);
  EXPECT_EQ(calls_for({500, 500}, "sm_90+no-libraries"), 0);
}

}  // namespace
}  // namespace weft::testing
