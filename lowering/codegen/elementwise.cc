#include "weft/lowering/codegen/elementwise.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <vector>

#include "weft/base/fail.h"
#include "weft/base/lists.h"
#include "weft/ir/primitives.h"
#include "weft/ir/rule_table.h"
#include "weft/lowering/codegen/math/math.h"

namespace weft::lowering {
namespace {

using Operands = std::span<const Value>;

struct Rule {
  std::function<Value(const ir::Op&, Operands)> emit;
  /// Whether it takes f16 and bf16 as they are. The other rules get them as f32.
  bool takes_halves = false;

  explicit operator bool() const { return emit != nullptr; }
};

Rule unary(Value (*emit)(Value)) {
  return {[emit](const ir::Op&, Operands x) { return emit(x[0]); }};
}

Rule binary(Value (*emit)(Value, Value)) {
  return {[emit](const ir::Op&, Operands x) { return emit(x[0], x[1]); }};
}

Rule on_bits(Value (*emit)(const ir::Op&, Operands)) { return {emit, true}; }

int bit_width(DType dtype) { return 8 * itemsize(dtype); }

std::uint64_t largest_integer(DType dtype) {
  return ~std::uint64_t{0} >> (64 - bit_width(dtype) + (is_signed_integer(dtype) ? 1 : 0));
}

std::int64_t smallest_integer(DType dtype) {
  return is_signed_integer(dtype) ? static_cast<std::int64_t>(~largest_integer(dtype)) : 0;
}

bool is_half(Value x) { return x.dtype == f16 || x.dtype == bf16; }
Value widen_half(Value x) { return is_half(x) ? cast(x, f32) : x; }

// A GPU's conversion to and from halves would lose the sign of a NaN.

Value negate(const ir::Op& /*op*/, Operands x) {
  return is_half(x[0]) ? bitcast(bitcast(x[0], u16) ^ 0x8000, x[0].dtype) : -x[0];
}

Value magnitude(const ir::Op& /*op*/, Operands x) {
  return is_half(x[0]) ? bitcast(bitcast(x[0], u16) & 0x7fff, x[0].dtype) : abs(x[0]);
}

Value sign(Value x) {
  if (is_unsigned_integer(x.dtype)) return minimum(x, 1);
  return select(x > 0, 1, select(x < 0, -1, x));
}

/// `b`, or 1 where the processor would trap. That gives the wrapped results of the overflow, too.
Value safe_divisor(Value a, Value b) {
  if (is_unsigned_integer(b.dtype)) return maximum(b, 1);
  return select((b == 0) | ((b == -1) & (a == smallest_integer(a.dtype))), 1, b);
}

Value divide(Value a, Value b) {
  return is_float(a.dtype) ? a / b : select(b == 0, -1, a / safe_divisor(a, b));
}

Value remainder(Value a, Value b) {
  return is_float(a.dtype) ? math::fmod(a, b) : select(b == 0, a, a % safe_divisor(a, b));
}

/// The count without the bits that would make a shift undefined.
Value safe_count(Value count) { return count & (bit_width(count.dtype) - 1); }

Value shift_left(Value x, Value count) {
  return select(count == safe_count(count), x << safe_count(count), 0);
}

Value shift_right(Value x, Value count) {
  const Value fits = count == safe_count(count);
  if (is_signed_integer(x.dtype)) return x >> select(fits, count, bit_width(x.dtype) - 1);
  return select(fits, x >> safe_count(count), 0);
}

Value saturate(Value x, DType dtype) {
  // Both bounds are 0 or a power of two, so every float holds them exactly.
  const auto low = static_cast<double>(smallest_integer(dtype));
  const double high = std::ldexp(1.0, bit_width(dtype) - (is_signed_integer(dtype) ? 1 : 0));
  const Value inside = cast(select((x > low) & (x < high), x, 0), dtype);
  return select(x >= high, largest_integer(dtype),
                select(x <= low, smallest_integer(dtype), inside));
}

Value convert(const ir::Op& op, Operands x) {
  const DType dtype = op.as<ir::Convert>().dtype;
  if (is_float(x[0].dtype) && is_integer(dtype)) return saturate(widen_half(x[0]), dtype);
  return cast(x[0], dtype);
}

Value reinterpret(const ir::Op& op, Operands x) {
  return bitcast(x[0], op.as<ir::Convert>().dtype);
}

Value polygamma(const ir::Op& op, Operands x) {
  return math::polygamma(op.as<ir::Polygamma>().order, x[0]);
}

/// Threefry-2x32 with 20 rounds. LLVM makes a rotate instruction of each pair of shifts.
Value threefry(const ir::Op& /*op*/, Operands x) {
  constexpr int kRotations[2][4] = {{13, 15, 26, 6}, {17, 29, 16, 24}};
  const std::array<Value, 3> keys = {x[0], x[1], x[0] ^ x[1] ^ 0x1bd1'1bda};
  Value first = x[2] + keys[0], second = x[3] + keys[1];
  for (int group = 0; group < 5; ++group) {
    for (const int rotation : kRotations[group % 2]) {
      first = first + second;
      second = (second << rotation | second >> (32 - rotation)) ^ first;
    }
    first = first + keys[(group + 1) % 3];
    second = second + (keys[(group + 2) % 3] + (group + 1));
  }
  return cast(first, u64) << 32 | cast(second, u64);
}

const ir::RuleTable<Rule>& rules() {
  static const auto& table = *new ir::RuleTable<Rule>{
      {ir::kNeg, on_bits(negate)},
      {ir::kAbs, on_bits(magnitude)},
      {ir::kSign, unary(sign)},
      {ir::kAdd, binary([](Value a, Value b) { return a + b; })},
      {ir::kSub, binary([](Value a, Value b) { return a - b; })},
      {ir::kMul, binary([](Value a, Value b) { return a * b; })},
      {ir::kDiv, binary(divide)},
      {ir::kRem, binary(remainder)},
      {ir::kMax, binary([](Value a, Value b) { return maximum(a, b); })},
      {ir::kMin, binary([](Value a, Value b) { return minimum(a, b); })},

      {ir::kEqual, binary([](Value a, Value b) { return a == b; })},
      {ir::kNotEqual, binary([](Value a, Value b) { return a != b; })},
      {ir::kLess, binary([](Value a, Value b) { return a < b; })},
      {ir::kLessEqual, binary([](Value a, Value b) { return a <= b; })},

      {ir::kNot, unary([](Value x) { return ~x; })},
      {ir::kAnd, binary([](Value a, Value b) { return a & b; })},
      {ir::kOr, binary([](Value a, Value b) { return a | b; })},
      {ir::kXor, binary([](Value a, Value b) { return a ^ b; })},
      {ir::kShiftLeft, binary(shift_left)},
      {ir::kShiftRight, binary(shift_right)},
      {ir::kThreefry, on_bits(threefry)},

      {ir::kSelect, on_bits([](const ir::Op&, Operands x) { return select(x[0], x[1], x[2]); })},
      {ir::kStopGradient, on_bits([](const ir::Op&, Operands x) { return x[0]; })},
      {ir::kConvert, on_bits(convert)},
      {ir::kBitcast, on_bits(reinterpret)},

      {ir::kFloor, unary(floor)},
      {ir::kCeil, unary(ceil)},
      {ir::kRound, unary(round_even)},
      {ir::kTrunc, unary(trunc)},

      {ir::kSqrt, unary(sqrt)},
      {ir::kCbrt, unary(math::cbrt)},
      {ir::kPow, binary(math::pow)},
      {ir::kHypot, binary(math::hypot)},

      {ir::kExp, unary(math::exp)},
      {ir::kExp2, unary(math::exp2)},
      {ir::kExpm1, unary(math::expm1)},
      {ir::kLogistic, unary(math::logistic)},
      {ir::kSinh, unary(math::sinh)},
      {ir::kCosh, unary(math::cosh)},
      {ir::kTanh, unary(math::tanh)},

      {ir::kLog, unary(math::log)},
      {ir::kLog2, unary(math::log2)},
      {ir::kLog10, unary(math::log10)},
      {ir::kLog1p, unary(math::log1p)},
      {ir::kAsinh, unary(math::asinh)},
      {ir::kAcosh, unary(math::acosh)},
      {ir::kAtanh, unary(math::atanh)},

      {ir::kSin, unary(math::sin)},
      {ir::kCos, unary(math::cos)},
      {ir::kTan, unary(math::tan)},
      {ir::kAsin, unary(math::asin)},
      {ir::kAcos, unary(math::acos)},
      {ir::kAtan, unary(math::atan)},
      {ir::kAtan2, binary(math::atan2)},

      {ir::kErf, unary(math::erf)},
      {ir::kErfc, unary(math::erfc)},
      {ir::kErfinv, unary(math::erfinv)},
      {ir::kLgamma, unary(math::lgamma)},
      {ir::kPolygamma, {polygamma}},
  };
  return table;
}

const ir::RuleTable<Rule>& rough_rules() {
  static const auto& table = *new ir::RuleTable<Rule>{
      {ir::kDiv, binary(estimate_quotient)},        {ir::kExp, unary(math::rough_exp)},
      {ir::kLogistic, unary(math::rough_logistic)}, {ir::kTanh, unary(math::rough_tanh)},
      {ir::kErf, unary(math::rough_erf)},           {ir::kErfc, unary(math::rough_erfc)},
  };
  return table;
}

// A GPU's vectors are for moving and converting data. It computes lane by lane, and so branches
// only for the lanes that need a function's slow path.
Value compute(const Rule& rule, const ir::Op& op, Operands operands) {
  const int lanes = std::ranges::max(operands, {}, &Value::lanes).lanes;
  if (lanes == 1 || !operands[0].builder->target().is_gpu()) return rule.emit(op, operands);
  std::vector<Value> results;
  for (int lane = 0; lane < lanes; ++lane) {
    const auto own_lane = [&](Value x) { return x.lanes == 1 ? x : lanes_of(x, lane, 1); };
    results.push_back(rule.emit(op, detail::each(operands, own_lane)));
  }
  return join_lanes(results);
}

Value apply(const ir::RuleTable<Rule>& table, const ir::Op& op, Operands operands) {
  const Rule* rule = table.find(op.primitive());
  detail::invariant(rule != nullptr, "an elementwise primitive has no rule in the compiler");
  if (rule->takes_halves) return rule->emit(op, operands);
  if (!is_half(operands[0])) return compute(*rule, op, operands);
  const Value result = compute(*rule, op, detail::each(operands, widen_half));
  return result.dtype == f32 ? cast(result, operands[0].dtype) : result;
}

}  // namespace

Value emit_elementwise(const ir::Op& op, Operands operands) { return apply(rules(), op, operands); }

Value emit_roughly(const ir::Op& op, Operands operands) {
  return apply(rough_rules(), op, operands);
}

bool has_elementwise_rule(const ir::Primitive& primitive) {
  return rules().find(primitive) != nullptr;
}

}  // namespace weft::lowering
