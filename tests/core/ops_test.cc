// Every operation on small arrays, eagerly and compiled. The expected values are JAX 0.10.2's.
#include "tests/support/expect.h"
#include "tests/support/numbers.h"

namespace weft::testing {
namespace {

class Ops : public ::testing::Test {
 protected:
  const Array x = array({{0.5, -1.5, 2.0}, {3.0, 0.25, -2.5}}, f32);
  const Array v = array({0.25, 0.5, 0.75}, f32);
  const Array n = array({{3, -1, 4}, {1, -5, 9}});
  const Array r = arange(4);
  const Array cube = arange(12).reshape({2, 3, 2});
  const Array mask = array({true, false, true});
  const Array rows = array({1, 0, -1});
  const Array scalar = array(2.5F);
  const Array empty = zeros({0, 3});
};

TEST_F(Ops, Creation) {
  EXPECT_GIVES(array({{1, 2.5}, {3, 4}}), array({{1, 2.5}, {3, 4}}, f64));
  EXPECT_GIVES(array({scalar, 1}), array({2.5, 1}, f32));
  EXPECT_GIVES(array({v, {1, 2, 3}}), array({{0.25, 0.5, 0.75}, {1, 2, 3}}, f32));
  EXPECT_GIVES(zeros({2, 1}), array({0, 0}, f32).reshape({2, 1}));
  EXPECT_GIVES(ones({2}, u8), array({1, 1}, u8));
  EXPECT_GIVES(full({2}, 7), array({7, 7}, i32));
  EXPECT_GIVES(full({2}, 1.5), array({1.5, 1.5}, f32));
  EXPECT_GIVES(full({2, 3}, v), array({{0.25, 0.5, 0.75}, {0.25, 0.5, 0.75}}, f32));
  EXPECT_GIVES(zeros_like(n), array({{0, 0, 0}, {0, 0, 0}}, i32));
  EXPECT_GIVES(ones_like(v, i8), array({1, 1, 1}, i8));
  EXPECT_GIVES(full_like(r, 2.7), array({2, 2, 2, 2}, i32));
  EXPECT_GIVES(arange(3.0), array({0, 1, 2}, f32));
  EXPECT_GIVES(arange(2, 9, 3), array({2, 5, 8}, i32));
  EXPECT_GIVES(arange(5, 0, -2), array({5, 3, 1}, i32));
  EXPECT_GIVES(arange(5, 2), zeros({0}, i32));
  EXPECT_GIVES(arange(250, 253, u8), array({250, 251, 252}, u8));
  EXPECT_GIVES(arange(0, 0.5, 0.1), array({0, 0.1, 0.2, 0.3, 0.4}, f32), kClose);
  EXPECT_GIVES(linspace(0, 1, 5), array({0, 0.25, 0.5, 0.75, 1}, f32));
  EXPECT_GIVES(linspace(0, 1, 4, {.endpoint = false}), array({0, 0.25, 0.5, 0.75}, f32));
  EXPECT_GIVES(linspace(3, 7, 1), array({3}, f32));
  EXPECT_GIVES(linspace(3, 7, 0), zeros({0}, f32));
  EXPECT_GIVES(linspace(0, v, 2), array({{0, 0, 0}, {0.25, 0.5, 0.75}}, f32));
  EXPECT_GIVES(linspace(-1, 1, 3, f64), array({-1, 0, 1}, f64));
  EXPECT_GIVES(eye(2), array({{1, 0}, {0, 1}}, f32));
  EXPECT_GIVES(eye(2, 3, 1, i32), array({{0, 1, 0}, {0, 0, 1}}, i32));
  EXPECT_GIVES(eye(0), zeros({0, 0}, f32));
}

TEST_F(Ops, Arithmetic) {
  EXPECT_GIVES(x + v, array({{0.75, -1, 2.75}, {3.25, 0.75, -1.75}}, f32));
  EXPECT_GIVES(1 - x, array({{0.5, 2.5, -1}, {-2, 0.75, 3.5}}, f32));
  EXPECT_GIVES(n * scalar, array({{7.5, -2.5, 10}, {2.5, -12.5, 22.5}}, f32));
  EXPECT_GIVES(n / 4, array({{0.75, -0.25, 1}, {0.25, -1.25, 2.25}}, f32));
  EXPECT_GIVES(floor_divide(x, v), array({{2, -3, 2}, {12, 0, -4}}, f32));
  EXPECT_GIVES(n % 4, array({{3, 3, 0}, {1, 3, 1}}, i32));
  EXPECT_GIVES(fmod(n, 4), array({{3, -1, 0}, {1, -1, 1}}, i32));
  EXPECT_GIVES(-n, array({{-3, 1, -4}, {-1, 5, -9}}, i32));
  EXPECT_GIVES(abs(x), array({{0.5, 1.5, 2}, {3, 0.25, 2.5}}, f32));
  EXPECT_GIVES(sign(n), array({{1, -1, 1}, {1, -1, 1}}, i32));
  EXPECT_GIVES(square(x), array({{0.25, 2.25, 4}, {9, 0.0625, 6.25}}, f32));
  EXPECT_GIVES(reciprocal(r), array({kInf, 1, 0.5, 0.33333334}, f32));
  EXPECT_GIVES(copysign(v, x), array({{0.25, -0.5, 0.75}, {0.25, 0.5, -0.75}}, f32));
  EXPECT_GIVES(maximum(x, v), array({{0.5, 0.5, 2}, {3, 0.5, 0.75}}, f32));
  EXPECT_GIVES(minimum(n, 2), array({{2, -1, 2}, {1, -5, 2}}, i32));
  EXPECT_GIVES(clip(x, -1, v), array({{0.25, -1, 0.75}, {0.25, 0.25, -1}}, f32));
  EXPECT_GIVES(clip(n, none, 2), array({{2, -1, 2}, {1, -5, 2}}, i32));
  EXPECT_GIVES(clip(n, 0, none), array({{3, 0, 4}, {1, 0, 9}}, i32));
  EXPECT_GIVES(where(mask, x, 0), array({{0.5, 0, 2}, {3, 0, -2.5}}, f32));
  EXPECT_GIVES(where(r, 1, r), array({0, 1, 1, 1}, i32));
  EXPECT_GIVES(pow(x, 3), array({{0.125, -3.375, 8}, {27, 0.015625, -15.625}}, f32));
  EXPECT_GIVES(pow(x, 0), array({{1, 1, 1}, {1, 1, 1}}, f32));
  EXPECT_GIVES(pow(x, -2), array({{4, 0.4444444, 0.25}, {0.1111111, 16, 0.16}}, f32), kClose);
  EXPECT_GIVES(
      pow(x, 20),
      array({{9.536743e-07, 3325.257, 1048576}, {3.486784e+09, 9.094947e-13, 90949472}}, f32),
      kClose);
  EXPECT_GIVES(pow(x, n), array({{0.125, -0.6666667, 16}, {3, 1024, -3814.697}}, f32), kClose);
  EXPECT_GIVES(pow(2, x), array({{1.414214, 0.3535534, 4}, {8, 1.189207, 0.1767767}}, f32), kClose);
  EXPECT_GIVES(pow(v, 0.5), array({0.5, 0.7071068, 0.8660254}, f32), kClose);
  EXPECT_GIVES(pow(n, 5), array({{243, -1, 1024}, {1, -3125, 59049}}, i32));
  EXPECT_GIVES(pow(r, r), array({1, 1, 4, 27}, i32));
  EXPECT_GIVES(mask * mask[slice(none, none, -1)], array({1, 0, 1}, bool_));
  EXPECT_GIVES(empty + v, zeros({0, 3}, f32));
  EXPECT_GIVES(scalar * scalar, array(6.25, f32));
}

TEST_F(Ops, Rounding) {
  EXPECT_GIVES(floor(x), array({{0, -2, 2}, {3, 0, -3}}, f32));
  EXPECT_GIVES(ceil(x), array({{1, -1, 2}, {3, 1, -2}}, f32));
  EXPECT_GIVES(trunc(x), array({{0, -1, 2}, {3, 0, -2}}, f32));
  EXPECT_GIVES(round(x), array({{0, -2, 2}, {3, 0, -2}}, f32));
  EXPECT_GIVES(floor(n), array({{3, -1, 4}, {1, -5, 9}}, i32));
  EXPECT_GIVES(round(v / 7, 2), array({0.04, 0.07, 0.11}, f32), kClose);
  EXPECT_GIVES(round(n * 7, -1), array({{20, -10, 30}, {10, -40, 60}}, i32));
}

TEST_F(Ops, RealFunctions) {
  EXPECT_GIVES(sqrt(r), array({0, 1, 1.414214, 1.732051}, f32), kClose);
  EXPECT_GIVES(rsqrt(v), array({2, 1.414214, 1.154701}, f32), kClose);
  EXPECT_GIVES(cbrt(x),
               array({{0.7937005, -1.144714, 1.259921}, {1.44225, 0.6299605, -1.357209}}, f32),
               kClose);
  EXPECT_GIVES(hypot(x, v),
               array({{0.559017, 1.581139, 2.136001}, {3.010399, 0.559017, 2.610077}}, f32),
               kClose);
  EXPECT_GIVES(exp(v), array({1.284025, 1.648721, 2.117}, f32), kClose);
  EXPECT_GIVES(exp2(v), array({1.189207, 1.414214, 1.681793}, f32), kClose);
  EXPECT_GIVES(expm1(v), array({0.2840254, 0.6487213, 1.117}, f32), kClose);
  EXPECT_GIVES(log(v), array({-1.386294, -0.6931472, -0.2876821}, f32), kClose);
  EXPECT_GIVES(log2(v), array({-2, -1, -0.4150375}, f32), kClose);
  EXPECT_GIVES(log10(v), array({-0.60206, -0.30103, -0.1249387}, f32), kClose);
  EXPECT_GIVES(log1p(v), array({0.2231435, 0.4054651, 0.5596158}, f32), kClose);
  EXPECT_GIVES(logaddexp(x, v),
               array({{1.075939, 0.626928, 2.251929}, {3.061968, 1.075939, 0.7880414}}, f32),
               kClose);
  EXPECT_GIVES(
      logaddexp(array({kInf, -kInf, kNan, 1000}, f32), array({kInf, -kInf, kInf, 1000}, f32)),
      array({kInf, -kInf, kNan, 1000.693}, f32), kClose);
  EXPECT_GIVES(sin(v), array({0.247404, 0.4794255, 0.6816388}, f32), kClose);
  EXPECT_GIVES(cos(v), array({0.9689124, 0.8775826, 0.7316889}, f32), kClose);
  EXPECT_GIVES(tan(v), array({0.2553419, 0.5463025, 0.9315965}, f32), kClose);
  EXPECT_GIVES(asin(v), array({0.2526802, 0.5235988, 0.8480621}, f32), kClose);
  EXPECT_GIVES(acos(v), array({1.318116, 1.047198, 0.7227342}, f32), kClose);
  EXPECT_GIVES(atan(v), array({0.2449787, 0.4636475, 0.6435012}, f32), kClose);
  EXPECT_GIVES(atan2(x, -1),
               array({{2.677945, -2.158799, 2.034444}, {1.892547, 2.896614, -1.951303}}, f32),
               kClose);
  EXPECT_GIVES(sinh(v), array({0.2526123, 0.5210953, 0.8223168}, f32), kClose);
  EXPECT_GIVES(cosh(v), array({1.031413, 1.127626, 1.294683}, f32), kClose);
  EXPECT_GIVES(tanh(scalar), array(0.9866143, f32), kClose);
  EXPECT_GIVES(asinh(v), array({0.2474665, 0.4812118, 0.6931472}, f32), kClose);
  EXPECT_GIVES(acosh(v + 1), array({0.6931472, 0.9624236, 1.15881}, f32), kClose);
  EXPECT_GIVES(atanh(v), array({0.2554128, 0.5493062, 0.9729551}, f32), kClose);
  EXPECT_GIVES(erf(v), array({0.2763264, 0.5204999, 0.7111556}, f32), kClose);
  EXPECT_GIVES(erfc(v), array({0.7236736, 0.4795002, 0.2888444}, f32), kClose);
  EXPECT_GIVES(erfinv(v), array({0.2253121, 0.4769363, 0.8134198}, f32), kClose);
  EXPECT_GIVES(lgamma(v), array({1.288023, 0.5723648, 0.2032809}, f32), kClose);
  EXPECT_GIVES(digamma(v), array({-4.227454, -1.96351, -1.085861}, f32), kClose);
  EXPECT_GIVES(exp(r.astype(i64)),
               array({1, 2.7182818284590455, 7.38905609893065, 20.085536923187668}, f64), kClose64);
  EXPECT_GIVES(exp(empty), zeros({0, 3}, f32));
}

TEST_F(Ops, TestsAndBits) {
  const Array odd = array({kNan, kInf, -kInf, -0.0, 1}, f32);
  EXPECT_GIVES(isnan(odd), array({1, 0, 0, 0, 0}, bool_));
  EXPECT_GIVES(isinf(odd), array({0, 1, 1, 0, 0}, bool_));
  EXPECT_GIVES(isfinite(odd), array({0, 0, 0, 1, 1}, bool_));
  EXPECT_GIVES(isfinite(r), array({1, 1, 1, 1}, bool_));
  EXPECT_GIVES(signbit(odd), array({0, 0, 1, 1, 0}, bool_));
  EXPECT_GIVES(nan_to_num(odd), array({0, 3.4028235e+38, -3.4028235e+38, -0.0, 1}, f32));
  EXPECT_GIVES(nan_to_num(odd.astype(f16)), array({0, 65504, -65504, -0.0, 1}, f16));
  EXPECT_GIVES(nan_to_num(odd, {.nan = 5, .posinf = 6, .neginf = 7}),
               array({5, 6, 7, -0.0, 1}, f32));
  EXPECT_GIVES(isclose(odd, odd), array({0, 1, 1, 1, 1}, bool_));
  EXPECT_GIVES(isclose(odd, -odd, {.atol = 2, .equal_nan = true}), array({1, 0, 0, 1, 1}, bool_));
  EXPECT_GIVES(r == 2, array({0, 0, 1, 0}, bool_));
  EXPECT_GIVES(r != 2, array({1, 1, 0, 1}, bool_));
  EXPECT_GIVES(r < 2, array({1, 1, 0, 0}, bool_));
  EXPECT_GIVES(r <= 2, array({1, 1, 1, 0}, bool_));
  EXPECT_GIVES(r > 1.5, array({0, 0, 1, 1}, bool_));
  EXPECT_GIVES(r >= 2, array({0, 0, 1, 1}, bool_));
  EXPECT_GIVES(!r, array({1, 0, 0, 0}, bool_));
  EXPECT_GIVES(r && r - 1, array({0, 0, 1, 1}, bool_));
  EXPECT_GIVES(r > 2 || r < 1, array({1, 0, 0, 1}, bool_));
  EXPECT_GIVES(logical_xor(r, 5), array({1, 0, 0, 0}, bool_));
  EXPECT_GIVES(~n, array({{-4, 0, -5}, {-2, 4, -10}}, i32));
  EXPECT_GIVES(~mask, array({0, 1, 0}, bool_));
  EXPECT_GIVES(n & 6, array({{2, 6, 4}, {0, 2, 0}}, i32));
  EXPECT_GIVES(n | 6, array({{7, -1, 6}, {7, -1, 15}}, i32));
  EXPECT_GIVES(n ^ 6, array({{5, -7, 2}, {7, -3, 15}}, i32));
  EXPECT_GIVES(n << 2, array({{12, -4, 16}, {4, -20, 36}}, i32));
  EXPECT_GIVES(n >> 1, array({{1, -1, 2}, {0, -3, 4}}, i32));
  EXPECT_GIVES(bitcast(v, u32), array({1048576000, 1056964608, 1061158912}, u32));
}

TEST_F(Ops, Rearranging) {
  EXPECT_GIVES(reshape(n, {3, -1}), array({{3, -1}, {4, 1}, {-5, 9}}, i32));
  EXPECT_GIVES(ravel(scalar), array({2.5}, f32));
  EXPECT_GIVES(n.T(), array({{3, 1}, {-1, -5}, {4, 9}}, i32));
  EXPECT_GIVES(transpose(cube, {1, -1, 0}),
               array({0, 6, 1, 7, 2, 8, 3, 9, 4, 10, 5, 11}, i32).reshape({3, 2, 2}));
  EXPECT_GIVES(transpose(empty), zeros({3, 0}, f32));
  EXPECT_GIVES(swapaxes(cube, 0, -1),
               array({0, 6, 2, 8, 4, 10, 1, 7, 3, 9, 5, 11}, i32).reshape({2, 3, 2}));
  EXPECT_GIVES(moveaxis(cube, {0, 1}, {-1, 0}),
               array({0, 6, 1, 7, 2, 8, 3, 9, 4, 10, 5, 11}, i32).reshape({3, 2, 2}));
  EXPECT_GIVES(squeeze(r.reshape({1, 4, 1})), array({0, 1, 2, 3}, i32));
  EXPECT_GIVES(squeeze(r.reshape({1, 4, 1}), {.axis = -1}), array({{0, 1, 2, 3}}, i32));
  EXPECT_GIVES(expand_dims(r, {0, -1}), array({0, 1, 2, 3}, i32).reshape({1, 4, 1}));
  EXPECT_GIVES(expand_dims(scalar, {.axis = 0}), array({2.5}, f32));
  EXPECT_GIVES(broadcast_to(v, {2, 3}), array({{0.25, 0.5, 0.75}, {0.25, 0.5, 0.75}}, f32));
  EXPECT_GIVES(flip(n), array({{9, -5, 1}, {4, -1, 3}}, i32));
  EXPECT_GIVES(flip(n, {.axis = 1}), array({{4, -1, 3}, {9, -5, 1}}, i32));
  EXPECT_GIVES(flip(empty), zeros({0, 3}, f32));
  EXPECT_GIVES(roll(r, 1), array({3, 0, 1, 2}, i32));
  EXPECT_GIVES(roll(n, -8), array({{4, 1, -5}, {9, 3, -1}}, i32));
  EXPECT_GIVES(roll(n, {1, 2}, {.axis = {0, 1}}), array({{-5, 9, 1}, {-1, 4, 3}}, i32));
  EXPECT_GIVES(roll(n, rows[-1], {.axis = 1}), array({{-1, 4, 3}, {-5, 9, 1}}, i32));
  EXPECT_GIVES(roll(empty, 1), zeros({0, 3}, f32));
  EXPECT_GIVES(tile(r, 2), array({0, 1, 2, 3, 0, 1, 2, 3}, i32));
  EXPECT_GIVES(tile(v, {2, 1}), array({{0.25, 0.5, 0.75}, {0.25, 0.5, 0.75}}, f32));
  EXPECT_GIVES(tile(n, 0), zeros({2, 0}, i32));
  EXPECT_GIVES(repeat(n, 2), array({3, 3, -1, -1, 4, 4, 1, 1, -5, -5, 9, 9}, i32));
  EXPECT_GIVES(repeat(n, 2, {.axis = 0}),
               array({{3, -1, 4}, {3, -1, 4}, {1, -5, 9}, {1, -5, 9}}, i32));
  EXPECT_GIVES(repeat(n, {2, 0, 1}, {.axis = 1}), array({{3, 3, 4}, {1, 1, 9}}, i32));
}

TEST_F(Ops, JoiningAndCutting) {
  EXPECT_GIVES(concatenate({x, empty, n}),
               array({{0.5, -1.5, 2}, {3, 0.25, -2.5}, {3, -1, 4}, {1, -5, 9}}, f32));
  EXPECT_GIVES(concatenate({n, n}, {.axis = -1}),
               array({{3, -1, 4, 3, -1, 4}, {1, -5, 9, 1, -5, 9}}, i32));
  EXPECT_GIVES(concatenate({scalar, v}, {.axis = none}), array({2.5, 0.25, 0.5, 0.75}, f32));
  EXPECT_GIVES(stack({v, mask}, {.axis = 1}), array({{0.25, 1}, {0.5, 0}, {0.75, 1}}, f32));
  EXPECT_GIVES(stack({scalar, 1}), array({2.5, 1}, f32));
  EXPECT_GIVES(stack({empty, empty}), zeros({2, 0, 3}, f32));
  EXPECT_GIVES(split(r, 2)[1], array({2, 3}, i32));
  EXPECT_GIVES(split(n, {1, 2}, {.axis = 1})[2], array({4, 9}, i32).reshape({2, 1}));
  EXPECT_GIVES(unstack(n, {.axis = 1})[1], array({-1, -5}, i32));
  EXPECT_GIVES(meshgrid(r, v).first, array({{0, 1, 2, 3}, {0, 1, 2, 3}, {0, 1, 2, 3}}, i32));
  EXPECT_GIVES(
      meshgrid({r, v}, {.indexing = "ij"})[1],
      array({{0.25, 0.5, 0.75}, {0.25, 0.5, 0.75}, {0.25, 0.5, 0.75}, {0.25, 0.5, 0.75}}, f32));
  EXPECT_GIVES(diff(n), array({{-4, 5}, {-6, 14}}, i32));
  EXPECT_GIVES(diff(n, {.n = 2}), array({9, 20}, i32).reshape({2, 1}));
  EXPECT_GIVES(diff(n, {.n = 3, .axis = 0}), zeros({0, 3}, i32));
  EXPECT_GIVES(diff(mask), array({1, 1}, bool_));
}

TEST_F(Ops, Padding) {
  EXPECT_GIVES(pad(n, {{1, 0}, {0, 2}}),
               array({{0, 0, 0, 0, 0}, {3, -1, 4, 0, 0}, {1, -5, 9, 0, 0}}, i32));
  EXPECT_GIVES(pad(r, 1, {.constant_values = 7}), array({7, 0, 1, 2, 3, 7}, i32));
  EXPECT_GIVES(pad(empty, {1, 0}), array({{0, 0, 0, 0}}, f32));
  EXPECT_GIVES(pad(scalar, 1), array(2.5, f32));
  EXPECT_GIVES(pad(n, {{1, 0}, {2, 1}}, {.mode = "edge"}),
               array({{3, 3, 3, -1, 4, 4}, {3, 3, 3, -1, 4, 4}, {1, 1, 1, -5, 9, 9}}, i32));
  EXPECT_GIVES(pad(r, {7, 9}, {.mode = "reflect"}),
               array({1, 0, 1, 2, 3, 2, 1, 0, 1, 2, 3, 2, 1, 0, 1, 2, 3, 2, 1, 0}, i32));
  EXPECT_GIVES(pad(r, {5, 9}, {.mode = "symmetric"}),
               array({3, 3, 2, 1, 0, 0, 1, 2, 3, 3, 2, 1, 0, 0, 1, 2, 3, 3}, i32));
  EXPECT_GIVES(pad(r, {5, 6}, {.mode = "wrap"}),
               array({3, 0, 1, 2, 3, 0, 1, 2, 3, 0, 1, 2, 3, 0, 1}, i32));
  EXPECT_GIVES(pad(ravel(scalar), 2, {.mode = "reflect"}), array({2.5, 2.5, 2.5, 2.5, 2.5}, f32));
}

TEST_F(Ops, Diagonals) {
  EXPECT_GIVES(diag(n), array({3, -5}, i32));
  EXPECT_GIVES(diag(n, 2), array({4}, i32));
  EXPECT_GIVES(diag(n, -1), array({1}, i32));
  EXPECT_GIVES(diag(n, 5), zeros({0}, i32));
  EXPECT_GIVES(diag(v), array({{0.25, 0, 0}, {0, 0.5, 0}, {0, 0, 0.75}}, f32));
  EXPECT_GIVES(diag(rows, -1),
               array({{0, 0, 0, 0}, {1, 0, 0, 0}, {0, 0, 0, 0}, {0, 0, -1, 0}}, i32));
  EXPECT_GIVES(diag(rows, 1),
               array({{0, 1, 0, 0}, {0, 0, 0, 0}, {0, 0, 0, -1}, {0, 0, 0, 0}}, i32));
  EXPECT_GIVES(diagonal(cube, {.offset = 1, .axis1 = 2, .axis2 = 1}),
               array({{2, 5}, {8, 11}}, i32));
  EXPECT_GIVES(diagonal(empty), zeros({0}, f32));
  EXPECT_GIVES(trace(cube), array({8, 10}, i64));
  EXPECT_GIVES(trace(n, {.offset = 1}), array(8, i64));
  EXPECT_GIVES(tril(n), array({{3, 0, 0}, {1, -5, 0}}, i32));
  EXPECT_GIVES(tril(cube, -1),
               array({0, 0, 2, 0, 4, 5, 0, 0, 8, 0, 10, 11}, i32).reshape({2, 3, 2}));
  EXPECT_GIVES(triu(x, 1), array({{0, -1.5, 2}, {0, 0, -2.5}}, f32));
}

TEST_F(Ops, Reductions) {
  EXPECT_GIVES(sum(x), array(1.75, f32));
  EXPECT_GIVES(sum(cube, {.axis = {2, 0}, .keepdims = true}),
               array({14, 22, 30}, i64).reshape({1, 3, 1}));
  EXPECT_GIVES(sum(n, {.axis = Dims{}}), array({{3, -1, 4}, {1, -5, 9}}, i64));
  EXPECT_GIVES(sum(scalar), array(2.5, f32));
  EXPECT_GIVES(sum(empty, {.axis = 0}), array({0, 0, 0}, f32));
  EXPECT_GIVES(prod(n, {.axis = -1}), array({-12, -45}, i64));
  EXPECT_GIVES(mean(n, {.axis = 0}), array({2, -3, 6.5}, f32));
  EXPECT_GIVES(var(x, {.axis = 1, .ddof = 1}), array({3.083333, 7.5625}, f32), kClose);
  EXPECT_GIVES(var(scalar, {.ddof = 1}), array(kNan, f32), kClose);
  EXPECT_GIVES(stddev(n, {.keepdims = true}), array({4.336537}, f32).reshape({1, 1}), kClose);
  EXPECT_GIVES(max(n, {.axis = 0}), array({3, -1, 9}, i32));
  EXPECT_GIVES(min(x), array(-2.5, f32));
  EXPECT_GIVES(max(mask), array(1, bool_));
  EXPECT_GIVES(any(n > 5, {.axis = 1}), array({0, 1}, bool_));
  EXPECT_GIVES(all(r), array(0, bool_));
  EXPECT_GIVES(logsumexp(x, {.axis = 0, .keepdims = true}),
               array({{3.07889, 0.4102242, 2.011048}}, f32), kClose);
  EXPECT_GIVES(logsumexp(empty, {.axis = 0}), array({-kInf, -kInf, -kInf}, f32));
  EXPECT_GIVES(argmax(x), array(3, i32));
  EXPECT_GIVES(argmax(x, {.keepdims = true}), array({3}, i32).reshape({1, 1}));
  EXPECT_GIVES(argmin(n, {.axis = 0, .keepdims = true}), array({{1, 1, 0}}, i32));
  EXPECT_GIVES(argmin(mask), array(1, i32));
  EXPECT_GIVES(argmax(scalar), array(0, i32));
  EXPECT_GIVES(cumsum(n), array({3, 2, 6, 7, 2, 11}, i64));
  EXPECT_GIVES(cumsum(mask), array({1, 1, 2}, i32));
  EXPECT_GIVES(cumsum(scalar), array({2.5}, f32));
  EXPECT_GIVES(cumsum(empty, {.axis = 0}), zeros({0, 3}, f32));
  EXPECT_GIVES(cumprod(x, {.axis = 1}), array({{0.5, -0.75, -1.5}, {3, 0.75, -1.875}}, f32));
  EXPECT_GIVES(cummax(n, {.axis = 1}), array({{3, 3, 4}, {1, 1, 9}}, i32));
  EXPECT_GIVES(cummin(x, {.axis = 0, .reverse = true}),
               array({{0.5, -1.5, -2.5}, {3, 0.25, -2.5}}, f32));
}

TEST_F(Ops, Order) {
  EXPECT_GIVES(sort(x), array({{-1.5, 0.5, 2}, {-2.5, 0.25, 3}}, f32));
  EXPECT_GIVES(sort(n, {.axis = 0, .descending = true}), array({{3, -1, 9}, {1, -5, 4}}, i32));
  EXPECT_GIVES(sort(n, {.axis = none}), array({-5, -1, 1, 3, 4, 9}, i32));
  EXPECT_GIVES(sort(mask), array({0, 1, 1}, bool_));
  EXPECT_GIVES(sort(empty, {.axis = 0}), zeros({0, 3}, f32));
  EXPECT_GIVES(argsort(x, {.axis = 0}), array({{0, 0, 1}, {1, 1, 0}}, i32));
  EXPECT_GIVES(top_k(x, 2).first, array({{2, 0.5}, {3, 0.25}}, f32));
  EXPECT_GIVES(top_k(x, 0).second, zeros({2, 0}, i32));
  EXPECT_GIVES(searchsorted(r, x), array({{1, 0, 2}, {3, 1, 0}}, i32));
  EXPECT_GIVES(searchsorted(r, x, {.side = "right"}), array({{1, 0, 3}, {4, 1, 0}}, i32));
  EXPECT_GIVES(searchsorted(array({1, 2, kNan}, f32), array({kNan, kInf}, f32)),
               array({2, 2}, i32));
  EXPECT_GIVES(searchsorted(zeros(0), v), array({0, 0, 0}, i32));
  EXPECT_GIVES(interp(x, r, r * r), array({{0.5, 0, 4}, {9, 0.25, 0}}, f32), kClose);
  EXPECT_GIVES(interp(x, v, rows, {.left = 8, .right = 9}), array({{0, 8, 9}, {9, 1, 8}}, f32),
               kClose);
  EXPECT_GIVES(interp(v, array({0.5F}), array({3.F})), array({3, 3, 3}, f32));
}

TEST_F(Ops, Indexing) {
  EXPECT_GIVES(n[-1], array({1, -5, 9}, i32));
  EXPECT_GIVES((n[{1, 2}]), array(9, i32));
  EXPECT_GIVES((n[{slice(), 0}]), array({3, 1}, i32));
  EXPECT_GIVES(r[slice(1, -1)], array({1, 2}, i32));
  EXPECT_GIVES(r[slice(2)], array({0, 1}, i32));
  EXPECT_GIVES(r[slice(none, none, -3)], array({3, 0}, i32));
  EXPECT_GIVES((cube[{ellipsis, 1}]), array({{1, 3, 5}, {7, 9, 11}}, i32));
  EXPECT_GIVES((r[{newaxis, ellipsis, newaxis}]), array({0, 1, 2, 3}, i32).reshape({1, 4, 1}));
  EXPECT_GIVES(scalar[newaxis], array({2.5}, f32));
  EXPECT_GIVES((empty[{slice(), 1}]), zeros({0}, f32));
  EXPECT_GIVES(n[rows], array({{1, -5, 9}, {3, -1, 4}, {1, -5, 9}}, i32));
  EXPECT_GIVES(n[rows[0]], array({1, -5, 9}, i32));
  EXPECT_GIVES(r[rows.astype(i8)], array({1, 0, 3}, i32));
  EXPECT_GIVES(r[array({0, 1ULL << 63}, u64)], array({0, 3}, i32));
  EXPECT_GIVES((n[{rows, rows}]), array({-5, 3, 9}, i32));
  EXPECT_GIVES((n[{rows[{slice(), newaxis}], rows}]),
               array({{-5, 1, 9}, {-1, 3, 4}, {-5, 1, 9}}, i32));
  EXPECT_GIVES((cube[{slice(), rows, 1}]), array({{3, 1, 5}, {9, 7, 11}}, i32));
  EXPECT_GIVES((cube[{rows, slice(none, none, 2), rows}]), array({{7, 11}, {0, 4}, {7, 11}}, i32));
  EXPECT_GIVES((cube[{slice(1), rows, newaxis, 0}]), array({2, 0, 4}, i32).reshape({3, 1, 1}));
  EXPECT_GIVES(n[zeros(0, i32)], zeros({0, 3}, i32));
  EXPECT_GIVES((n[{slice(), mask}]), array({{3, 4}, {1, 9}}, i32));
  EXPECT_GIVES(take(n, rows), array({-1, 3, 9}, i32));
  EXPECT_GIVES(take(cube, n, {.axis = 1}),
               array({-2147483648, -2147483648, 4,           5,           -2147483648, -2147483648,
                      2,           3,           -2147483648, -2147483648, -2147483648, -2147483648,
                      -2147483648, -2147483648, 10,          11,          -2147483648, -2147483648,
                      8,           9,           -2147483648, -2147483648, -2147483648, -2147483648},
                     i32)
                   .reshape({2, 2, 3, 2}));
  EXPECT_GIVES(take(r, n, {.mode = "wrap"}), array({{3, 3, 0}, {1, 3, 1}}, i32));
  EXPECT_GIVES(take(v, n, {.fill_value = -1}), array({{-1, 0.75, -1}, {0.5, -1, -1}}, f32));
  EXPECT_GIVES(take(r.astype(u8), n), array({{3, 3, 255}, {1, 255, 255}}, u8));
  EXPECT_GIVES(take(empty, rows, {.axis = 1}), zeros({0, 3}, f32));
  EXPECT_GIVES(take_along_axis(x, n % 3, 1), array({{0.5, 2, -1.5}, {0.25, 0.25, 3}}, f32));
  EXPECT_GIVES(take_along_axis(x, n, {.axis = 0}),
               array({{kNan, 0.25, kNan}, {3, kNan, kNan}}, f32));
  EXPECT_GIVES(take_along_axis(x, rows[newaxis], {.axis = 1}),
               array({{-1.5, 0.5, 2}, {0.25, 3, -2.5}}, f32));
  EXPECT_GIVES(dynamic_slice(cube, {rows[0], 1, 0}, {1, 2, 2}),
               array({8, 9, 10, 11}, i32).reshape({1, 2, 2}));
  EXPECT_GIVES(dynamic_slice(scalar, {}, {}), array(2.5, f32));
}

TEST_F(Ops, Updates) {
  EXPECT_GIVES(n.at(0).set(7), array({{7, 7, 7}, {1, -5, 9}}, i32));
  EXPECT_GIVES(x.at({slice(), -1}).add(v[slice(2)]),
               array({{0.5, -1.5, 2.25}, {3, 0.25, -2}}, f32));
  EXPECT_GIVES(n.at(ellipsis).multiply(rows), array({{3, 0, -4}, {1, 0, -9}}, i32));
  EXPECT_GIVES(n.at(slice()).set(rows), array({{1, 0, -1}, {1, 0, -1}}, i32));
  EXPECT_GIVES(r.at(slice(1, 3)).min(0), array({0, 0, 0, 3}, i32));
  EXPECT_GIVES(r.at(slice(none, none, -1)).set(r), array({3, 2, 1, 0}, i32));
  EXPECT_GIVES(r.at(slice(3, 1)).set(9), array({0, 1, 2, 3}, i32));
  EXPECT_GIVES(
      cube.at({slice(none, none, -1), slice(none, none, 2), 1}).set(array({{20, 21}, {22, 23}})),
      array({0, 22, 2, 3, 4, 23, 6, 20, 8, 9, 10, 21}, i32).reshape({2, 3, 2}));
  EXPECT_GIVES(cube.at({rows, slice(none, none, -2), rows}).add(n.T()),
               array({-5, 1, 2, 3, 3, 5, 6, 17, 8, 9, 10, 18}, i32).reshape({2, 3, 2}));
  EXPECT_GIVES(cube.at({slice(), rows, 0}).max(n),
               array({0, 1, 3, 3, 4, 5, 6, 7, 8, 9, 10, 11}, i32).reshape({2, 3, 2}));
  EXPECT_GIVES((n.at({newaxis, 1}).set(rows[{newaxis, newaxis}])),
               array({{3, -1, 4}, {1, 0, -1}}, i32));
  EXPECT_GIVES(n.at({slice(), mask}).set(0), array({{0, -1, 0}, {0, -5, 0}}, i32));
  EXPECT_GIVES(mask.at(rows).add(true), array({1, 1, 1}, bool_));
  EXPECT_GIVES(mask.at(0).multiply(false), array({0, 0, 1}, bool_));
  EXPECT_GIVES(scalar.at(ellipsis).add(1), array(3.5, f32));
  EXPECT_GIVES(empty.at(rows).set(1), zeros({0, 3}, f32));
  EXPECT_GIVES(dynamic_update_slice(n, ones({1, 2}), {rows[0], 5}),
               array({{3, -1, 4}, {1, 1, 1}}, i32));
  EXPECT_GIVES(segment_sum(x.T(), array({1, 5, 1}), 2), array({{0, 0}, {2.5, 0.5}}, f32));
  EXPECT_GIVES(segment_sum(empty, zeros(0, i32), 1), array({{0, 0, 0}}, f32));
}

TEST_F(Ops, Products) {
  EXPECT_GIVES(matmul(x, n.T()), array({{11, 26}, {-1.25, -20.75}}, f32));
  EXPECT_GIVES(matmul(v, v), array(0.875, f32));
  EXPECT_GIVES(matmul(x, v), array({0.875, -1}, f32));
  EXPECT_GIVES(matmul(rows, cube), array({{-4, -4}, {-4, -4}}, i32));
  EXPECT_GIVES(
      matmul(cube, n),
      array({1, -5, 9, 9, -17, 35, 17, -29, 61, 25, -41, 87, 33, -53, 113, 41, -65, 139}, i32)
          .reshape({2, 3, 3}));
  EXPECT_GIVES(matmul(n.reshape({2, 1, 1, 3}), cube),
               array({14, 20, 50, 56, 26, 31, 56, 61}, i32).reshape({2, 2, 1, 2}));
  EXPECT_GIVES(matmul(mask, mask), array(1, bool_));
  EXPECT_GIVES(dot(scalar, v), array({0.625, 1.25, 1.875}, f32));
  EXPECT_GIVES(dot(n, cube), array({14, 20, 50, 56, 26, 31, 56, 61}, i32).reshape({2, 2, 2}));
  EXPECT_GIVES(outer(v, rows), array({{0.25, 0, -0.25}, {0.5, 0, -0.5}, {0.75, 0, -0.75}}, f32));
  EXPECT_GIVES(cross(x, v), array({{-2.125, 0.125, 0.625}, {1.4375, -2.875, 1.4375}}, f32));
  EXPECT_GIVES(cross(r[slice(2)], r[slice(2, 4)]), array(-2, i32));
  EXPECT_GIVES(tensordot(n, cube), array({70, 81}, i32));
  EXPECT_GIVES(tensordot(v, rows, 0),
               array({{0.25, 0, -0.25}, {0.5, 0, -0.5}, {0.75, 0, -0.75}}, f32));
  EXPECT_GIVES(tensordot(cube, n, {1, 2}, {1, 0}), array({45, 111}, i32));
}

TEST_F(Ops, Einsum) {
  EXPECT_GIVES(einsum("ij,kj->ki", x, n), array({{11, -1.25}, {26, -20.75}}, f32));
  EXPECT_GIVES(einsum("ji", n), array({{3, 1}, {-1, -5}, {4, 9}}, i32));
  EXPECT_GIVES(einsum("ij->", n), array(11, i32));
  EXPECT_GIVES(einsum("iji->ji", cube), array({{0, 7}, {2, 9}, {4, 11}}, i32));
  EXPECT_GIVES(einsum("iji", cube), array({7, 11, 15}, i32));
  EXPECT_GIVES(einsum("i,j", v, r),
               array({{0, 0.25, 0.5, 0.75}, {0, 0.5, 1, 1.5}, {0, 0.75, 1.5, 2.25}}, f32));
  EXPECT_GIVES(einsum("ij, ij -> j", x, n), array({4.5, 0.25, -14.5}, f32));
  EXPECT_GIVES(einsum("ij,k->i", n, r), array({36, 30}, i32));
  EXPECT_GIVES(einsum(",i", scalar, v), array({0.625, 1.25, 1.875}, f32));
  EXPECT_GIVES(einsum("...j,...j->...", cube, r.reshape({2, 1, 2})),
               array({{1, 3, 5}, {33, 43, 53}}, i32));
  EXPECT_GIVES(einsum("i...,i", cube, r[slice(2)]), array({{6, 7}, {8, 9}, {10, 11}}, i32));
  EXPECT_GIVES(einsum("ij,jk", n, ones({1, 2})), array({{6, 6}, {5, 5}}, f32));
  EXPECT_GIVES(einsum("i,ji,jkl,k->l", v, x, cube, rows), array({0.5, 0.5}, f32));
  EXPECT_GIVES(einsum("i,i,i->i", v, rows, mask), array({0.25, 0, -0.75}, f32));
  EXPECT_GIVES(einsum("ij,ik", empty, empty), array({{0, 0, 0}, {0, 0, 0}, {0, 0, 0}}, f32));
}

TEST_F(Ops, ComposedOperationsHaveTheRightDerivatives) {
  const auto slope = [](auto f) { return grad([f](const Array& a) { return sum(f(a)); }); };
  const Array zero = zeros(1);
  EXPECT_GIVES(slope([&](const Array& a) { return logaddexp(a, zero); })(zero), array({0.5F}));
  EXPECT_GIVES(slope([&](const Array& a) { return pow(a, r); })(zero), array({1.F}));
  EXPECT_GIVES(slope([&](const Array& a) { return sort(a) * v; })(-v), flip(v));
  EXPECT_GIVES(slope([&](const Array& a) { return interp(a, r, r * r); })(x),
               array({{1, 0, 5}, {5, 1, 0}}, f32));
  EXPECT_GIVES(slope([&](const Array& a) { return take(a, n); })(v), array({0, 1, 1}, f32));
  EXPECT_GIVES(slope([&](const Array& a) { return a % 0.5; })(v), ones(3));
}

}  // namespace
}  // namespace weft::testing
