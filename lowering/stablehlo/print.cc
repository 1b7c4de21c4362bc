// The walk over a program, with the rules for elementwise ops and for control flow.
#include "weft/lowering/stablehlo/print.h"

#include <algorithm>

#include "weft/base/fail.h"
#include "weft/base/lists.h"
#include "weft/ir/primitives.h"

namespace weft::lowering::stablehlo {
namespace {

using detail::before, detail::each, detail::from, detail::joined;

Tensors print_program(Writer& out, const ir::Program& program, const Tensors& arguments);

// Elementwise.

/// Empty if StableHLO has no such operation.
std::string_view elementwise_name(const ir::Primitive& primitive, DType dtype) {
  static const auto& names = *new ir::RuleTable<const char*>{
      {ir::kFloor, "floor"},
      {ir::kCeil, "ceil"},
      {ir::kRound, "round_nearest_even"},
      {ir::kSqrt, "sqrt"},
      {ir::kCbrt, "cbrt"},
      {ir::kExp, "exponential"},
      {ir::kExpm1, "exponential_minus_one"},
      {ir::kLog, "log"},
      {ir::kLog1p, "log_plus_one"},
      {ir::kLogistic, "logistic"},
      {ir::kSin, "sine"},
      {ir::kCos, "cosine"},
      {ir::kTan, "tan"},
      {ir::kTanh, "tanh"},
      {ir::kAtan2, "atan2"},
      {ir::kPow, "power"},
      {ir::kNeg, "negate"},
      {ir::kAbs, "abs"},
      {ir::kSign, "sign"},
      {ir::kAdd, "add"},
      {ir::kSub, "subtract"},
      {ir::kMul, "multiply"},
      {ir::kDiv, "divide"},
      {ir::kRem, "remainder"},
      {ir::kMax, "maximum"},
      {ir::kMin, "minimum"},
      {ir::kToComplex, "complex"},
      {ir::kReal, "real"},
      {ir::kImag, "imag"},
      {ir::kNot, "not"},
      {ir::kAnd, "and"},
      {ir::kOr, "or"},
      {ir::kXor, "xor"},
      {ir::kShiftLeft, "shift_left"},
      {ir::kShiftRight, "shift_right_logical"},
      {ir::kSelect, "select"},
      {ir::kConvert, "convert"},
      {ir::kBitcast, "bitcast_convert"},
  };
  if (&primitive == &ir::kShiftRight && is_signed_integer(dtype)) return "shift_right_arithmetic";
  if (&primitive == &ir::kMax && dtype == bool_) return "or";
  if (&primitive == &ir::kMin && dtype == bool_) return "and";
  const auto* name = names.find(primitive);
  return name ? *name : "";
}

Tensors broadcast_operands(const Printing& p) {
  return each(p.operands, [&](const Tensor& x) { return p.out.broadcast(x, p.results[0].shape); });
}

auto comparison(std::string_view direction) {
  return [direction](const Printing& p) {
    const Tensors x = broadcast_operands(p);
    return Tensors{p.out.compare(x[0], direction, x[1])};
  };
}

// Control flow. A region reads the constants of its loop and the operands of its branch from
// outside.

/// StableHLO takes the last branch for a negative index.
Tensors print_cond(const Printing& p) {
  const Tensor index = p.out.add({"maximum", {p.operands[0], p.out.filled({i32, {}}, 0)}});
  const auto branches = each(p.op.programs(), [&](const ir::Program& branch) {
    return Region{
        {}, [&](const Tensors&) { return print_program(p.out, branch, from(p.operands, 1)); }};
  });
  return p.out.add_all({"case", {index}, {}, branches}, p.results);
}

Tensors print_while(const Printing& p) {
  const std::int64_t constants = p.op.as<ir::While>().constants;
  const auto test_and_body = each(p.op.programs(), [&](const ir::Program& part) {
    return Region{p.results, [&](const Tensors& carries) {
                    return print_program(p.out, part,
                                         joined(before(p.operands, constants), carries));
                  }};
  });
  return p.out.add_all({"while", from(p.operands, constants), {}, test_and_body}, p.results);
}

/// It has no xs or ys. The first carry counts the trips.
Tensors print_scan(const Printing& p) {
  const auto& scan = p.op.as<ir::Scan>();
  const auto number = [&](std::int64_t value) { return p.out.constant(ir::Scalar::of(value)); };
  const Types types = joined(Types{{i64, {}}}, p.results);
  const auto test = [&](const Tensors& state) {
    return Tensors{p.out.compare(state[0], "LT", number(scan.length))};
  };
  const auto body = [&](const Tensors& state) {
    const Tensors trip{p.out.add({"add", {state[0], number(1)}})};
    return joined(trip, print_program(p.out, p.op.programs()[0],
                                      joined(before(p.operands, scan.constants), from(state, 1))));
  };
  const Tensors start = joined(Tensors{number(0)}, from(p.operands, scan.constants));
  return from(p.out.add_all({"while", start, {}, {{types, test}, {types, body}}}, types), 1);
}

Tensors print_barrier(const Printing& p) {
  return p.out.add_all({"optimization_barrier", p.operands}, p.results);
}

// The walk.

PrintRules all_rules() {
  PrintRules rules{
      {ir::kEqual, comparison("EQ")}, {ir::kNotEqual, comparison("NE")},
      {ir::kLess, comparison("LT")},  {ir::kLessEqual, comparison("LE")},
      {ir::kCond, print_cond},        {ir::kWhile, print_while},
      {ir::kScan, print_scan},        {ir::kBarrier, print_barrier},
  };
  add_array_rules(rules);
  add_linear_rules(rules);
  return rules;
}

Tensors print_equation(const Printing& p) {
  static const PrintRules& rules = *new PrintRules(all_rules());
  if (std::ranges::all_of(p.results, [](const ir::Type& type) { return type.size() == 0; })) {
    return each(p.results, [&](const ir::Type& type) { return p.out.constant(type, nullptr); });
  }
  if (const auto* rule = rules.find(p.op.primitive())) return (*rule)(p);
  const std::string_view name = elementwise_name(p.op.primitive(), p.results[0].dtype);
  if (name.empty()) detail::fail("StableHLO has no such operation");
  return p.out.add_all({name, broadcast_operands(p)}, p.results);
}

Tensors print_program(Writer& out, const ir::Program& program, const Tensors& arguments) {
  Tensors tensors(program.var_count());
  const auto assign = [&](std::span<const ir::Var> vars, const Tensors& values) {
    for (std::size_t i = 0; i < vars.size(); ++i) tensors[vars[i]] = values[i];
  };
  assign(program.inputs(), arguments);
  for (const ir::Equation& equation : program.equations()) {
    const detail::SiteScope site(detail::site_of(equation));
    assign(equation.outputs,
           print_equation({out, equation.op, detail::picked(tensors, equation.inputs),
                           program.types(equation.outputs)}));
  }
  return detail::picked(tensors, program.outputs());
}

}  // namespace

Region combining(Writer& out, const ir::Primitive& combiner, DType dtype) {
  const std::string_view name = elementwise_name(combiner, dtype);
  return {Types(2, {dtype, {}}),
          [&out, name](const Tensors& x) { return Tensors{out.add({name, x})}; }};
}

std::string print_module(const ir::Program& prepared) {
  Writer out;
  const auto body = [&](const Tensors& arguments) {
    return print_program(out, prepared, arguments);
  };
  return out.module({prepared.input_types(), body}, prepared.output_types());
}

}  // namespace weft::lowering::stablehlo
