#include "weft/lowering/stablehlo/functions.h"

#include <algorithm>
#include <functional>
#include <numbers>
#include <optional>

#include "weft/base/lists.h"
#include "weft/ir/rule_table.h"
#include "weft/lowering/passes/complex/functions.h"
#include "weft/lowering/passes/float_formulas.h"
#include "weft/lowering/passes/matrix_formulas.h"
#include "weft/lowering/passes/wide_products.h"
#include "weft/lowering/stablehlo/special_functions.h"

namespace weft::lowering::stablehlo {
namespace {

Symbol sqrt(Symbol x) { return x.apply(ir::kSqrt); }

Symbol trunc(Symbol x) { return choice(x < 0, x.apply(ir::kCeil), x.apply(ir::kFloor)); }
Symbol exp2(Symbol x) { return x.constant(2).apply(ir::kPow, x); }

/// That of a power of the base is exact.
template <int kBase>
Symbol logarithm(Symbol x) {
  const Symbol y = x.apply(ir::kLog) * (1 / std::log(kBase)), whole = y.apply(ir::kRound);
  return choice(x.constant(kBase).apply(ir::kPow, whole).equals(x), whole, y);
}

/// XLA's own is off by over 100 ULPs in f64. The quotient makes up for the rounding of 1 + x.
Symbol log1p(Symbol x) {
  if (x.type().dtype == f32) return x.apply(ir::kLog1p);
  const Symbol sum = x + 1, kept = sum - 1;
  return choice(kept.equals(0) | x.equals(INFINITY), x, sum.apply(ir::kLog) * (x / kept));
}

Symbol other_leg(Symbol x) { return sqrt((-x + 1) * (x + 1)); }
Symbol asin(Symbol x) { return x.apply(ir::kAtan2, other_leg(x)); }
Symbol acos(Symbol x) { return other_leg(x).apply(ir::kAtan2, x); }
Symbol atan(Symbol x) { return x.apply(ir::kAtan2, 1); }

/// `moderate`, or exp(size) / 2 where that is as good. It overflows later than exp(size) does.
Symbol or_half_exp(Symbol moderate, Symbol size) {
  const Symbol root = (size * 0.5).apply(ir::kExp);
  return choice(size > 40, root * 0.5 * root, moderate);
}

Symbol sinh(Symbol x) {
  const Symbol e = abs(x).apply(ir::kExpm1);
  return copysign(or_half_exp((e + e / (e + 1)) * 0.5, abs(x)), x);
}

Symbol cosh(Symbol x) {
  return or_half_exp((x.apply(ir::kExp) + (-x).apply(ir::kExp)) * 0.5, abs(x));
}

/// log1p(small), or log(2 x) where that is as good and `small` may overflow.
Symbol log1p_or_log_of_twice(Symbol small, Symbol x) {
  return choice(x > 4 / epsilon_of(x), x.apply(ir::kLog) + std::numbers::ln2, log1p(small));
}

Symbol asinh(Symbol x) {
  const Symbol size = abs(x), square = x * x;
  return copysign(log1p_or_log_of_twice(size + square / (sqrt(square + 1) + 1), size), x);
}

Symbol acosh(Symbol x) {
  const Symbol excess = x - 1;
  return number_if(x < 1, NAN, log1p_or_log_of_twice(excess + sqrt(excess * (x + 1)), x));
}

Symbol atanh(Symbol x) {
  const Symbol size = abs(x);
  return copysign(log1p((size + size) / (-size + 1)) * 0.5, x);
}

/// Scaling by a power of two is exact, and keeps the squares in range.
Symbol hypot(const ir::Op& /*op*/, const Symbols& x) {
  const double bound = by_dtype(x[0], 0x1p50, 0x1p450), factor = by_dtype(x[0], 0x1p90, 0x1p700);
  const Symbol large = abs(x[0]).apply(ir::kMax, abs(x[1]));
  const Symbol scale =
      number_if(large > bound, 1 / factor, number_if(large < 1 / bound, factor, large.constant(1)));
  const Symbol u = x[0] * scale, v = x[1] * scale;
  return number_if(is_infinite(x[0]) | is_infinite(x[1]), INFINITY, sqrt(u * u + v * v) / scale);
}

Symbol threefry(const ir::Op& /*op*/, const Symbols& x) {
  constexpr int kRotations[2][4] = {{13, 15, 26, 6}, {17, 29, 16, 24}};
  const Symbol keys[] = {x[0], x[1], x[0].apply(ir::kXor, x[1]).apply(ir::kXor, 0x1bd1'1bda)};
  Symbol first = x[2] + keys[0], second = x[3] + keys[1];
  for (int group = 0; group < 5; ++group) {
    for (const int bits : kRotations[group % 2]) {
      first = first + second;
      second = second.apply(ir::kShiftLeft, bits) | second.apply(ir::kShiftRight, 32 - bits);
      second = second.apply(ir::kXor, first);
    }
    first = first + keys[(group + 1) % 3];
    second = second + (keys[(group + 2) % 3] + (group + 1));
  }
  return first.astype(u64).apply(ir::kShiftLeft, 32) | second.astype(u64);
}

using Formula = std::function<Symbol(const ir::Op&, const Symbols& operands)>;

Formula unary(Symbol (*f)(Symbol)) {
  return [f](const ir::Op&, const Symbols& x) { return f(x[0]); };
}

std::optional<ir::Vars> apply_formula(ir::Rewriter& rewriter, const ir::Op& op,
                                      const ir::Vars& inputs) {
  static const auto& formulas = *new ir::RuleTable<Formula>{
      {ir::kTrunc, unary(trunc)},
      {ir::kExp2, unary(exp2)},
      {ir::kLog2, unary(logarithm<2>)},
      {ir::kLog10, unary(logarithm<10>)},
      {ir::kLog1p, unary(log1p)},
      {ir::kAsin, unary(asin)},
      {ir::kAcos, unary(acos)},
      {ir::kAtan, unary(atan)},
      {ir::kSinh, unary(sinh)},
      {ir::kCosh, unary(cosh)},
      {ir::kAsinh, unary(asinh)},
      {ir::kAcosh, unary(acosh)},
      {ir::kAtanh, unary(atanh)},
      {ir::kErf, unary(erf)},
      {ir::kErfc, unary(erfc)},
      {ir::kErfinv, unary(erfinv)},
      {ir::kLgamma, unary(lgamma)},
      {ir::kPolygamma,
       [](const ir::Op& of_order, const Symbols& x) {
         return polygamma(of_order.as<ir::Polygamma>().order, x[0]);
       }},
      {ir::kHypot, hypot},
      {ir::kThreefry, threefry},
  };
  const Formula* formula = formulas.find(op.primitive());
  if (!formula) return std::nullopt;
  return ir::Vars{(*formula)(op, symbols_of(&rewriter, inputs)).var};
}

bool is_one_of(const ir::Op& op, std::initializer_list<const ir::Primitive*> primitives) {
  return std::ranges::count(primitives, &op.primitive()) > 0;
}

/// Whether it is elementwise, and does more than to select, compare or convert its operands.
bool computes(const ir::Op& op) {
  using namespace ir;
  return op.family() == Family::kElementwise &&
         !is_one_of(op, {&kSelect, &kStopGradient, &kConvert, &kBitcast, &kReal, &kImag, &kNeg,
                         &kAbs, &kEqual, &kNotEqual, &kLess, &kLessEqual});
}

std::optional<ir::Vars> on_parts(ir::Rewriter& rewriter, const ir::Op& op, const ir::Vars& inputs) {
  if (!computes(op) || is_one_of(op, {&ir::kAdd, &ir::kSub}) ||
      !is_complex(rewriter.type(inputs[0]).dtype)) {
    return std::nullopt;
  }
  const auto operands = detail::each(symbols_of(&rewriter, inputs), [](Symbol z) {
    return Parts{z.apply(ir::kReal), z.apply(ir::kImag)};
  });
  const auto [re, im] = complex_function(op.primitive(), operands);
  return ir::Vars{re.apply(ir::kToComplex, im).var};
}

/// XLA may leave arithmetic on bytes to a library in which it saturates.
DType working_dtype(const ir::Op& op, DType dtype) {
  using namespace ir;
  if (is_half(dtype) && (computes(op) || op.family() == Family::kReduce)) return f32;
  const bool can_wrap = is_one_of(op, {&kAdd, &kSub, &kMul, &kNeg, &kAbs, &kReduceSum});
  return can_wrap && itemsize(dtype) == 1 ? i16 : dtype;
}

std::optional<ir::Vars> widen(ir::Rewriter& rewriter, const ir::Op& op, const ir::Vars& inputs) {
  if (inputs.empty()) return std::nullopt;
  const DType dtype = rewriter.type(inputs[0]).dtype, wide = working_dtype(op, dtype);
  if (wide == dtype) return std::nullopt;
  const auto operands = detail::each(inputs, [&](ir::Var x) { return rewriter.convert(x, wide); });
  return ir::Vars{rewriter.convert(rewriter.add(op, operands), dtype)};
}

}  // namespace

ir::Program expand_functions(const ir::Program& program) {
  const ir::Program real = ir::replace_equations(program, on_parts);
  return ir::replace_equations(ir::replace_equations(real, widen), apply_formula);
}

}  // namespace weft::lowering::stablehlo
