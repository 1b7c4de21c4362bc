// Complex numbers, from promotion to collectives. Expected values are from <complex> in long
// double, from NumPy and from JAX.

#include <cmath>
#include <complex>
#include <limits>
#include <numbers>
#include <sstream>
#include <vector>

#include <gtest/gtest.h>

#include "tests/support/expect.h"
#include "tests/support/files.h"
#include "tests/support/numbers.h"
#include "weft/weft.h"

namespace weft::testing {
namespace {

using namespace std::complex_literals;
using C = std::complex<double>;
using Exact = std::complex<long double>;

const bool kHasDevices = (set_cpu_device_count(4), true);

Array complexes(const std::vector<C>& values) { return array(values); }

TEST(Complex, PromotesAsInJax) {
  EXPECT_EQ(promote_types(c64, f64), c128);
  EXPECT_EQ(promote_types(i64, c64), c64);
  EXPECT_EQ((ones({2}, f32) * 1i).dtype(), c64);
  EXPECT_EQ((ones({2}, bf16) + 1i).dtype(), c64);
  EXPECT_EQ((ones({2}, f64) * 1if).dtype(), c128);
  EXPECT_EQ((ones({2}, c64) * 0.1).dtype(), c64);
  EXPECT_EQ((arange(2) * 1i).dtype(), c64);
  EXPECT_FALSE((ones({2}, f32) * 1i).is_weak());
  EXPECT_EQ(abs(ones({2}, c64)).dtype(), f32);
  EXPECT_EQ(array({1.F, 2if}).dtype(), c64);
}

TEST(Complex, TakesStdComplexWhereverANumberGoes) {
  EXPECT_EQ(array({1, 2.0 + 3i}).to_vector<C>(), (std::vector<C>{1, {2, 3}}));
  EXPECT_EQ(full({2}, 1i)[1].item<std::complex<float>>(), 1if);
  EXPECT_EQ(jit([](auto z) { return z * z; })(1.0 + 2i).item<C>(), -3.0 + 4i);
  EXPECT_EQ(jit([](C z) { return z * z; })(1.0 + 2i).item<C>(), -3.0 + 4i);
  EXPECT_EQ(fori_loop(0, 3, [](Array, Array z) { return z * 1i; }, 1.0).item<C>(), -1i);
  EXPECT_GIVES(zeros({2}, c128).at(1).set(2i), complexes({0, 2i}));
  EXPECT_GIVES(linspace(0, 2.0 + 4i, 3, c128), complexes({0, 1.0 + 2i, 2.0 + 4i}));
  // Literals that differ only in their second word.
  EXPECT_GIVES(zeros({1}, c128) + (1.0 + 2i) + (1.0 + 3i), complexes({2.0 + 5i}));
  static_assert(std::is_same_v<decltype(abs(1i) + real(1i)), double>);
}

TEST(Complex, KeepsTheF64ValueOfADefaultF32) {
  const auto turn = [](Array x) { return exp(1i * x); };
  const Array wide = ones({4}, f64), exact = turn(linspace(0, 1, 4, f64));
  EXPECT_EQ(turn(linspace(0, 1, 4)).dtype(), c64);
  EXPECT_GIVES(turn(linspace(0, 1, 4)) * wide, exact, kClose64);
  EXPECT_TRUE(is_close(jit(turn)(linspace(0, 1, 4)) * wide, exact, kClose64));
  const auto scale = [&](Array, Array z) { return z * wide; };
  EXPECT_TRUE(is_close(fori_loop(0, 2, scale, turn(linspace(0, 1, 4))), exact, kClose64));
}

TEST(Complex, RefusesWhatIsOnlyReal) {
  const Array z = complexes({1i, 2});
  for (Array (*f)(Operand) : std::initializer_list<Array (*)(Operand)>{
           floor,          ceil,     trunc,     cbrt,     erf,         erfc,
           erfinv,         lgamma,   digamma,   signbit,  max,         min,
           argmax,         cummax,   logsumexp, nn::relu, nn::sigmoid, nn::softmax,
           nn::layer_norm, nn::gelu, fft::rfft}) {
    EXPECT_TRUE(throws([&] { f(z); }, "takes real numbers"));
  }
  for (Array (*f)(Operand, Operand) : std::initializer_list<Array (*)(Operand, Operand)>{
           less, maximum, remainder, fmod, floor_divide, atan2, hypot, logaddexp, copysign,
           to_complex}) {
    EXPECT_TRUE(throws([&] { f(z, 1); }, "takes real numbers"));
  }
  EXPECT_ERROR(zeros({2}).at(0).set(1i), "would lose its imaginary parts");
  EXPECT_ERROR(full({2}, 1i, f32), "would lose its imaginary parts");
  EXPECT_ERROR(z[0].item<double>(), "is not real");
  EXPECT_ERROR(z & z, "integers or bools");
  EXPECT_ERROR(bitcast(ones({2}, c64), f64), "use real, imag and to_complex");
  EXPECT_ERROR(arange(3i), "takes real numbers");
  EXPECT_ERROR(top_k(z, 1), "takes real numbers");
  EXPECT_ERROR(interp(0.5, arange(2), z), "takes real numbers");
  EXPECT_ERROR(random::uniform(random::key(0), {2}, c64), "must be a float");
  EXPECT_ERROR(optim::sgd(0.1).update(z, z, optim::sgd(0.1).init(z)), "is complex");
  EXPECT_GIVES(z.astype(f64), array({0.0, 2.0}));
}

/// Every pair of zeros, points on and beside the cuts, numbers that overflow, infinities and NaN.
template <class T>
std::vector<std::complex<T>> grid() {
  using Limits = std::numeric_limits<T>;
  const T overflows = std::log(Limits::max()) + T(0.25);
  std::vector<T> parts = {Limits::quiet_NaN()};
  for (const T size :
       {T(0), 4 * Limits::min(), T(1e-20), T(1e-5), T(0.3), T(0.75), T(1), T(1.5), T(2), T(12),
        T(30), overflows, T(1e15), T(1e20), Limits::max(), Limits::infinity()}) {
    parts.insert(parts.end(), {size, -size});
  }
  std::vector<std::complex<T>> points;
  for (const T x : parts) {
    for (const T y : parts) points.emplace_back(x, y);
  }
  return points;
}

bool has_nan(Exact z) { return std::isnan(z.real()) || std::isnan(z.imag()); }

/// Errors are relative to the magnitude of the whole number.
template <class T>
bool is_right(T actual, long double exact, long double magnitude, bool has_sign) {
  using Limits = std::numeric_limits<T>;
  if (std::isnan(exact)) return std::isnan(actual);
  if (has_sign && std::signbit(actual) != std::signbit(exact) && (exact == 0 || std::isinf(exact)))
    return false;
  if (std::isinf(static_cast<T>(exact))) return std::isinf(actual);
  const long double scale = std::isfinite(magnitude) ? magnitude : std::abs(exact);
  return std::abs(actual - exact) <= 8 * Limits::epsilon() * scale + 16 * Limits::min();
}

template <class T>
void expect_c99(const char* name, Array (*f)(Operand), Exact (*exact)(const Exact&)) {
  const std::vector<std::complex<T>> points = grid<T>();
  for (const bool compiled : {false, true}) {
    const Array results = compiled ? jit(f)(array(points)) : f(array(points));
    int faults = 0;
    for (std::size_t i = 0; const std::complex<T> w : results.to_vector<std::complex<T>>()) {
      const Exact z = points[i++], wanted = exact(z);
      // C99 leaves some signs open where there is no angle.
      const bool has_sign =
          !has_nan(z) && !has_nan(wanted) && !(std::isinf(z.real()) && std::isinf(z.imag()));
      if (is_right(w.real(), wanted.real(), std::abs(wanted), has_sign) &&
          is_right(w.imag(), wanted.imag(), std::abs(wanted), has_sign)) {
        continue;
      }
      ADD_FAILURE() << name << z << " in " << results.dtype() << " is " << w << ", not " << wanted
                    << (compiled ? " compiled" : "");
      if (++faults == 3) break;
    }
  }
}

TEST(Complex, FunctionsHaveTheCutsAndSpecialValuesOfC99) {
  const std::tuple<const char*, Array (*)(Operand), Exact (*)(const Exact&)> functions[] = {
      {"sqrt", sqrt, [](const Exact& z) { return std::sqrt(z); }},
      {"exp", exp, [](const Exact& z) { return std::exp(z); }},
      {"log", log, [](const Exact& z) { return std::log(z); }},
      {"log10", log10, [](const Exact& z) { return std::log10(z); }},
      {"sin", sin, [](const Exact& z) { return std::sin(z); }},
      {"cos", cos, [](const Exact& z) { return std::cos(z); }},
      {"tan", tan, [](const Exact& z) { return std::tan(z); }},
      {"sinh", sinh, [](const Exact& z) { return std::sinh(z); }},
      {"cosh", cosh, [](const Exact& z) { return std::cosh(z); }},
      {"tanh", tanh, [](const Exact& z) { return std::tanh(z); }},
      {"asin", asin, [](const Exact& z) { return std::asin(z); }},
      {"acos", acos, [](const Exact& z) { return std::acos(z); }},
      {"atan", atan, [](const Exact& z) { return std::atan(z); }},
      {"asinh", asinh, [](const Exact& z) { return std::asinh(z); }},
      {"acosh", acosh, [](const Exact& z) { return std::acosh(z); }},
      {"atanh", atanh, [](const Exact& z) { return std::atanh(z); }},
  };
  for (const auto& [name, f, exact] : functions) {
    expect_c99<float>(name, f, exact);
    expect_c99<double>(name, f, exact);
  }
}

TEST(Complex, OtherFunctionsKeepTheirDigits) {
  constexpr Tolerance kRelative{.rtol = 1e-14, .atol = 0};
  const Array tiny = complexes({1e-20 + 2e-20i}), z = complexes({3.0 + 4i, -2.0 - 0.5i});
  EXPECT_GIVES(expm1(tiny), tiny, kRelative);
  EXPECT_GIVES(log1p(tiny), tiny, kRelative);
  EXPECT_GIVES(log1p(expm1(z / 4)), z / 4, kRelative);
  EXPECT_GIVES(log2(exp2(z)), z, kRelative);
  EXPECT_GIVES(pow(z, 1i), complexes({std::pow(3.0 + 4i, 1i), std::pow(-2.0 - 0.5i, 1i)}),
               kRelative);
  EXPECT_GIVES(pow(z[0], 2), array(-7.0 + 24i));
  EXPECT_GIVES(pow(z[0], -2), array(1.0 / (-7.0 + 24i)), kRelative);
  EXPECT_GIVES(pow(zeros({3}, c128), complexes({0, 2.0 + 1i, -1})),
               complexes({1, 0, {kNan, kNan}}));
  EXPECT_GIVES(sign(z[0]), array(0.6 + 0.8i), kRelative);
  EXPECT_GIVES(angle(complexes({{-1, 0.0}, {-1, -0.0}})),
               array({std::numbers::pi, -std::numbers::pi}));
  EXPECT_GIVES(round(complexes({2.5 + 3.5i})), complexes({2.0 + 4i}));
  EXPECT_GIVES(isfinite(complexes({1i, {1, kInf}, {kNan, 0}})), bools({1, 0, 0}));
  EXPECT_GIVES(isclose(z, z + complexes({1e-9i, 1i})), bools({1, 0}));
}

TEST(Complex, DivisionAndAbsDoNotOverflowEarly) {
  for (const auto& [dtype, size] :
       {std::pair(c64, 8e37), {c64, 1e-36}, {c128, 4e307}, {c128, 1e-305}}) {
    const Array a = complexes({C(3, 4) * size}).astype(dtype),
                b = complexes({C(4, -3) * size}).astype(dtype);
    EXPECT_GIVES(a / b, complexes({1i}).astype(dtype), kClose);
    EXPECT_GIVES(abs(a / 2), array({2.5 * size}).astype(real_dtype(dtype)), Tolerance{1e-6, 0});
  }
  const Array a = complexes({1.0 - 1i, 0, 1}), b = complexes({0, 0, {kInf, 1}});
  EXPECT_GIVES(a / b, complexes({{kInf, -kInf}, {kNan, kNan}, 0}));
}

TEST(Complex, ReducesAndMultiplies) {
  const Array z = complexes({1.0 + 2i, 3.0 - 1i, -2i});
  EXPECT_GIVES(prod(z), array(10.0 - 10i));
  EXPECT_GIVES(cumprod(z, {.reverse = true}), complexes({10.0 - 10i, -2.0 - 6i, -2i}), kClose64);
  EXPECT_GIVES(mean(z), array((4.0 - 1i) / 3.0), kClose64);
  EXPECT_GIVES(var(z), array(40.0 / 9), kClose64);
  EXPECT_GIVES(stddev(z), array(std::sqrt(40.0 / 9)), kClose64);
  EXPECT_GIVES(dot(z, z), array(1.0 - 2i));
  EXPECT_GIVES(vdot(z, z), array(C(19)), kClose64);
  EXPECT_GIVES(all(z), array(true));
  EXPECT_GIVES(z.at(array({0, 0})).multiply(1i), complexes({-1.0 - 2i, 3.0 - 1i, -2i}));
  EXPECT_GIVES(sort(complexes({2.0 + 1i, {0, kNan}, 1.0 + 3i, 2.0 - 1i})),
               complexes({1.0 + 3i, 2.0 - 1i, 2.0 + 1i, {0, kNan}}));
  // Large enough for an eager call to be compiled, and for a library.
  EXPECT_GIVES(matmul(full({100, 200}, 1.0 + 2i), full({200, 90}, 3.0 - 1i)),
               full({100, 90}, 1000.0 + 1000i));
}

TEST(Complex, DifferentiatesAsJaxDoes) {
  const C w = 3.0 + 4i;
  EXPECT_GIVES(grad([](Array z) { return square(abs(z)); })(w), array(6.0 - 8i), kClose64);
  EXPECT_GIVES(grad(angle)(w), array(-0.16 - 0.12i), kClose64);
  EXPECT_GIVES(vjp([](Array z) { return z * z; }, w).second(1i), array(-8.0 + 6i));
  EXPECT_GIVES(vjp([](Array z) { return conj(z); }, w).second(1.0 + 2i), array(1.0 - 2i));
  EXPECT_GIVES(vjp([](Array x) { return x * (1.0 + 2i); }, 2.0).second(3.0 + 5i), array(-7.0));
  EXPECT_GIVES(grad(sin, {.holomorphic = true})(w), array(std::cos(w)), kClose64);
  EXPECT_GIVES(hessian(exp, {.holomorphic = true})(w), array(std::exp(w)), kClose64);
  EXPECT_ERROR(grad(sin)(w), "holomorphic = true");
  EXPECT_ERROR(jacfwd(abs)(w), "holomorphic = true");
  EXPECT_ERROR(grad(abs, {.holomorphic = true})(w), "must be complex");
  const auto f = [](Array z) { return sign(z) * angle(z) + abs(z) * var(z); };
  EXPECT_NO_THROW(check_grads(f, complexes({w, -1.0 + 0.5i}), {.order = 2}));
  EXPECT_NO_THROW(check_rules(f, complexes({w, -1.0 + 0.5i})));
}

TEST(Complex, SlopesOnACutAreThoseOfItsSide) {
  const Array on = complexes({{2, 0.0}, {2, -0.0}, {-2, 0.0}, {-2, -0.0}});
  const Array beside = on + complexes({1e-12i, -1e-12i, 1e-12i, -1e-12i});
  for (Array (*f)(Operand) : std::initializer_list<Array (*)(Operand)>{sqrt, asin, acos, acosh}) {
    const auto slope = vmap(grad(f, {.holomorphic = true}));
    EXPECT_TRUE(is_close(slope(on), slope(beside)));
  }
}

TEST(Complex, PrintsAsNumPyDoes) {
  EXPECT_EQ(format_as(complexes({1.0 + 2i, -3.5 - 0.25i})), "[ 1. +2.j   -3.5-0.25j]");
  EXPECT_EQ(format_as(complexes({1i, kNan, {kInf, -kInf}})), "[ 0. +1.j nan +0.j inf-infj]");
  EXPECT_EQ(format_as(complexes({1e10 + 1i, 1.0 - 20i})), "[1.e+10 +1.j 1.e+00-20.j]");
  EXPECT_EQ(format_as(Array(2i)) + format_as(Array(C(1, -1.5))), "2j(1-1.5j)");
  ::testing::internal::CaptureStdout();
  block_until_ready(jit([](Array z) {
    debug_print("{} {:.1f}", z * 2, z[0] * 1i);
    return z;
  })(complexes({1.0 + 2i})));
  EXPECT_EQ(::testing::internal::GetCapturedStdout(), "[2.+4.j] -2.0+1.0j\n");
}

TEST(Complex, IsSavedAndDrawn) {
  const std::filesystem::path folder = fresh_folder();
  const Array z = random::normal(random::key(0), {2}, c64);
  EXPECT_TRUE(
      is_close(z, complexes({0.70994526 - 1.727077i, -0.6408772 - 1.4394435i}).astype(c64)));
  for (const Array& x : {z, z.astype(c128)}) {
    io::save_npy(folder / "z.npy", x);
    EXPECT_TRUE(equals(io::load_npy(folder / "z.npy"), x));
    io::save(folder / "z.safetensors", std::pair(x, 1));
    EXPECT_TRUE(equals(io::load(folder / "z.safetensors", std::pair(x * 0, 1)).first, x));
  }
}

TEST(Complex, TravelsBetweenDevices) {
  NEEDS_DEVICES(4);
  const Array z = complexes({1i, 2, {-3, -0.0}, 4.0 + 4i});
  const auto across = [&](auto f) { return pmap(f, {.axis_name = "i"})(z); };
  EXPECT_TRUE(equals(across([](Array x) { return psum(x, "i"); })[2], array(3.0 + 5i)));
  EXPECT_TRUE(equals(across([](Array x) { return all_gather(x, "i"); })[1], z));
  EXPECT_TRUE(equals(across([](Array x) { return pshuffle(x, "i", {3, 2, 1, 0}); }), flip(z)));

  const std::vector<Device> all = devices();
  const Sharding rows(Mesh({all.begin(), all.begin() + 4}, {{"x", 4}}), {"x"});
  const Array split = device_put(z, rows);
  EXPECT_TRUE(equals(split[array({2, 0})], complexes({{-3, -0.0}, 1i})));
  EXPECT_TRUE(equals(sum(split), array(3.0 + 5i)));
  const Array grid = outer(z, z + 1);
  EXPECT_TRUE(is_close(jit(fft::fft2)(device_put(grid, rows)), fft::fft2(grid), kClose64));
}

}  // namespace
}  // namespace weft::testing
