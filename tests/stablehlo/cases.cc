#include "tests/stablehlo/cases.h"

#include <cmath>
#include <limits>
#include <optional>

#include <fmt/format.h>

#include "tests/lowering/elementwise_cases.h"
#include "weft/base/lists.h"
#include "weft/ir/passes/rewriter.h"

namespace weft::testing {
namespace {

using detail::Arrays, detail::each;

ir::Program without_callbacks(const ir::Program& program) {
  return ir::replace_equations(program, [](ir::Rewriter&, const ir::Op& op, const ir::Vars&) {
    return op.is(ir::kCallback) ? std::optional(ir::Vars()) : std::nullopt;
  });
}

/// The results serve as their own cotangents.
ir::Program gradient_of(const ir::Program& program, const Arrays& inputs) {
  return make_ir([&](const Arrays& x) {
    const auto [y, pull_back] = vjp([&](const Arrays& v) { return eval(program, v); }, x);
    return pull_back(y);
  })(inputs);
}

/// XLA flushes subnormal numbers, and near their zeros the gamma functions have absolute errors.
Tolerance tolerance_of(const lowering::Instance& instance) {
  const auto steps = static_cast<double>(lowering::tolerance(instance));
  const double error = steps == 0 ? 0 : steps * spacing(instance.result);
  const double least = instance.result == f64 ? std::numeric_limits<double>::min()
                                              : std::numeric_limits<float>::min();
  return {error, instance.op.is(ir::kPolygamma) || instance.op.is(ir::kLgamma) ? error : least};
}

/// Floats are followed by some between -30 and 30, for each piece of a function's formula. They are
/// so many that XLA may call its libraries.
Array with_sweep(const Array& edges) {
  if (!is_float(edges.dtype())) return edges;
  std::vector<double> sweep;
  for (int i = -2048; i < 2048; ++i) sweep.push_back(std::sinh((i + 0.3) / 500));
  return concatenate({edges, array(sweep).astype(edges.dtype())});
}

ExportCase elementwise_case(const ir::Primitive* primitive) {
  ir::ProgramBuilder builder;
  ir::Vars outputs;
  Arrays inputs;
  std::vector<Tolerance> tolerances;
  for (const lowering::Instance& instance : lowering::instances_of(primitive)) {
    ir::Vars operands;
    for (const lowering::Column& column : lowering::operand_columns(instance)) {
      const Array edges = detail::copy_from_host(column.type, column.bytes.data());
      inputs.push_back(instance.operands.size() == 1 ? with_sweep(edges) : edges);
      operands.push_back(builder.add_input(inputs.back().type()));
    }
    outputs.push_back(builder.add(instance.op, operands, {})[0]);
    tolerances.push_back(tolerance_of(instance));
  }
  const ir::Program program = std::move(builder).build(outputs);
  return {primitive->name(), program, inputs, evaluate_program(program, inputs), tolerances, true};
}

bool agree(double got, double wanted, Tolerance tolerance, bool has_signed_zeros) {
  if (got == wanted) return !has_signed_zeros || std::signbit(got) == std::signbit(wanted);
  if (!std::isfinite(wanted)) return std::isnan(got) && std::isnan(wanted);
  return std::abs(got - wanted) <= tolerance.atol + tolerance.rtol * std::abs(wanted);
}

}  // namespace

ExportCase random_case(std::uint64_t seed) {
  using enum Flavour;
  constexpr Flavour kFlavours[] = {kMixed, kNonFinite, kPatterns, kMixed, kSmooth};
  const std::uint64_t kind = seed % std::size(kFlavours);
  const RandomProgram subject =
      random_program(seed / std::size(kFlavours), kFlavours[kind], kMaxSteps, {},
                     kind == 3 ? kWithComplex : Extensions());
  const bool is_gradient = subject.flavour == kSmooth;
  ir::Program program = without_callbacks(subject.program);
  if (is_gradient) program = gradient_of(program, subject.inputs);
  const Arrays expected = evaluate_program(program, subject.inputs);
  const std::vector<double> errors = is_gradient ? rounding_errors(expected) : subject.tolerances;
  return {fmt::format("seed_{}", seed), program, subject.inputs, expected,
          each(errors, [](double error) { return Tolerance{0, error}; })};
}

std::vector<ExportCase> elementwise_cases() {
  return each(lowering::elementwise_primitives(), elementwise_case);
}

Fault fault_in(const Arrays& results, const ExportCase& subject) {
  if (results.size() != subject.expected.size())
    return fmt::format("it has {} results", results.size());
  std::string faults;
  for (std::size_t k = 0; k < results.size(); ++k) {
    const Array &result = results[k], &expected = subject.expected[k];
    if (!is_inexact(expected.dtype()) || result.type() != expected.type()) {
      if (const Fault fault = compare("it", {result}, {expected}, {0})) {
        faults += fmt::format("\n  result {}: {}", k, *fault);
      }
      continue;
    }
    const std::vector<double> got = floats_of(result), wanted = floats_of(expected);
    for (std::size_t i = 0; i < got.size(); ++i) {
      if (agree(got[i], wanted[i], subject.tolerances[k], subject.has_signed_zeros)) continue;
      faults +=
          fmt::format("\n  result {}, {}: number {} is {}, not {} (tolerance {:.2g})", k,
                      format_as(expected.type()), i, got[i], wanted[i], subject.tolerances[k].atol);
      break;
    }
  }
  return faults.empty() ? Fault() : faults;
}

}  // namespace weft::testing
