// The edge cases where array libraries go wrong, eagerly and compiled. The expected values are
// JAX's, except where JAX contradicts IEEE 754 or itself.
#include <cstdint>
#include <sstream>

#include "tests/support/expect.h"
#include "tests/support/numbers.h"

namespace weft::testing {
namespace {

constexpr std::int32_t kLeast = std::numeric_limits<std::int32_t>::min();
constexpr std::int32_t kGreatest = std::numeric_limits<std::int32_t>::max();
constexpr Tolerance kRelative{.rtol = 1e-6, .atol = 0};

/// The expression throws, eagerly and under `jit`.
#define EXPECT_REFUSED(expression, text) \
  EXPECT_ERROR((expression), text);      \
  EXPECT_ERROR(jit([&] { return (expression); })(), text)

Array truncating_divide(const Array& a, const Array& b) {
  return detail::bind_one(ir::kDiv, {a, b});
}

TEST(Integers, IntDivZero) {
  const Array a = array({7, -7, 0}), z = array({0, 0, 0});
  EXPECT_GIVES(floor_divide(a, z), array({-2, -2, -1}));
  EXPECT_GIVES(a % z, z);
  EXPECT_GIVES(truncating_divide(a, z), array({-1, -1, -1}));
  EXPECT_GIVES(detail::bind_one(ir::kRem, {a, z}), a);
  EXPECT_GIVES(fmod(a, z), z);
  EXPECT_GIVES(floor_divide(7, 0), array(-2));
  EXPECT_GIVES(fmod(a, 0), z);
}

TEST(Integers, IntMin) {
  const Array a = array(kLeast), b = array(-1);
  EXPECT_GIVES(floor_divide(a, b), a);
  EXPECT_GIVES(floor_divide(kLeast, -1), a);
  EXPECT_GIVES(a % b, array(0));
  EXPECT_GIVES(abs(a), a);
  EXPECT_GIVES(-a, a);
}

TEST(Integers, IntModSigns) {
  const Array a = array({7, -7, 7, -7}), b = array({3, 3, -3, -3});
  EXPECT_GIVES(floor_divide(a, b), array({2, -3, -3, 2}));
  EXPECT_GIVES(a % b, array({1, 2, -2, -1}));
  EXPECT_GIVES(truncating_divide(a, b), array({2, -2, -2, 2}));
  EXPECT_GIVES(fmod(a, b), array({1, -1, 1, -1}));
}

TEST(Integers, IntShiftWide) {
  const Array n = array({31, 32, 33, -1});
  EXPECT_GIVES(array(1) << n, array({kLeast, 0, 0, 0}));
  EXPECT_GIVES(array(-8) >> n, array({-1, -1, -1, -1}));
  EXPECT_GIVES(array(-8).astype(u32) >> n.astype(u32), array({1, 0, 0, 0}, u32));
}

TEST(Integers, IntWrap) {
  const Array x = array(kGreatest);
  EXPECT_GIVES(x + 1, array(kLeast));
  EXPECT_GIVES(x + 1 > x, array(false));
  EXPECT_GIVES(array(3, u8) - array(5, u8), array(254, u8));
  EXPECT_GIVES(array(100, i8) * array(2, i8), array(-56, i8));
}

TEST(Integers, IntPow) {
  EXPECT_GIVES(pow(array({2, 0, -1}), array({31, 0, 3})), array({kLeast, 1, -1}));
  EXPECT_REFUSED(pow(array(2), -1), "negative power -1");
  EXPECT_GIVES(pow(array({2, 3, -1}), array({-1, -1, -1})), array({0, 0, -1}));
  EXPECT_GIVES(pow(array(2), array(64)), array(0));
}

TEST(Casts, CastFloatInt) {
  EXPECT_GIVES(floats({kNan, kInf, -kInf, 3e9, -3e9, -1.9}).astype(i32),
               array({0, kGreatest, kLeast, kGreatest, kLeast, -1}));
  EXPECT_GIVES(floats({-1, 255.9, 256, kNan}).astype(u8), array({0, 255, 255, 0}, u8));
  EXPECT_GIVES(array({-1, 256, 300}).astype(u8), array({255, 0, 44}, u8));
}

TEST(Casts, CastBool) {
  EXPECT_GIVES(floats({kNan, -0.0, 0.5}).astype(bool_), bools({1, 0, 1}));
  EXPECT_GIVES(array({256, 2, 0}).astype(bool_), bools({1, 1, 0}));
  EXPECT_GIVES(bools({1, 1, 0}) + bools({1, 0, 0}), bools({1, 1, 0}));
  EXPECT_REFUSED(array(true) - array(true), "bools have no subtraction");
}

TEST(Casts, CastHalf) {
  EXPECT_GIVES(floats({65519, 65520, 2049, 2051}).astype(f16),
               array({65504, kInf, 2048, 2052}, f16));
  EXPECT_GIVES(floats({1.00390625, 1.01171875, 3.4e38, kNan}).astype(bf16),
               array({1, 1.015625, kInf, kNan}, bf16));
}

TEST(Casts, TypeWeak) {
  EXPECT_GIVES(array({250}, u8) + 10, array({4}, u8));
  EXPECT_GIVES(array({1}, f16) * 2.5, array({2.5}, f16));
  EXPECT_GIVES(array({1}, i8) * 2.5, floats({2.5}));
  EXPECT_GIVES(array({1}) + array({1}, f16), array({2}, f16));
  EXPECT_GIVES(bools({1}) + 1, array({2}));
}

TEST(Casts, TypeWeakRange) {
  EXPECT_REFUSED(array({1}, u8) + 300, "300 does not fit in u8");
  EXPECT_REFUSED(array({200}, u8) > -1, "-1 does not fit in u8");
  EXPECT_REFUSED(array({1}) + (1LL << 31), "2147483648 does not fit in i32");
  EXPECT_REFUSED(array({1}, u64) + -1, "-1 does not fit in u64");
  EXPECT_GIVES(array({128}, u8) / 256, floats({0.5}));
}

TEST(Casts, TypeMixedSign) {
  EXPECT_GIVES(array(200, u8) + array(100, i8), array(300, i16));
  EXPECT_GIVES(array(4294967295U) + array(0), array(4294967295, i64));
  EXPECT_GIVES(array(1U << 31) > array(0), array(true));
}

TEST(Casts, TypeOfResults) {
  EXPECT_GIVES(array(7) / array(2), array(3.5F));
  EXPECT_GIVES(sum(array({200, 200}, u8)), array(400, i64));
  EXPECT_GIVES(sum(bools({1, 1})), array(2));
  EXPECT_GIVES(mean(array({1, 2})), array(1.5F));
  EXPECT_GIVES(cumsum(array({100, 100}, i8)), array({100, 200}, i64));
}

/// A dtype's name, with a "~" in front if the array is weak.
std::string kind_of(const Array& x) {
  return (x.is_weak() ? "~" : "") + std::string(format_as(x.dtype()));
}

TEST(Promotion, Table) {
  // The last two operands are a weak i64 and a weak f64.
  std::istringstream table(R"(
      bool u8   u16  u32  u64  i8   i16  i32  i64  f16 bf16 f32 f64 ~i32 ~f32
      u8   u8   u16  u32  u64  i16  i16  i32  i64  f16 bf16 f32 f64 u8   ~f32
      u16  u16  u16  u32  u64  i32  i32  i32  i64  f16 bf16 f32 f64 u16  ~f32
      u32  u32  u32  u32  u64  i64  i64  i64  i64  f16 bf16 f32 f64 u32  ~f32
      u64  u64  u64  u64  u64  f64  f64  f64  f64  f16 bf16 f32 f64 u64  ~f64
      i8   i16  i32  i64  f64  i8   i16  i32  i64  f16 bf16 f32 f64 i8   ~f32
      i16  i16  i32  i64  f64  i16  i16  i32  i64  f16 bf16 f32 f64 i16  ~f32
      i32  i32  i32  i64  f64  i32  i32  i32  i64  f16 bf16 f32 f64 i32  ~f32
      i64  i64  i64  i64  f64  i64  i64  i64  i64  f16 bf16 f32 f64 i64  ~f64
      f16  f16  f16  f16  f16  f16  f16  f16  f16  f16 f32  f32 f64 f16  f16
      bf16 bf16 bf16 bf16 bf16 bf16 bf16 bf16 bf16 f32 bf16 f32 f64 bf16 bf16
      f32  f32  f32  f32  f32  f32  f32  f32  f32  f32 f32  f32 f64 f32  f32
      f64  f64  f64  f64  f64  f64  f64  f64  f64  f64 f64  f64 f64 f64  f64
      ~i32 u8   u16  u32  u64  i8   i16  i32  i64  f16 bf16 f32 f64 ~i64 ~f64
      ~f32 ~f32 ~f32 ~f32 ~f64 ~f32 ~f32 ~f32 ~f64 f16 bf16 f32 f64 ~f64 ~f64)");
  std::vector<Array> operands;
  for (const DType dtype : {bool_, u8, u16, u32, u64, i8, i16, i32, i64, f16, bf16, f32, f64}) {
    operands.push_back(array(1, dtype));
  }
  operands.emplace_back(std::int64_t{1});
  operands.emplace_back(1.0);
  const auto all_sums = [](const std::vector<Array>& x) {
    std::vector<Array> sums;
    for (const Array& row : x) {
      for (const Array& column : x) sums.push_back(row + column);
    }
    return sums;
  };
  const std::vector<Array> eager = all_sums(operands), compiled = jit(all_sums)(operands);
  for (std::size_t i = 0; i < eager.size(); ++i) {
    std::string expected;
    table >> expected;
    EXPECT_EQ(kind_of(eager[i]), expected) << "entry " << i;
    EXPECT_EQ(kind_of(compiled[i]), expected) << "entry " << i;
    EXPECT_EQ(compiled[i].item<int>(), i == 0 ? 1 : 2) << "entry " << i;
  }
}

TEST(Promotion, NumbersAloneKeepTheirPrecision) {
  EXPECT_EQ(kind_of(add(1, 2.0)), "~f64");
  EXPECT_EQ(kind_of(add(1.F, 2.0)), "~f64");
  EXPECT_EQ(kind_of(add(std::size_t{1}, -2)), "~i64");
  EXPECT_EQ(kind_of(Array(1) * 0.1), "~f64");
  EXPECT_EQ(kind_of(Array(1.F) * 0.1), "~f32");
  EXPECT_EQ(kind_of(Array(1.F) * Array(0.1)), "~f64");
  EXPECT_EQ(kind_of(sum(sin(Array(1.0)).reshape({1})[slice()])), "~f64");
  EXPECT_EQ(kind_of(Array(1.0).astype(f64)), "f64");
  EXPECT_EQ(kind_of(Array(1.0) > 0), "bool");
}

TEST(Dtypes, AllAgreeWithF64OnZerosAndOnes) {
  const auto results = [](const Array& x) {
    const Array order = array({1, 0, 1});
    return tree_map([](const Array& y) { return y.astype(f64); },
                    std::vector{x * x.T(),
                                x / 2,
                                pow(x, 2),
                                pow(x, x),
                                floor_divide(x, 1),
                                x % 2,
                                abs(x),
                                sign(x),
                                floor(x),
                                sqrt(x),
                                maximum(x, x.T()),
                                clip(x, x.T(), 1),
                                where(x, x, x.T()),
                                x < x.T(),
                                isinf(x),
                                signbit(x),
                                sum(x),
                                prod(x),
                                mean(x),
                                var(x),
                                max(x),
                                any(x),
                                argmin(x),
                                cumsum(x),
                                cumprod(x),
                                cummax(x),
                                cummin(x),
                                sort(x),
                                top_k(x, 1).first,
                                searchsorted(x[1], x),
                                x[order],
                                take(x, order),
                                x.at(order).max(x[0]),
                                x.at(0).multiply(x[1]),
                                segment_sum(x, order[slice(2)], 2),
                                pad(x, 1),
                                pad(x, 1, {.mode = "reflect"}),
                                triu(x),
                                diag(x[0]),
                                trace(x),
                                matmul(x[1], x),
                                einsum("ij,j->i", x, x[1]),
                                nn::relu(x),
                                nn::max_pool(x, {2}, {.padding = "same"}),
                                nn::one_hot(x, 2),
                                eye(2, x.dtype()),
                                arange(2, x.dtype())});
  };
  const Array x = array({{1, 1}, {0, 1}}, f64);
  const std::vector<Array> expected = results(x);
  for (const DType dtype : {bool_, i8, i16, i32, i64, u8, u16, u32, u64, f16, bf16, f32}) {
    const std::vector<Array> eager = results(x.astype(dtype)),
                             compiled = jit(results)(x.astype(dtype));
    for (std::size_t i = 0; i < expected.size(); ++i) {
      EXPECT_TRUE(equals(eager[i], expected[i])) << dtype << ", result " << i;
      EXPECT_TRUE(equals(compiled[i], expected[i])) << dtype << ", result " << i;
    }
  }
}

TEST(Floats, FpMaxNan) {
  const Array a = floats({kNan, 1}), b = floats({1, kNan});
  EXPECT_GIVES(maximum(a, b), floats({kNan, kNan}));
  EXPECT_GIVES(minimum(a, b), floats({kNan, kNan}));
  EXPECT_GIVES(nn::relu(a), a);
  EXPECT_GIVES(clip(a, 2, 3), floats({kNan, 2}));
}

TEST(Floats, FpSignedZero) {
  const Array z = floats({-0.0, 0.0});
  EXPECT_GIVES(maximum(z, flip(z)), floats({0, 0}));
  EXPECT_GIVES(minimum(z, flip(z)), floats({-0.0, -0.0}));
  EXPECT_GIVES(sign(z), z);
  EXPECT_GIVES(1 / z, floats({-kInf, kInf}));
  EXPECT_GIVES(sign(floats({kNan})), floats({kNan}));
}

TEST(Floats, FpRound) {
  const Array x = floats({0.5, 1.5, 2.5, -0.5, 0.49999997});
  EXPECT_GIVES(round(x), floats({0, 2, 2, -0.0, 0}));
  // `lax.round`, which takes halves away from zero.
  EXPECT_GIVES(where(abs(x - trunc(x)) == 0.5, x + sign(x) / 2, round(x)),
               floats({1, 2, 3, -1, 0}));
}

TEST(Floats, FpMod) {
  EXPECT_GIVES(floats({-5.5, 5.5, 1, -1e-10, -1}) % floats({2, -2, 0, 1, kInf}),
               floats({0.5, -0.5, kNan, 1, kInf}));
  EXPECT_GIVES(floor_divide(array(1.F), array(0.1F)), array(9.F));
  EXPECT_GIVES(floor_divide(floats({1, -0.5, 800, kInf, 0}), floats({0, 0, -0.0, 0, 0})),
               floats({kInf, -kInf, -kInf, kInf, kNan}));
}

TEST(Floats, FpPow) {
  EXPECT_GIVES(pow(floats({0, 0, -8, -2, kNan, 1}), floats({0, -1, 0.5, 3, 0, kNan})),
               floats({1, kInf, kNan, -8, 1, 1}), kRelative);
}

TEST(Floats, FpTanh) {
  EXPECT_GIVES(tanh(floats({1e-20, -0.0, 10, 50, -1e30, kInf, kNan})),
               floats({1e-20, -0.0, 1, 1, -1, 1, kNan}));
  EXPECT_GIVES(nn::sigmoid(floats({-kInf, -200, -80, 200, kInf})),
               floats({0, 0, 1.8048513e-35, 1, 1}), kRelative);
  EXPECT_GIVES(nn::softplus(floats({-200, 200})), floats({0, 200}));
}

TEST(Floats, FpExpLog) {
  EXPECT_GIVES(exp(floats({88.7, 88.8, -87, -200, -kInf, kNan})),
               floats({3.3259769e+38, kInf, 1.6458115e-38, 0, 0, kNan}), kRelative);
  EXPECT_GIVES(log(floats({0, -1, kInf})), floats({-kInf, kNan, kInf}));
  EXPECT_GIVES(log1p(array(1e-10F)), array(1e-10F), kRelative);
  EXPECT_GIVES(expm1(array(1e-10F)), array(1e-10F), kRelative);
  EXPECT_GIVES(sin(floats({1e10, kInf})), floats({-0.48750603, kNan}), kRelative);
}

TEST(Floats, FpSubnormal) {
  const Array x = array(1e-40F);
  EXPECT_EQ(x.item<float>(), 1e-40F);
  // A GPU keeps subnormals.
  const bool keeps = Device().platform() != "cpu";
  EXPECT_GIVES(x * 2, array(keeps ? 1e-40F + 1e-40F : 0.F));
  EXPECT_GIVES(x > 0, array(keeps));
  if (keeps) return;
  EXPECT_GIVES(Array(1e-40F) * 2, array(0.F));
  EXPECT_GIVES(exp(array(-100.F)), array(0.F));
}

TEST(Reductions, RedLongSum) {
  constexpr int kCount = 1 << 25;
  const Array one = array(1.F);
  EXPECT_GIVES(sum(full({kCount}, one)), array(kCount, f32));
  EXPECT_GIVES(mean(full({kCount}, one)), one);
  EXPECT_GIVES(sum(full({kCount, 2}, one), {.axis = 0}), floats({kCount, kCount}));
}

TEST(Reductions, RedHalfSum) {
  EXPECT_GIVES(sum(ones(4096, f16)), array(4096, f16));
  EXPECT_GIVES(sum(ones(4096, bf16)), array(4096, bf16));
  EXPECT_GIVES(cumsum(ones(4096, bf16))[-1], array(4096, bf16));
  EXPECT_GIVES(mean(array({60000, 60000}, f16)), array(60000, f16));
  EXPECT_GIVES(var(floats({10000, 10001, 10002})), array(0.6666667F), kRelative);
}

TEST(Reductions, RedMaxNan) {
  const Array x = array({{kNan, 1, 2}, {1, kNan, kNan}, {-3, -1, -1}, {-kInf, -kInf, -kInf}}, f32);
  EXPECT_GIVES(max(x, {.axis = 1}), floats({kNan, kNan, -1, -kInf}));
  EXPECT_GIVES(argmax(x, {.axis = 1}), array({0, 1, 1, 0}));
  EXPECT_GIVES(argmin(x, {.axis = 1}), array({0, 1, 0, 0}));
}

TEST(Reductions, RedEmpty) {
  const Array e = floats({});
  EXPECT_GIVES(sum(e), array(0.F));
  EXPECT_GIVES(prod(e), array(1.F));
  EXPECT_GIVES(mean(e), array(kNan, f32));
  EXPECT_GIVES(all(e), array(true));
  EXPECT_GIVES(any(e), array(false));
  EXPECT_REFUSED(max(e), "max: f32[0] has no elements");
  EXPECT_REFUSED(argmax(e), "argmax: f32[0] has no elements");
}

TEST(Reductions, RedEmptyShapes) {
  EXPECT_GIVES(matmul(ones({2, 0}), ones({0, 3})), zeros({2, 3}));
  EXPECT_GIVES(max(ones({0, 3}), {.axis = 1}), zeros(0));
  EXPECT_GIVES(ones({0, 1}) + ones({1, 3}), zeros({0, 3}));
  EXPECT_REFUSED(ones({0, 3}).reshape({0, -1}), "-1 cannot be inferred");
}

TEST(Reductions, RedLogsumexp) {
  const Array x = array({{-kInf, -kInf}, {-kInf, 0}, {1000, 1000}, {kInf, 0}}, f32);
  EXPECT_GIVES(logsumexp(x, {.axis = 1}), floats({-kInf, 0, 1000.6932, kInf}), kRelative);
  EXPECT_GIVES(nn::softmax(x, {.axis = 1}),
               array({{kNan, kNan}, {0, 1}, {0.5, 0.5}, {kNan, kNan}}, f32));
}

TEST(Reductions, RedSort) {
  const Array x = floats({kNan, 0.0, -0.0, kInf, -1, -kNan});
  EXPECT_GIVES(sort(x), floats({-1, 0, -0.0, kInf, kNan, kNan}));
  EXPECT_GIVES(argsort(x), array({4, 1, 2, 3, 0, 5}));
  EXPECT_GIVES(argsort(array({1, 2, 1, 2}), {.descending = true}), array({1, 3, 0, 2}));
}

TEST(Reductions, RedTopK) {
  EXPECT_GIVES(top_k(floats({1, 3, 3, 2}), 2).first, floats({3, 3}));
  EXPECT_GIVES(top_k(floats({1, 3, 3, 2}), 2).second, array({1, 2}));
  EXPECT_GIVES(top_k(floats({1, kNan, 2}), 2).first, floats({kNan, 2}));
  EXPECT_GIVES(top_k(floats({1, kNan, 2}), 2).second, array({1, 2}));
  EXPECT_GIVES(cumsum(array({1, 2, 3}), {.reverse = true}), array({6, 5, 3}, i64));
}

TEST(Indexing, IdxGatherOob) {
  const Array x = floats({10, 20, 30}), i = array({-1, -4, 3});
  EXPECT_GIVES(x[i], floats({30, 10, 30}));
  EXPECT_GIVES(take(x, i), floats({30, kNan, kNan}));
  EXPECT_GIVES(take(x, i, {.mode = "clip"}), floats({10, 10, 30}));
  EXPECT_GIVES(take(array({10, 20, 30}), i), array({30, kLeast, kLeast}));
}

TEST(Indexing, IdxScatterOob) {
  const Array x = floats({0, 0, 0}), i = array({-1, -4, 3}), v = floats({1, 2, 4});
  EXPECT_GIVES(x.at(i).add(v), floats({0, 0, 1}));
  EXPECT_GIVES(x.at(i).add(v, {.mode = "clip"}), floats({2, 0, 5}));
  EXPECT_GIVES(nn::one_hot(i, 3), zeros({3, 3}));
  EXPECT_GIVES(segment_sum(v, i, 3), x);
}

TEST(Indexing, IdxScatterDup) {
  const Array x = floats({1, 1}), i = array({0, 0, 0}), v = floats({2, 5, 3});
  EXPECT_GIVES(x.at(i).add(v), floats({11, 1}));
  EXPECT_GIVES(x.at(i).multiply(v), floats({30, 1}));
  EXPECT_GIVES(x.at(i).max(v), floats({5, 1}));
  EXPECT_GIVES(x.at(i).set(v), floats({3, 1}));
}

TEST(Indexing, IdxDynamicSlice) {
  const Array x = array({0, 1, 2, 3, 4});
  EXPECT_GIVES(dynamic_slice(x, {array(4)}, {3}), array({2, 3, 4}));
  EXPECT_GIVES(dynamic_slice(x, {array(-1)}, {2}), array({3, 4}));
  EXPECT_GIVES(dynamic_update_slice(x, array({8, 9}), {array(7)}), array({0, 1, 2, 8, 9}));
}

TEST(Indexing, IdxSlices) {
  const Array x = array({0, 1, 2, 3, 4});
  EXPECT_GIVES(x[slice(3, -9, -2)], array({3, 1}));
  EXPECT_GIVES(x[slice(4, 1)], zeros(0, i32));
  EXPECT_GIVES(x[slice(-9, 9)], x);
  EXPECT_GIVES(x[array(7)], array(4));
  EXPECT_REFUSED(x[7], "index 7 is out of range for axis 0 of i32[5]");
  EXPECT_REFUSED(floats({})[array({0})], "empty axis");
}

TEST(Indexing, IdxAdvancedShape) {
  const Array x = zeros({2, 3, 4, 5}), i = array({0, 1, 0, 1, 0, 1});
  EXPECT_GIVES((x[{slice(), i, i}]), zeros({2, 6, 5}));
  EXPECT_GIVES((x[{slice(), i, slice(), i}]), zeros({6, 2, 4}));
  EXPECT_GIVES((x[{0, slice(), i}]), zeros({6, 3, 5}));
}

TEST(Rewrites, JitIdentities) {
  const Array x = floats({kInf, kNan, -1, 0}), same = x;
  EXPECT_GIVES(x * 0, floats({kNan, kNan, -0.0, 0}));
  EXPECT_GIVES(x - same, floats({kNan, kNan, 0, 0}));
  EXPECT_GIVES(x / same, floats({kNan, kNan, 1, kNan}));
  EXPECT_GIVES(x == same, bools({1, 0, 1, 1}));
  EXPECT_GIVES(~(x < 0), bools({1, 1, 0, 1}));
}

TEST(Rewrites, JitAddZero) {
  const Array z = floats({-0.0, 0.0});
  EXPECT_GIVES(z + 0, floats({0, 0}));
  EXPECT_GIVES(0 - z, floats({0, 0}));
  EXPECT_GIVES(z * 1, z);
}

TEST(Rewrites, JitMask) {
  const Array x = floats({kNan, kInf}), m = bools({0, 0});
  EXPECT_GIVES(x * m, floats({kNan, kNan}));
  EXPECT_GIVES(x * m.astype(f32), floats({kNan, kNan}));
  EXPECT_GIVES(where(m, x, 0), floats({0, 0}));
}

TEST(Rewrites, JitHalfRounding) {
  const Array a = array({256}, bf16), large = array({60000}, f16);
  EXPECT_GIVES((a + array({1}, bf16)) - a, array({0}, bf16));
  EXPECT_GIVES((large + large) / array({4}, f16), array({kInf}, f16));
}

TEST(Rewrites, JitInverses) {
  const Array x = floats({-2, 1e30});
  EXPECT_GIVES(log(exp(floats({100, -200}))), floats({kInf, -kInf}));
  EXPECT_GIVES(exp(log(floats({-1}))), floats({kNan}));
  EXPECT_GIVES(sqrt(x * x), floats({2, kInf}));
  EXPECT_GIVES(pow(sqrt(floats({-1})), 2), floats({kNan}));
}

TEST(Rewrites, JitReassociate) {
  const Array x = array(1.F), thirds = array({5.F / 3, 10.F / 3});
  EXPECT_GIVES((x + 1e8) - 1e8, array(0.F));
  EXPECT_GIVES((x + array(1e8F)) - array(1e8F), array(0.F));
  EXPECT_GIVES(array(1e30F) * 1e30 * 1e-30, array(kInf, f32));
  EXPECT_GIVES(floats({5, 10}) / 3, thirds);
  EXPECT_GIVES(floats({5, 10}) / floats({3, 3}), thirds);
}

TEST(Rewrites, JitFma) {
  const auto f = [](const Array& a) { return a * a - floats({1.0002}); };
  EXPECT_EQ(f(floats({1.0001})).item<float>(), 0);
  const auto compiled = jit(f)(floats({1.0001})).item<float>();
  EXPECT_TRUE(compiled == 0 || compiled == std::fma(1.0001F, 1.0001F, -1.0002F)) << compiled;
}

TEST(Rewrites, JitSameOpTwice) {
  const Array x = array({{1, 2}, {3, 4}});
  EXPECT_GIVES(concatenate({sum(x, {.axis = 0}), sum(x, {.axis = 1}), x[{slice(), 0}],
                            x[{slice(), 1}], x.at({0, 0}).set(9), x},
                           {.axis = none}),
               array({4, 6, 3, 7, 1, 3, 2, 4, 9, 2, 3, 4, 1, 2, 3, 4}, i64));
}

}  // namespace
}  // namespace weft::testing
