#include "weft/ir/passes/check_claims.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include <fmt/format.h>

#include "weft/base/lists.h"
#include "weft/ir/mesh.h"
#include "weft/ir/passes/pairs.h"
#include "weft/ir/passes/rewriter.h"
#include "weft/ir/uniform.h"

namespace weft::ir {
namespace {

using detail::each, detail::picked;

Var expected(Rewriter& rewriter, Var value, const Variation& variation, const Collective& axis) {
  rewriter.set_location(variation.origin);
  return rewriter.add(kExpectUniform(axis), {value});
}

/// The program with a check of each output whose variation is presumed.
Program with_outputs_checked(const Program& program, const Variations& outputs,
                             const Collective& axis) {
  Rewriter rewriter;
  Vars results = rewriter.call(program, rewriter.add_inputs(program.input_types()));
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (outputs[i].is_presumed()) results[i] = expected(rewriter, results[i], outputs[i], axis);
  }
  return std::move(rewriter).finish(std::move(results));
}

Op checked_pmap(const Op& op) {
  const auto& pmap = op.as<Pmap>();
  const Collective axis{{pmap.axis_name}, {}, axis_size_of(pmap)};
  const Variations inputs = each(pmap.in_mapped, Variation::of_split);
  const Program body =
      with_predicates_checked(op.programs()[0], inputs, axis).value_or(op.programs()[0]);
  Variations results = picked(variations_in(body, inputs, pmap.axis_name), body.outputs());
  for (int i = 0; i < pmap.out_mapped.size(); ++i) {
    if (pmap.out_mapped[i] != 0 || !results[i].is_claimed()) results[i] = {};
  }
  return op.with_programs({with_outputs_checked(body, results, axis)});
}

Var reduce_all(Rewriter& rewriter, const PrimitiveWith<Reduce>& reduction, Var x) {
  const int rank = rewriter.type(x).rank();
  return rank == 0 ? x : rewriter.add(reduction({Dims::range(0, rank)}), {x});
}

/// Participant 0's floats. The greatest of all would be biased upwards.
Var floats_of_first(Rewriter& rewriter, Var own, const Collective& axis) {
  const Var is_first =
      rewriter.add(kEqual, {rewriter.add(kAxisIndex(axis), {}), rewriter.constant(Scalar::of(0))});
  const Var least = rewriter.constant(identity_of(kMax, rewriter.type(own).dtype));
  return rewriter.add(kPmax(axis), {rewriter.add(kSelect, {is_first, own, least})});
}

/// How large the terms of a sum that has cancelled may have been, going by the other elements: as
/// the largest, unless that is far above their geometric mean. Else a 1e8 would excuse 20 for 1.
Var size_of_terms(Rewriter& rewriter, Var sizes) {
  constexpr double kGreatestSpread = 256;
  const DType dtype = rewriter.type(sizes).dtype;
  const auto number = [&](double value) {
    return rewriter.constant(Scalar::of(value).astype(dtype));
  };
  const Var counts = rewriter.add(kLess, {number(0), sizes});
  const Var logarithms = rewriter.add(kLog, {rewriter.add(kSelect, {counts, sizes, number(1)})});
  const Var count = reduce_all(rewriter, kReduceSum, rewriter.convert(counts, dtype));
  const Var mean = rewriter.add(
      kDiv, {reduce_all(rewriter, kReduceSum, logarithms), rewriter.add(kMax, {count, number(1)})});
  const Var plausible = rewriter.add(kMul, {rewriter.add(kExp, {mean}), number(kGreatestSpread)});
  return rewriter.add(kMin, {reduce_all(rewriter, kReduceMax, sizes), plausible});
}

/// Whether each of `own` differs from `first` by no more than rounding, or both are NaN. An element
/// may be off in the last third of its digits. Where terms cancel it is off by more.
Var is_within_rounding(Rewriter& rewriter, Var own, Var first, std::int64_t terms) {
  const DType given = rewriter.type(own).dtype, dtype = given == f64 ? f64 : f32;
  const double spacing = std::ldexp(1.0, -detail::traits_of(given).fraction_bits);
  const auto number = [&](double value) {
    return rewriter.constant(Scalar::of(value).astype(dtype));
  };
  const Var x = rewriter.convert(own, dtype), magnitude = rewriter.add(kAbs, {x});
  const Var is_finite =
      rewriter.add(kLess, {magnitude, number(std::numeric_limits<double>::infinity())});
  const Var size = rewriter.add(kSelect, {is_finite, magnitude, number(0)});
  const Var digits = rewriter.add(kMul, {size, number(std::pow(spacing, 2.0 / 3))});
  const Var cancelled =
      rewriter.add(kMul, {size_of_terms(rewriter, size), number(2 * std::sqrt(terms) * spacing)});
  const Var slack = rewriter.add(kMax, {digits, cancelled}), y = rewriter.convert(first, dtype);
  const Var is_close =
      rewriter.add(kAnd, {rewriter.add(kLessEqual, {rewriter.add(kSub, {x, slack}), y}),
                          rewriter.add(kLessEqual, {y, rewriter.add(kAdd, {x, slack})})});
  const Var are_nan =
      rewriter.add(kAnd, {rewriter.add(kNotEqual, {x, x}), rewriter.add(kNotEqual, {y, y})});
  return rewriter.add(kOr, {is_close, are_nan});
}

}  // namespace

Program with_claims_checked(const Program& program) {
  if (std::ranges::none_of(program.equations(), can_presume, &Equation::op)) return program;
  return replace_nesting_equations(
      program, [](Rewriter& rewriter, const Op& op, const Vars& inputs) -> std::optional<Vars> {
        if (!op.is(kPmap) || !can_presume(op)) return std::nullopt;
        return rewriter.add_all(checked_pmap(op), inputs);
      });
}

std::optional<Program> with_predicates_checked(const Program& program, const Variations& inputs,
                                               const Collective& axis) {
  const std::string& name = axis.axes[0];
  const Variations all = variations_in(program, inputs, name);
  bool has_added = false;
  const auto check = [&](Rewriter& rewriter, const Op& op, Vars operands) -> std::optional<Vars> {
    if (!first_wait_in(op, name)) return std::nullopt;
    const Equation& equation = rewriter.old_equation();
    const Inside state = inside(op, picked(all, equation.inputs), name);
    std::vector<Program> programs = each(op.programs(), [&](const Program& nested) {
      const std::optional<Program> checked = with_predicates_checked(nested, state.inputs, axis);
      has_added |= checked.has_value();
      return checked.value_or(nested);
    });
    if (state.way.is_presumed()) {
      has_added = true;
      if (op.is(kWhile)) programs[0] = with_outputs_checked(programs[0], {state.way}, axis);
      if (op.is(kCond)) operands[0] = expected(rewriter, operands[0], state.way, axis);
      rewriter.set_location(equation.location);
    }
    return rewriter.add_all(op.with_programs(std::move(programs)), std::move(operands));
  };
  Program checked = replace_own_equations(program, check);
  return has_added ? std::optional(std::move(checked)) : std::nullopt;
}

Program agreement(const Collective& axis, const Type& type, Location location) {
  Rewriter rewriter;
  rewriter.set_location(location);
  const Var given = rewriter.add_input(type);
  const Var own = is_complex(type.dtype) ? to_pairs(rewriter, given) : given;
  const bool rounds = is_inexact(type.dtype);
  const Var common =
      rounds ? floats_of_first(rewriter, own, axis) : rewriter.add(kPmax(axis), {own});
  const Var agrees = rounds ? is_within_rounding(rewriter, own, common, axis.size)
                            : rewriter.add(kEqual, {own, common});
  const Var all_agree = rewriter.add(kPmin(axis), {reduce_all(rewriter, kReduceMin, agrees)});
  const Var result = is_complex(type.dtype) ? from_pairs(rewriter, common) : common;
  return std::move(rewriter).finish({result, all_agree});
}

Program expectation(const Collective& axis, const Type& type, Location location) {
  Rewriter rewriter;
  const Vars found = rewriter.call(agreement(axis, type, location), {rewriter.add_input(type)});
  const std::string message = fmt::format(
      "this value is taken to be uniform over axis \"{}\", but the participants disagree on a "
      "predicate, trip count or whole result that comes from it. In place of assume_uniform, make "
      "it uniform, with pmax for example",
      axis.axes[0]);
  rewriter.set_location(location);
  rewriter.add_all(kCheck({message}), {found[1]});
  return std::move(rewriter).finish({found[0]});
}

}  // namespace weft::ir
