// The elementwise primitives. Most are one row: a domain and a function of wide scalars.
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <numbers>

#include "weft/ir/define.h"
#include "weft/ir/dims.h"
#include "weft/ir/eval/evaluate.h"
#include "weft/ir/eval/walk.h"
#include "weft/ir/primitives.h"
#include "weft/ir/primitives/checks.h"
#include "weft/ir/primitives/combiners.h"
#include "weft/ir/primitives/complex_math.h"
#include "weft/ir/primitives/map.h"
#include "weft/ir/primitives/special.h"

namespace weft::ir {
namespace {

using detail::fail;
using Definition = Primitive::Definition;
using Subtract = Wrapping<std::minus<>>;

// Type rules.

Type map_type(const Domain& domain, int arity, const Op& op, Types operands) {
  expect_operand_count(op, operands, arity);
  expect_one_dtype(op, operands);
  expect_in(domain, op, operands[0]);
  return {operands[0].dtype, common_shape(operands)};
}

template <const Domain& kDomain, int kArity>
std::vector<Type> same_dtype(const Op& op, Types operands) {
  return {map_type(kDomain, kArity, op, operands)};
}

template <const Domain& kDomain>
std::vector<Type> comparison_type(const Op& op, Types operands) {
  return {{bool_, map_type(kDomain, 2, op, operands).shape}};
}

std::vector<Type> to_complex_type(const Op& op, Types operands) {
  const Type parts = map_type(kFloats, 2, op, operands);
  if (itemsize(parts.dtype) < 4) fail("to_complex takes f32 or f64, but got {}", operands[0]);
  return {{complex_dtype(parts.dtype), parts.shape}};
}

std::vector<Type> part_type(const Op& op, Types operands) {
  const Type whole = map_type(kComplexes, 1, op, operands);
  return {{real_dtype(whole.dtype), whole.shape}};
}

std::vector<Type> select_type(const Op& op, Types operands) {
  expect_operand_count(op, operands, 3);
  if (operands[0].dtype != bool_) fail("the predicate must be bool, but is {}", operands[0]);
  expect_one_dtype(op, operands.subspan(1));
  return {{operands[1].dtype, common_shape(operands)}};
}

std::vector<Type> threefry_type(const Op& op, Types operands) {
  const Type words = map_type(kIntegers, 4, op, operands);
  if (words.dtype != u32) fail("threefry takes u32, but got {}", operands[0]);
  return {{u64, words.shape}};
}

std::vector<Type> polygamma_type(const Op& op, Types operands) {
  // The result has the factorial of the order in it, and no larger one is finite.
  constexpr std::int64_t kMaxOrder = 170;
  const std::int64_t order = op.as<Polygamma>().order;
  if (order < 0 || order > kMaxOrder) fail("the order is {}, not 0 to {}", order, kMaxOrder);
  return same_dtype<kFloats, 1>(op, operands);
}

std::vector<Type> convert_type(const Op& op, Types operands) {
  expect_operand_count(op, operands, 1);
  const DType dtype = op.as<Convert>().dtype;
  if (is_complex(operands[0].dtype) && !is_complex(dtype) && dtype != bool_) {
    fail("{} would lose its imaginary parts as {}; use real, imag or abs", operands[0], dtype);
  }
  return {{dtype, operands[0].shape}};
}

std::vector<Type> bitcast_type(const Op& op, Types operands) {
  expect_operand_count(op, operands, 1);
  const DType from = operands[0].dtype, to = op.as<Convert>().dtype;
  if (is_complex(from) || is_complex(to)) {
    fail("cannot read {} as {}: use real, imag and to_complex", operands[0], to);
  }
  if (itemsize(from) != itemsize(to) || from == bool_ || to == bool_) {
    fail("cannot read {} as {}: the dtypes must have one width and not be bool", operands[0], to);
  }
  return {{to, operands[0].shape}};
}

// Functions of wide scalars.

/// One function of real numbers and another of complex ones.
template <class OfReal, class OfComplex>
struct ByKind : OfReal, OfComplex {
  using OfReal::operator(), OfComplex::operator();
};
template <class OfReal, class OfComplex>
ByKind(OfReal, OfComplex) -> ByKind<OfReal, OfComplex>;

constexpr ByKind kPowerOfTwo{[](double x) { return std::exp2(x); },
                             [](WideComplex z) { return complex_exp2(z); }};
constexpr ByKind kExpLessOne{[](double x) { return std::expm1(x); },
                             [](WideComplex z) { return complex_expm1(z); }};
constexpr ByKind kBinaryLog{[](double x) { return std::log2(x); },
                            [](WideComplex z) { return std::log(z) * std::numbers::log2e; }};
constexpr ByKind kLogOfOneMore{[](double x) { return std::log1p(x); },
                               [](WideComplex z) { return complex_log1p(z); }};
constexpr ByKind kPower{[](double x, double y) { return std::pow(x, y); },
                        [](WideComplex x, WideComplex y) { return complex_power(x, y); }};

constexpr auto kNegate = []<class T>(T x) {
  return std::is_integral_v<T> ? Subtract{}(T{}, x) : -x;
};

constexpr auto kMagnitude = []<class T>(T x) {
  if constexpr (std::is_floating_point_v<T>) {
    return std::fabs(x);
  } else {
    return x > 0 ? x : kNegate(x);
  }
};

constexpr auto kSignum = []<class T>(T x) {
  if (x > 0) return T{1};
  return std::less{}(x, T{}) ? static_cast<T>(-1) : x;
};

/// Dividing by -1 is negation. The processor would trap on the most negative integer.
template <class T>
bool is_minus_one(T x) {
  return std::is_signed_v<T> && x == static_cast<T>(-1);
}

constexpr auto kDivide = []<class T>(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    if (b == 0) return ~T{};
    if (is_minus_one(b)) return kNegate(a);
  }
  if constexpr (ComplexNumber<T>) return complex_quotient(a, b);
  return a / b;
};

constexpr auto kRemainder = []<class T>(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    if (b == 0) return a;
    return is_minus_one(b) ? T{} : a % b;
  } else {
    return std::fmod(a, b);
  }
};

// A count between a narrow dtype's width and 64 needs no care: the bits that it leaves are those
// that narrowing drops, or copies of the sign.
constexpr auto kShiftUp = [](std::uint64_t x, std::uint64_t count) {
  return count < 64 ? x << count : 0;
};

constexpr auto kShiftDown = [](auto x, std::uint64_t count) {
  return count < 64 ? x >> count : x >> 63 >> 1;
};

constexpr auto kSigmoid = [](double x) {
  const double small = std::exp(-std::fabs(x));
  return (x < 0 ? small : 1) / (1 + small);
};

constexpr auto kLogGamma = [](double x) {
  int sign = 0;  // std::lgamma would write it to a global.
  return lgamma_r(x, &sign);
};

/// Threefry-2x32 with 20 rounds (Salmon et al., "Parallel random numbers: as easy as 1, 2, 3").
constexpr auto kThreefryHash = [](std::uint32_t key0, std::uint32_t key1, std::uint32_t x0,
                                  std::uint32_t x1) {
  constexpr int kRotations[2][4] = {{13, 15, 26, 6}, {17, 29, 16, 24}};
  const std::uint32_t keys[3] = {key0, key1, key0 ^ key1 ^ 0x1bd1'1bda};
  x0 += keys[0];
  x1 += keys[1];
  for (std::uint32_t group = 0; group < 5; ++group) {
    for (const int rotation : kRotations[group % 2]) {
      x0 += x1;
      x1 = std::rotl(x1, rotation) ^ x0;
    }
    x0 += keys[(group + 1) % 3];
    x1 += keys[(group + 2) % 3] + group + 1;
  }
  return std::uint64_t{x0} << 32 | x1;
};

constexpr auto kPolygammaOf = [](const Op& op, double x) {
  return polygamma(op.as<Polygamma>().order, x);
};

// Evaluation rules that are not one function of wide scalars.

void evaluate_not(const Op& op, Views operands, Views results) {
  if (operands[0].type.dtype == bool_) {
    evaluate_map<std::logical_not<>, kBits, 1>(op, operands, results);
  } else {
    evaluate_map<std::bit_not<>, kBits, 1>(op, operands, results);
  }
}

template <class T>
void select_rows(RowWalk row, const bool* predicate, const T* on_true, const T* on_false, T* next) {
  for (; !row.done(); row.advance()) {
    for (std::int64_t i = 0; i < row.length(); ++i) {
      const auto at = [&](int operand) { return row.offset(operand) + i * row.stride(operand); };
      *next++ = predicate[at(0)] ? on_true[at(1)] : on_false[at(2)];
    }
  }
}

void evaluate_select(const Op& /*op*/, Views operands, Views results) {
  const Type& type = results[0].type;
  Dims strides[3];
  for (int i = 0; i < 3; ++i) strides[i] = broadcast_strides(operands[i].type.shape, type.rank());
  with_element_type(type.dtype, [&]<class T>(T) {
    select_rows(RowWalk(type.shape, strides), operands[0].as<bool>(), operands[1].as<T>(),
                operands[2].as<T>(), results[0].as<T>());
  });
}

/// The real parts of a complex array, or with `which` 1 the imaginary ones.
Strided parts_of(const View& whole, int which) {
  Dims strides = strides_of(whole.type.shape);
  for (std::int64_t& stride : strides) stride *= 2;
  return {whole.as<char>() + which * itemsize(whole.type.dtype) / 2, strides};
}

void evaluate_to_complex(const Op& /*op*/, Views operands, Views results) {
  const Type& type = results[0].type;
  for (int which = 0; which < 2 && type.size() > 0; ++which) {
    const View& part = operands[which];
    copy_strided(part.type.dtype, type.shape,
                 {part.data, broadcast_strides(part.type.shape, type.rank())},
                 parts_of(results[0], which));
  }
}

void evaluate_part(const Op& op, Views operands, Views results) {
  const Type& type = results[0].type;
  if (type.size() == 0) return;
  copy_strided(type.dtype, type.shape, parts_of(operands[0], op.is(kImag)), dense(results[0]));
}

void evaluate_copy(const Op& /*op*/, Views operands, Views results) {
  copy_bytes(operands[0], results[0]);
}

void evaluate_convert(const Op& /*op*/, Views operands, Views results) {
  convert_elements(operands[0], results[0]);
}

// The kinds of row.

constexpr Definition elementwise(decltype(Definition::type) type,
                                 decltype(Definition::evaluate) evaluate) {
  return {.family = Family::kElementwise, .type = type, .evaluate = evaluate};
}

template <const Domain& kDomain = kFloats, class F>
constexpr Definition unary(F /*function*/) {
  return elementwise(same_dtype<kDomain, 1>, evaluate_map<F, kDomain, 1>);
}

template <const Domain& kDomain = kFloats, class F>
constexpr Definition binary(F /*function*/) {
  return elementwise(same_dtype<kDomain, 2>, evaluate_map<F, kDomain, 2>);
}

template <const Domain& kDomain, class F>
constexpr Definition comparison(F /*function*/) {
  return elementwise(comparison_type<kDomain>, evaluate_map<F, kDomain, 2>);
}

}  // namespace

const Primitive kFloor("floor", unary([](double x) { return std::floor(x); }));
const Primitive kCeil("ceil", unary([](double x) { return std::ceil(x); }));
const Primitive kRound("round", unary([](double x) { return std::nearbyint(x); }));
const Primitive kTrunc("trunc", unary([](double x) { return std::trunc(x); }));
const Primitive kSqrt("sqrt", unary<kInexact>([](auto x) { return std::sqrt(x); }));
const Primitive kCbrt("cbrt", unary([](double x) { return std::cbrt(x); }));
const Primitive kExp("exp", unary<kInexact>([](auto x) { return std::exp(x); }));
const Primitive kExp2("exp2", unary<kInexact>(kPowerOfTwo));
const Primitive kExpm1("expm1", unary<kInexact>(kExpLessOne));
const Primitive kLog("log", unary<kInexact>([](auto x) { return std::log(x); }));
const Primitive kLog2("log2", unary<kInexact>(kBinaryLog));
const Primitive kLog10("log10", unary<kInexact>([](auto x) { return std::log10(x); }));
const Primitive kLog1p("log1p", unary<kInexact>(kLogOfOneMore));
const Primitive kSin("sin", unary<kInexact>([](auto x) { return std::sin(x); }));
const Primitive kCos("cos", unary<kInexact>([](auto x) { return std::cos(x); }));
const Primitive kTan("tan", unary<kInexact>([](auto x) { return std::tan(x); }));
const Primitive kAsin("asin", unary<kInexact>([](auto x) { return std::asin(x); }));
const Primitive kAcos("acos", unary<kInexact>([](auto x) { return std::acos(x); }));
const Primitive kAtan("atan", unary<kInexact>([](auto x) { return std::atan(x); }));
const Primitive kSinh("sinh", unary<kInexact>([](auto x) { return std::sinh(x); }));
const Primitive kCosh("cosh", unary<kInexact>([](auto x) { return std::cosh(x); }));
const Primitive kTanh("tanh", unary<kInexact>([](auto x) { return std::tanh(x); }));
const Primitive kAsinh("asinh", unary<kInexact>([](auto x) { return std::asinh(x); }));
const Primitive kAcosh("acosh", unary<kInexact>([](auto x) { return std::acosh(x); }));
const Primitive kAtanh("atanh", unary<kInexact>([](auto x) { return std::atanh(x); }));
const Primitive kErf("erf", unary([](double x) { return std::erf(x); }));
const Primitive kErfc("erfc", unary([](double x) { return std::erfc(x); }));
const Primitive kErfinv("erfinv", unary([](double x) { return erfinv(x); }));
const Primitive kLogistic("logistic", unary(kSigmoid));
const Primitive kLgamma("lgamma", unary(kLogGamma));
const Primitive kPow("pow", binary<kInexact>(kPower));
const Primitive kAtan2("atan2", binary([](double a, double b) { return std::atan2(a, b); }));
const Primitive kHypot("hypot", binary([](double a, double b) { return std::hypot(a, b); }));

const Primitive kNeg("neg", unary<kNumbers>(kNegate));
const Primitive kAbs("abs", unary<kRealNumbers>(kMagnitude));
const Primitive kSign("sign", unary<kRealNumbers>(kSignum));
const Primitive kAdd("add", binary<kNumbers>(Add{}));
const Primitive kSub("sub", binary<kNumbers>(Subtract{}));
const Primitive kMul("mul", binary<kNumbers>(Multiply{}));
const Primitive kDiv("div", binary<kNumbers>(kDivide));
const Primitive kRem("rem", binary<kRealNumbers>(kRemainder));
const Primitive kMax("max", binary<kOrdered>(Maximum{}));
const Primitive kMin("min", binary<kOrdered>(Minimum{}));

const Primitive kToComplex("to_complex", elementwise(to_complex_type, evaluate_to_complex));
const Primitive kReal("real", elementwise(part_type, evaluate_part));
const Primitive kImag("imag", elementwise(part_type, evaluate_part));

const Primitive kEqual("equal", comparison<kAnyDType>(std::equal_to{}));
const Primitive kNotEqual("not_equal", comparison<kAnyDType>(std::not_equal_to{}));
const Primitive kLess("less", comparison<kOrdered>(std::less{}));
const Primitive kLessEqual("less_equal", comparison<kOrdered>(std::less_equal{}));

const Primitive kNot("not", elementwise(same_dtype<kBits, 1>, evaluate_not));
const Primitive kAnd("and", binary<kBits>(std::bit_and{}));
const Primitive kOr("or", binary<kBits>(std::bit_or{}));
const Primitive kXor("xor", binary<kBits>(std::bit_xor{}));
const Primitive kShiftLeft("shift_left", binary<kIntegers>(kShiftUp));
const Primitive kShiftRight("shift_right", binary<kIntegers>(kShiftDown));

const Primitive kSelect("select", elementwise(select_type, evaluate_select));
const Primitive kStopGradient("stop_gradient",
                              elementwise(same_dtype<kAnyDType, 1>, evaluate_copy));
const Primitive kThreefry("threefry",
                          elementwise(threefry_type,
                                      evaluate_map<decltype(kThreefryHash), kIntegers, 4>));
const PrimitiveWith<Polygamma> kPolygamma(
    "polygamma", elementwise(polygamma_type, evaluate_map<decltype(kPolygammaOf), kFloats, 1>));
const PrimitiveWith<Convert> kConvert("convert", elementwise(convert_type, evaluate_convert));
const PrimitiveWith<Convert> kBitcast("bitcast", elementwise(bitcast_type, evaluate_copy));

}  // namespace weft::ir
