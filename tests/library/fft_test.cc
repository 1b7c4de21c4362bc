// Fourier transforms against their definition in long double, and against figures from NumPy and
// JAX.

#include <cmath>
#include <complex>
#include <numbers>
#include <string>
#include <vector>

#include <gtest/gtest.h>

#include "tests/support/expect.h"
#include "weft/weft.h"

namespace weft::testing {
namespace {

using namespace std::complex_literals;
using C = std::complex<double>;
using Exact = std::complex<long double>;

Array complexes(const std::vector<C>& values) { return array(values); }
Array noise(const Shape& shape, DType dtype) {
  return random::normal(random::key(1), shape, dtype);
}

/// The sums themselves, along the middle of three axes.
Array by_definition(const Array& x) {
  const std::int64_t n = x.shape(1), inner = x.shape(2);
  std::vector<Exact> roots;
  for (std::int64_t k = 0; k < n; ++k)
    roots.push_back(std::polar(1.0L, -2 * std::numbers::pi_v<long double> * k / n));
  const std::vector<C> terms = x.to_vector<C>();
  std::vector<C> sums;
  for (std::int64_t i = 0; i < x.size(); ++i) {
    const std::int64_t k = i / inner % n, first = i - k * inner;
    Exact sum = 0;
    for (std::int64_t j = 0; j < n; ++j) sum += roots[j * k % n] * Exact(terms[first + j * inner]);
    sums.emplace_back(sum);
  }
  return array(sums, x.shape());
}

/// The error in the Euclidean norm, in epsilons.
double error_of(const Array& actual, const Array& exact) {
  EXPECT_EQ(actual.shape(), exact.shape());
  const std::vector<C> got = actual.to_vector<C>(), wanted = exact.to_vector<C>();
  double error = 0, size = 0;
  for (std::size_t i = 0; i < got.size(); ++i) {
    error += std::norm(got[i] - wanted.at(i));
    size += std::norm(wanted.at(i));
  }
  return std::sqrt(error / size) / (real_dtype(actual.dtype()) == f32 ? 0x1p-23 : 0x1p-52);
}

double allowed_error(std::int64_t n) { return 1 + std::log2(n) / 2; }

void expect_the_definition(const Shape& shape, DType dtype, bool compiled) {
  SCOPED_TRACE(format_as(ir::Type{dtype, shape}));
  const std::int64_t n = shape[1];
  const auto transforms = [n](Array z, Array half) {
    return std::tuple(fft::fft(z, {.axis = 1}), fft::rfft(real(z), {.axis = 1}),
                      fft::irfft(half, {.n = n, .axis = 1}));
  };
  const Array z = noise(shape, dtype), half = by_definition(real(z))[{slice(), slice(n / 2 + 1)}];
  const auto [whole, of_real, back] =
      compiled ? jit(transforms)(z, half.astype(dtype)) : transforms(z, half.astype(dtype));
  EXPECT_LE(error_of(whole, by_definition(z)), allowed_error(n));
  EXPECT_LE(error_of(of_real, half), allowed_error(n));
  EXPECT_LE(error_of(back, real(z)), allowed_error(n));
}

TEST(Fft, EqualsItsDefinitionAtEverySmallLength) {
  for (int n = 1; n <= 70; ++n) expect_the_definition({2, n, 1}, n % 3 == 0 ? c64 : c128, false);
}

TEST(Fft, CompilesEveryRadixAndLayout) {
  const Shape shapes[] = {{1, 1, 1},   {3, 2, 1},   {1, 15, 2},   {9, 14, 1},
                          {1, 13, 9},  {2, 17, 1},  {1, 44, 8},   {3, 90, 3},
                          {2, 256, 1}, {1, 202, 1}, {1, 1000, 1}, {1, 1021, 1}};
  for (int i = 0; const Shape& shape : shapes)
    expect_the_definition(shape, i++ % 2 == 0 ? c64 : c128, true);
}

TEST(Fft, KeepsItsDigitsAtALargePrime) {
  constexpr std::int64_t kLength = 65537, kPlace = 40001;
  std::vector<C> wave;
  for (std::int64_t k = 0; k < kLength; ++k) {
    wave.emplace_back(
        std::polar(1.0L, -2 * std::numbers::pi_v<long double> * (k * kPlace % kLength) / kLength));
  }
  EXPECT_LE(error_of(fft::fft((arange(kLength) == kPlace).astype(f64)), array(wave)),
            allowed_error(kLength));
}

TEST(Fft, NeedsNoLibraryAndLittleCode) {
  const auto report = [](std::int64_t n) {
    return jit(fft::fft, {.target = "sm_80"}).lower(zeros({n}, c64));
  };
  const Lowered small = report(1 << 16), large = report(1 << 24);
  EXPECT_EQ(large.report().find("on the host"), std::string::npos);
  EXPECT_LT(large.mlir().size(), 3 * small.mlir().size());
}

TEST(Fft, IsLeftOutIfNoElementOfItIsRead) {
  const auto f = [](Array x) { return concatenate({real(fft::fft(x)), x + 1})[slice(300, none)]; };
  EXPECT_TRUE(equals(jit(f)(ones({300})), full({300}, 2.0)));
}

TEST(Fft, HasNumPysOptions) {
  const Array x = array({1.0, 2.0, 4.0, 8.0});
  EXPECT_GIVES(fft::fft(x), complexes({15, -3.0 + 6i, -5, -3.0 - 6i}), kClose64);
  EXPECT_GIVES(fft::ifft(x), complexes({15, -3.0 - 6i, -5, -3.0 + 6i}) / 4, kClose64);
  EXPECT_GIVES(fft::fft(x, {.n = 2, .norm = "forward"}), complexes({1.5, -0.5}), kClose64);
  EXPECT_GIVES(fft::rfft(x[slice(2)], {.n = 4, .norm = "ortho"}), complexes({1.5, 0.5 - 1i, -0.5}),
               kClose64);
  EXPECT_GIVES(fft::irfft(complexes({15.0 + 9i, -3.0 + 6i, -5.0 + 9i})), x, kClose64);
  EXPECT_GIVES(fft::hfft(fft::ihfft(x)), x, kClose64);
  EXPECT_GIVES(fft::fft2(x.reshape({2, 2})), complexes({15, -5, -9, 3}).reshape({2, 2}), kClose64);
  EXPECT_GIVES(fft::fft(zeros({0, 3})), zeros({0, 3}, c64));
  EXPECT_EQ(fft::fft(arange(3)).dtype(), c64);
  EXPECT_EQ(fft::irfft(ones({3}, f16)).dtype(), f32);

  const Array cube = noise({3, 4, 5}, f64);
  EXPECT_TRUE(is_close(fft::fftn(cube), fft::fft(fft::fft2(cube), {.axis = 0}), kClose64));
  EXPECT_TRUE(is_close(fft::ifftn(fft::fftn(cube, {.axes = {2, 0}}), {.axes = {0, 2}}),
                       cube.astype(c128), kClose64));
  EXPECT_TRUE(is_close(fft::rfft2(cube), fft::fft2(cube)[{ellipsis, slice(3)}], kClose64));
  EXPECT_TRUE(is_close(fft::irfftn(fft::rfftn(cube), {.s = {3, 4, 5}}), cube, kClose64));
  EXPECT_EQ(fft::fftn(cube, {.s = {2, -1}}).shape(), (Shape{3, 2, 5}));
}

TEST(Fft, HasFrequenciesAndShifts) {
  EXPECT_GIVES(fft::fftfreq(5, 0.1, f64), array({0.0, 2.0, 4.0, -4.0, -2.0}), kClose64);
  EXPECT_GIVES(fft::fftfreq(4), array({0.F, 0.25F, -0.5F, -0.25F}));
  EXPECT_GIVES(fft::rfftfreq(3) * ones({2}, f64), array({0.0, 1.0 / 3}));
  EXPECT_GIVES(fft::fftshift(arange(5)), array({3, 4, 0, 1, 2}));
  EXPECT_GIVES(fft::ifftshift(arange(6).reshape({2, 3}), {.axes = 1}),
               array({{1, 2, 0}, {4, 5, 3}}));
  EXPECT_GIVES(fft::fft(linspace(0, 1, 7)) * ones({7}, f64), fft::fft(linspace(0, 1, 7, f64)),
               kClose64);
}

TEST(Fft, NamesMistakes) {
  EXPECT_ERROR(fft::fft(zeros({0})), "at least 1 point");
  EXPECT_ERROR(fft::irfft(zeros({1})), "at least 1 point");
  EXPECT_ERROR(fft::fft(zeros({4}), {.n = -1}), "at least 1 point");
  EXPECT_ERROR(fft::fft2(zeros({4})), "has no axis -2");
  EXPECT_ERROR(fft::fftn(zeros({4, 4}), {.s = {2}, .axes = {0, 1}}), "as many as the axes");
  EXPECT_ERROR(fft::fft(zeros({4}), {.norm = "unit"}), "no norm");
  EXPECT_ERROR(fft::fftfreq(0), "at least 1 point");
}

TEST(Fft, TransposesAsInJax) {
  const auto pullback = [](Array (*f)(Operand), const Array& x, const Array& dy) {
    return vjp(f, x).second(dy);
  };
  EXPECT_GIVES(pullback(fft::fft, zeros({4}, c128), complexes({1, 2i, 4, 8})),
               complexes({13.0 + 2i, -1.0 + 8i, -3.0 - 2i, -5.0 - 8i}), kClose64);
  EXPECT_GIVES(pullback(fft::rfft, zeros({4}, f64), complexes({1.0 + 2i, 3.0 + 4i, 5.0 + 6i})),
               array({9.0, 0.0, 3.0, -8.0}), kClose64);
  EXPECT_GIVES(pullback(fft::irfft, zeros({3}, c128), array({1.0, 2.0, 4.0, 8.0})),
               complexes({3.75, -1.5 - 3i, -1.25}), kClose64);
}

TEST(Fft, DifferentiatesTwiceAndMaps) {
  for (const int n : {5, 6}) {
    const auto f = [n](Array x) {
      return fft::ifft(
          sin(fft::fft(fft::irfft2(square(fft::rfft2(x)) * (0.1 + 0.2i), {.s = {2, n}}) / 4)));
    };
    EXPECT_NO_THROW(check_grads(f, noise({2, n}, f64) / 4, {.order = 2}));
    EXPECT_NO_THROW(check_rules(f, noise({2, n}, f64) / 4));
  }
}

}  // namespace
}  // namespace weft::testing
