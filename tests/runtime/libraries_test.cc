// The runtime's products, factorisations and sorts, against plain loops. The elements of products
// are small integers, so every order of summing gives the same bits.
#include <cmath>
#include <cstdint>
#include <thread>
#include <vector>

#include <gmock/gmock.h>

#include "weft/base/lists.h"
#include "weft/ir/eval/evaluate.h"
#include "weft/ir/factorisations.h"
#include "weft/ir/primitives.h"
#include "weft/runtime/calls.h"
#include "weft/runtime/cpu/conv.h"
#include "weft/runtime/cpu/matmul.h"
#include "weft/runtime/cpu/threads.h"

namespace weft::runtime {
namespace {

template <class T>
std::vector<T> small_integers(std::int64_t count, int seed) {
  std::vector<T> values(count);
  for (std::int64_t i = 0; i < count; ++i) values[i] = static_cast<T>((i * i + seed * i) % 7 - 3);
  return values;
}

std::int64_t offset(MatrixStrides strides, std::int64_t batch, std::int64_t row,
                    std::int64_t column) {
  return batch * strides.batch + row * strides.row + column * strides.column;
}

template <class T>
void check_matmul(const Matmul& matmul, const HostFunction& multiply) {
  const auto& [dtype, batch, m, n, k, in_a, in_b, in_c, is_with_itself, is_wide] = matmul;
  std::vector<T> a = small_integers<T>(offset(in_a, batch - 1, m - 1, k - 1) + 1, 1);
  std::vector<T> b = small_integers<T>(offset(in_b, batch - 1, k - 1, n - 1) + 1, 2);
  std::vector<T> c(offset(in_c, batch - 1, m - 1, n - 1) + 1, 99), expected = c;
  for (std::int64_t i = 0; i < batch * m * n; ++i) {
    const std::int64_t item = i / (m * n), row = i / n % m, column = i % n;
    T total = 0;
    for (std::int64_t j = 0; j < k; ++j) {
      total += a[offset(in_a, item, row, j)] * b[offset(in_b, item, j, column)];
    }
    expected[offset(in_c, item, row, column)] = total;
  }
  Context context;
  void* const buffers[] = {a.data(), b.data(), c.data()};
  multiply(context, buffers);
  EXPECT_EQ(c, expected) << dtype << ' ' << Dims{batch, m, n, k};
}

TEST(Matmul, MatchesALoopInEveryLayout) {
  const Matmul cases[] = {
      {f32, 1, 33, 70, 19, {0, 19, 1}, {0, 70, 1}, {0, 70, 1}},
      {f32, 1, 33, 70, 19, {0, 1, 33}, {0, 1, 19}, {0, 70, 1}},
      // Vectors, whose unused strides are arbitrary.
      {f32, 1, 1, 9, 8, {0, 1, 1}, {0, 1, 8}, {0, 1, 1}},
      {f32, 1, 9, 1, 8, {0, 8, 1}, {0, 1, 0}, {0, 1, 1}},
      {f32, 1, 9, 8, 1, {0, 1, 1}, {0, 1, 1}, {0, 8, 1}},
      {f32, 1, 1, 1, 8, {0, 1, 3}, {0, 2, 1}, {0, 1, 1}},
      // Batches that are dense, shared, and between the rows.
      {f32, 3, 5, 6, 7, {35, 7, 1}, {42, 1, 7}, {30, 6, 1}},
      {f32, 3, 5, 6, 7, {35, 7, 1}, {0, 6, 1}, {30, 6, 1}},
      {f32, 3, 5, 6, 7, {0, 7, 1}, {0, 6, 1}, {30, 6, 1}},
      {f32, 3, 5, 6, 7, {7, 21, 1}, {7, 1, 21}, {6, 18, 1}},
      // Parts of wider matrices.
      {f32, 2, 5, 6, 7, {100, 11, 1}, {90, 9, 1}, {50, 8, 1}},
  };
  for (Matmul matmul : cases) {
    check_matmul<float>(matmul, prepare_matmul(matmul));
    matmul.dtype = f64;
    check_matmul<double>(matmul, prepare_matmul(matmul));
  }
}

TEST(Matmul, MatchesALoopAtSizesForOnednn) {
  const Matmul cases[] = {
      {f32, 1, 33, 70, 59, {0, 1, 33}, {0, 1, 59}, {0, 70, 1}},
      {f32, 1, 1, 400, 330, {0, 1, 1}, {0, 1, 330}, {0, 1, 1}},
      {f32, 1, 400, 1, 330, {0, 330, 1}, {0, 1, 0}, {0, 1, 1}},
      {f32, 3, 30, 40, 50, {1500, 50, 1}, {0, 40, 1}, {1200, 40, 1}},
      {f32, 3, 30, 40, 50, {0, 50, 1}, {0, 40, 1}, {1200, 40, 1}},
      {f32, 3, 30, 40, 50, {50, 150, 1}, {50, 1, 150}, {40, 120, 1}},
      // Large enough for its `sgemm`.
      {f32, 1, 130, 300, 431, {0, 431, 1}, {0, 300, 1}, {0, 300, 1}},
      {f32, 1, 130, 300, 431, {0, 440, 1}, {0, 1, 433}, {0, 301, 1}},
      {f32, 1, 650, 810, 33, {0, 1, 651}, {0, 810, 1}, {0, 810, 1}},
      {f32, 1, 641, 650, 41, {0, 1, 641}, {0, 1, 41}, {0, 650, 1}},
  };
  for (const Matmul& matmul : cases) check_matmul<float>(matmul, prepare_matmul(matmul));
}

TEST(Matmul, MatchesALoopInPanelsThatEndAnywhere) {
  const Matmul wide{f32, 1, 50, 603, 557, {0, 560, 1}, {0, 1024, 1}, {0, 610, 1}};
  const Matmul narrow{f32, 1, 1000, 33, 512, {0, 512, 1}, {0, 512, 1}, {0, 33, 1}};
  for (const int threads : {1, 2, 5}) {
    const TeamScope team(threads);
    for (const Matmul& matmul : {wide, narrow}) check_matmul<float>(matmul, prepare_matmul(matmul));
  }
}

TEST(Matmul, MatchesALoopInBlocksAndBandsForEveryTeam) {
  const Matmul blocks[] = {{f64, 1, 131, 97, 130, {0, 133, 1}, {0, 1, 130}, {0, 99, 1}},
                           {f64, 1, 3, 900, 700, {0, 1, 3}, {0, 900, 1}, {0, 900, 1}},
                           {f64, 1, 5, 6, 90'000, {0, 90'000, 1}, {0, 6, 1}, {0, 6, 1}}};
  const std::int64_t rows = 131, terms = 257;
  std::vector<double> a = small_integers<double>(rows * terms, 1), expected(rows * rows);
  void* const by_gemm[] = {a.data(), a.data(), expected.data()};
  Context context;
  for (const int threads : {1, 2, 6}) {
    const TeamScope team(threads);
    for (const Matmul& matmul : blocks) check_matmul<double>(matmul, prepare_matmul(matmul));
    for (const MatrixStrides in : {MatrixStrides{0, terms, 1}, MatrixStrides{0, 1, rows}}) {
      Matmul gram{f64, 1, rows, rows, terms, in, {0, in.column, in.row}, {0, rows, 1}};
      std::vector<double> result(rows * rows, 99);
      void* const buffers[] = {a.data(), a.data(), result.data()};
      prepare_matmul(gram)(context, by_gemm);
      gram.is_with_itself = true;
      prepare_matmul(gram)(context, buffers);
      EXPECT_EQ(result, expected) << threads;
    }
  }
}

TEST(Matmul, RunsOnSeveralThreadsWithDifferentTeams) {
  const Matmul matmul{f32, 1, 40, 70, 50, {0, 50, 1}, {0, 1, 50}, {0, 70, 1}};
  const HostFunction multiply = prepare_matmul(matmul);
  std::vector<std::jthread> callers;
  for (const int threads : {1, 1, 2}) {
    callers.emplace_back([&, threads] {
      const TeamScope team(threads);
      for (int i = 0; i < 5; ++i) check_matmul<float>(matmul, multiply);
    });
  }
}

template <class T>
void check_conv(const ir::Op& op, const Shape& first_shape, const Shape& second_shape) {
  const ir::Type types[] = {{dtype_of<T>(), first_shape}, {dtype_of<T>(), second_shape}};
  const ir::Type result_type = op.result_types(types)[0];
  std::vector<T> first = small_integers<T>(types[0].size(), 1);
  std::vector<T> second = small_integers<T>(types[1].size(), 2);
  std::vector<T> result(result_type.size(), 99), expected = result;
  const ir::View views[] = {
      {types[0], first.data()}, {types[1], second.data()}, {result_type, expected.data()}};
  ir::evaluate(op, {views, 2}, {&views[2], 1});
  Context context;
  void* const buffers[] = {first.data(), second.data(), result.data()};
  prepare_conv(op, dtype_of<T>())(context, buffers);
  EXPECT_EQ(result, expected) << op.name() << ' ' << types[0] << ' ' << types[1];
}

template <class T>
void check_all_parts(const ir::Conv& conv) {
  check_conv<T>(ir::kConv(conv), conv.input, conv.kernel);
  check_conv<T>(ir::kConvInput(conv), conv.output(), conv.kernel);
  check_conv<T>(ir::kConvKernel(conv), conv.input, conv.output());
}

TEST(Conv, MatchesTheEvaluator) {
  const ir::Conv cases[] = {
      {{2, 9, 3}, {3, 3, 5}, 2, 1, 0, 1},
      {{2, 9, 8, 16}, {3, 3, 16, 32}, {1, 1}, {1, 1}, {1, 1}, {1, 1}},
      {{2, 9, 8, 6}, {2, 3, 2, 9}, {2, 3}, {0, 2}, {1, 0}, {2, 1}, 3},
      {{1, 6, 6, 8}, {3, 3, 1, 8}, {1, 1}, {1, 1}, {1, 1}, {1, 1}, 8},
      {{1, 4, 5, 6, 2}, {2, 1, 3, 2, 3}, {1, 2, 1}, {0, 0, 1}, {1, 0, 1}, {1, 1, 2}},
      // Strides that skip input, and padding that is wider than the kernel.
      {{1, 8, 8, 4}, {1, 1, 4, 4}, {3, 3}, {0, 0}, {0, 0}, {1, 1}},
      {{1, 3, 3, 2}, {2, 2, 2, 2}, {1, 2}, {4, 3}, {3, 5}, {1, 1}},
      // Several blocks of patches.
      {{2, 20, 20, 12}, {3, 3, 12, 4}, {1, 1}, {0, 0}, {0, 0}, {1, 1}},
      // An empty batch, output and input.
      {{0, 4, 2}, {2, 2, 2}, 1, 0, 0, 1},
      {{1, 2, 2}, {5, 2, 2}, 1, 0, 0, 1},
      {{1, 0, 2}, {2, 2, 2}, 1, 2, 2, 1},
  };
  for (const ir::Conv& conv : cases) {
    check_all_parts<float>(conv);
    check_all_parts<double>(conv);
  }
}

TEST(Conv, InputGradientHasANanOnlyWhereItsWeightReaches) {
  const ir::Conv conv{{1, 1, 5, 8}, {1, 3, 8, 2}, {1, 2}, {0, 0}, {0, 0}, {1, 1}};
  std::vector<float> cotangent(4, 1), kernel(48, 1), result(40);
  kernel[32] = NAN;  // The last tap of channel 0, which reaches the pixels 2 and 4.
  Context context;
  void* const buffers[] = {cotangent.data(), kernel.data(), result.data()};
  prepare_conv(ir::kConvInput(conv), f32)(context, buffers);
  for (int i = 0; i < 40; ++i) {
    if (i == 16 || i == 32) {
      EXPECT_TRUE(std::isnan(result[i])) << i;
    } else {
      EXPECT_EQ(result[i], i / 8 == 2 ? 4 : 2) << i;
    }
  }
}

/// An f64 or i32 array that owns its elements.
struct Stored {
  explicit Stored(ir::Type own_type) : type(std::move(own_type)), room(type.size()) {}
  ir::View view() { return {type, room.data()}; }
  double operator[](std::int64_t i) {
    return type.dtype == f64 ? room[i] : view().as<std::int32_t>()[i];
  }

  ir::Type type;
  std::vector<double> room;
};

/// Checks the runtime's results against the reference, and gives them.
std::vector<Stored> check_on_host(const ir::Op& op, const std::vector<ir::View>& operands) {
  const auto types = detail::each(operands, [](const ir::View& view) { return view.type; });
  auto results =
      detail::each(op.result_types(types), [](const ir::Type& type) { return Stored(type); });
  auto expected = results;
  const auto views_of = [](std::vector<Stored>& arrays) {
    std::vector<ir::View> views;
    views.reserve(arrays.size());
    for (Stored& array : arrays) views.push_back(array.view());
    return views;
  };
  run_on_host(op, operands, views_of(results));
  ir::evaluate(op, operands, views_of(expected));
  for (std::size_t which = 0; which < results.size(); ++which) {
    for (std::int64_t i = 0; i < results[which].type.size(); ++i) {
      const double wanted = expected[which][i];
      const double tolerance = std::isfinite(wanted) ? 1e-10 * (1 + std::fabs(wanted)) : 0;
      EXPECT_THAT(results[which][i], ::testing::NanSensitiveDoubleNear(wanted, tolerance))
          << op.name() << ", element " << i << " of result " << which;
    }
  }
  return results;
}

/// The first of two matrices has `odd_element` at `position`.
void check_factorisations(double odd_element, std::int64_t position) {
  constexpr std::int64_t kRows = 9;
  Stored a({f64, {2, kRows, kRows}}), b({f64, {2, kRows, 3}});
  for (Stored* array : {&a, &b}) {
    double angle = 0;
    for (double& element : array->room) element = std::sin(std::pow(++angle, 2));
  }
  a.room[position] = odd_element;
  for (const ir::Primitive* primitive : {&ir::kDet, &ir::kSlogdet, &ir::kCofactors}) {
    check_on_host(*primitive, {a.view()});
  }
  std::vector<Stored> lu = check_on_host(ir::kLu, {a.view()});
  for (const bool transpose : {false, true}) {
    check_on_host(ir::kLuSolve({transpose}), {a.view(), lu[0].view(), lu[1].view(), b.view()});
  }
  for (std::int64_t row = 0; row < 2 * kRows; ++row) a.room[row * kRows + row % kRows] += kRows;
  check_on_host(ir::kCholesky, {a.view()});
  check_on_host(ir::kTriangularSolve({.transpose = true}), {a.view(), b.view()});
}

TEST(HostOperation, LapackAgreesWithTheReferenceOnInfinityAndNanToo) {
  for (const double element : {0.5, double{INFINITY}, double{-INFINITY}, double{NAN}}) {
    for (const std::int64_t position : {0, 5, 31, 40, 73, 80})
      check_factorisations(element, position);
  }
}

TEST(HostOperation, SortAgreesWithTheReferenceInShortAndLongRows) {
  const double values[] = {0.0, NAN, -0.0, 1.5, -INFINITY, -NAN, INFINITY, -2, 5e-324};
  for (const std::int64_t length : {30, 700}) {
    Stored rows({f64, {2, length}});
    for (std::int64_t i = 0; i < 2 * length; ++i) rows.room[i] = values[i * i % 31 % 9];
    for (const bool descending : {false, true}) {
      check_on_host(ir::kArgsort({descending}), {rows.view()});
    }
  }
}

}  // namespace
}  // namespace weft::runtime

/// OpenMP's runtime loses some of its state when a team outgrows the cores.
// NOLINTNEXTLINE(bugprone-reserved-identifier): LeakSanitizer sets the name.
extern "C" const char* __lsan_default_suppressions() { return "leak:___kmp_allocate"; }
