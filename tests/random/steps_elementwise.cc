// Steps that apply elementwise primitives.

#include <algorithm>
#include <cmath>

#include "tests/random/generator.h"
#include "weft/core/ops/internal.h"
#include "weft/lowering/thresholds.h"

namespace weft::testing {
namespace {

using detail::bind_one;
using namespace ir;

/// A value, and one that broadcasts against it, in either order.
std::pair<Value, Value> pick_two(Generator& g, Kind kind, Precision precision = kAnyPrecision) {
  const Value x = g.pick(kind, precision);
  const Value y = g.pick_broadcastable(x.array.type(), precision);
  return g.chance(0.7) ? std::pair(x, y) : std::pair(y, x);
}

void arithmetic(Generator& g) {
  const auto [x, y] = pick_two(g, is_numeric);
  g.keep(combine(*g.one_of({&kAdd, &kSub, &kMul}), x, y));
}

void extreme(Generator& g) {
  const auto [x, y] = pick_two(g, is_any);
  g.keep(combine(*g.one_of({&kMax, &kMin}), x, y));
}

void change_sign(Generator& g) {
  const Value x = g.pick(is_numeric);
  g.keep(x.moved_to(bind_one(*g.one_of({&kNeg, &kAbs}), {x.array})));
}

/// An interval on which a function is smooth, with room to spare.
struct Domain {
  double centre, radius;
};
constexpr Domain kAnywhere{0, 8}, kModerate{0, 2}, kInsideOne{0, 0.75}, kPositive{2.5, 2},
    kAboveOne{3.5, 2};

Argument within(const Domain& domain, const Value& x) {
  return {squeezed(x, domain.centre, domain.radius), domain.centre};
}

Value apply_any_function(Generator& g, const Value& x) {
  static const std::pair<Op, Domain> kFunctions[] = {
      {kSqrt, kPositive},           {kCbrt, kPositive},   {kExp, kModerate},
      {kExp2, kModerate},           {kExpm1, kModerate},  {kLog, kPositive},
      {kLog2, kPositive},           {kLog10, kPositive},  {kLog1p, kInsideOne},
      {kLogistic, kAnywhere},       {kSin, kAnywhere},    {kCos, kAnywhere},
      {kTan, kInsideOne},           {kAsin, kInsideOne},  {kAcos, kInsideOne},
      {kAtan, kAnywhere},           {kSinh, kModerate},   {kCosh, kModerate},
      {kTanh, kAnywhere},           {kAsinh, kAnywhere},  {kAcosh, kAboveOne},
      {kAtanh, kInsideOne},         {kErf, kAnywhere},    {kErfc, kAnywhere},
      {kErfinv, kInsideOne},        {kLgamma, kPositive}, {kPolygamma({0}), kPositive},
      {kPolygamma({1}), kAboveOne},
  };
  const auto [op, domain] = g.one_of(kFunctions);
  return apply_smooth(op, {within(domain, x)});
}

void function(Generator& g) { g.keep(apply_any_function(g, g.pick(is_float))); }

void function_of_two(Generator& g) {
  struct Function {
    const ir::Primitive& primitive;
    Domain first, second;
  };
  static const Function kFunctions[] = {
      {kDiv, kAnywhere, kPositive},   {kDiv, kAnywhere, {-2.5, 2}},
      {kPow, kPositive, {0, 1}},      {kAtan2, kPositive, kModerate},
      {kAtan2, kModerate, kPositive}, {kHypot, kModerate, kPositive},
  };
  const auto [primitive, first, second] = g.one_of(kFunctions);
  const auto [x, y] = pick_two(g, is_float);
  g.keep(apply_smooth(primitive, {within(first, x), within(second, y)}));
}

void to_whole_number(Generator& g) {
  const Value x = g.pick(is_float, kExact);
  const Array whole = bind_one(*g.one_of({&kFloor, &kCeil, &kRound, &kTrunc, &kSign}), {x.array});
  g.keep({whole, {std::max(1.0, std::ceil(x.bounds.limit)), 0, 1}});
}

void float_remainder(Generator& g) {
  const auto [x, y] = pick_two(g, is_float, kExact);
  const Value divisor = combine(kMax, y, number(0.75, y.dtype()));
  g.keep({bind_one(kRem, {x.array, divisor.array}), either(x.bounds, divisor.bounds)});
}

Array any_comparison(Generator& g, const Value& x, const Value& y) {
  return bind_one(*g.one_of({&kEqual, &kNotEqual, &kLess, &kLess, &kLessEqual}),
                  {x.array, y.array});
}

void compare(Generator& g) {
  const auto [x, y] = pick_two(g, is_any, kExact);
  g.keep({any_comparison(g, x, y)});
}

void choose(Generator& g) {
  const auto [x, y] = pick_two(g, is_any);
  const Type type{g.dtype(is_any), detail::broadcast_shape(x.array.type(), y.array.type())};
  const Value left = g.pick_broadcastable(type, kExact);
  const Array predicate = type.dtype == bool_
                              ? left.array
                              : any_comparison(g, left, g.pick_broadcastable(type, kExact));
  g.keep({bind_one(kSelect, {predicate, x.array, y.array}), either(x.bounds, y.bounds)});
}

void logic(Generator& g) {
  const auto [x, y] = pick_two(g, is_bits);
  const Array result = bind_one(*g.one_of({&kAnd, &kOr, &kXor}), {x.array, y.array});
  g.keep({g.chance(0.3) ? bind_one(kNot, {result}) : result});
}

/// Zero divisors, the least integer and wide shifts all have defined results.
void integer_edge(Generator& g) {
  const auto [x, y] = pick_two(g, is_integer);
  const Array result =
      bind_one(*g.one_of({&kDiv, &kRem, &kShiftLeft, &kShiftRight}), {x.array, y.array});
  g.keep({g.chance(0.1) ? bind_one(kSign, {result}) : result});
}

void convert(Generator& g) {
  const DType dtype = g.dtype(is_any);
  const Value x = g.pick(is_any, is_float(dtype) ? kAnyPrecision : kExact);
  const bool saturate = is_float(x.dtype()) && !is_float(dtype) && g.chance(0.3);
  g.keep(converted(saturate ? scaled(x, 64) : x, dtype));
}

void read_bits(Generator& g) {
  // The bits of a NaN are not promised.
  const Value x = g.pick(g.is_smooth() || !g.is_finite() ? is_integer : is_numeric, kExact);
  DType dtype = g.dtype(is_integer);
  while (itemsize(dtype) != itemsize(x.dtype())) dtype = g.dtype(is_integer);
  // Adding 0 turns -0 into 0. The order of a sum decides between the two.
  g.keep({bind_one(kBitcast({dtype}), {x.array + 0})});
}

/// Random bits, and from them floats in [1, 2).
void hash(Generator& g) {
  const Value count = converted(g.pick(is_bits), u32);
  const auto word = [&] { return g.pick_broadcastable(count.array.type()).array; };
  const Array bits = bind_one(kThreefry, {word(), word(), word(), count.array});
  if (g.chance(0.5)) return g.keep({bits});
  g.keep({bitcast((bits >> 12) | std::uint64_t{0x3ff0'0000'0000'0000}, f64), {2, 0, 0}});
}

void hide_from_derivatives(Generator& g) {
  // Finite differences would see through it.
  const Value x = g.pick(g.is_smooth() ? is_bits : is_any);
  g.keep(x.moved_to(bind_one(kStopGradient, {x.array})));
}

// These make kernels that reach the compiler's limits.

void costly_chain(Generator& g) {
  if (g.depth() > 0) return;
  Value x = g.pick(is_float);
  for (auto count = g.between(4, lowering::kMaxKernelCost / 16); count > 0; --count) {
    const Value term = g.tamed(apply_any_function(g, x));
    x = g.tamed(combine(kAdd, scaled(x, 0.5), scaled(term, 0.25)));
  }
  g.keep(x);
}

void many_inputs(Generator& g) {
  Value total = g.pick(is_numeric);
  const Type type = total.array.type();
  if (g.depth() > 0 || type.size() > 3000) return;
  for (auto count = lowering::kMaxKernelBuffers + g.between(-4, 4); count > 0; --count) {
    total = combine(*g.one_of({&kAdd, &kSub}), total, g.input(type));
  }
  g.keep(total);
}

void many_outputs(Generator& g) {
  const Value x = g.pick(is_numeric);
  if (g.depth() > 0 || x.size() > 3000) return;
  for (auto count = lowering::kSiblingWindow + g.between(-2, 3); count > 0; --count) {
    g.keep(combine(kAdd, x, number(static_cast<double>(count), x.dtype())));
  }
}

constexpr Step kSteps[] = {
    {40, arithmetic},
    {10, extreme},
    {6, change_sign},
    {32, function},
    {10, function_of_two},
    {8, to_whole_number},
    {2, float_remainder},
    {6, compare},
    {10, choose},
    {6, logic},
    {8, integer_edge},
    {12, convert},
    {2, read_bits},
    {2, hash},
    {2, hide_from_derivatives},
    {1, costly_chain},
    {1, many_inputs},
    {1, many_outputs},
};

}  // namespace

std::span<const Step> elementwise_steps() { return kSteps; }

}  // namespace weft::testing
