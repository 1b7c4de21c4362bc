// A value is a *share* if the true one is its sum over the rows. Shares may be moved and added to
// each other. They are never multiplied, which could turn a share of 0 into NaN.
#include "weft/lowering/passes/sums_over_rows.h"

#include <algorithm>
#include <cstdint>
#include <vector>

#include "weft/ir/analysis/idle_rows.h"
#include "weft/ir/analysis/kinds.h"
#include "weft/ir/passes/in_place.h"
#include "weft/ir/primitives.h"
#include "weft/ir/unwritten.h"

namespace weft::lowering {
namespace {

/// Zeros are their own sum, so they are both whole and shares.
enum class Kind : std::uint8_t { kZeros, kWhole, kShare };
using Kinds = std::vector<Kind>;
using enum Kind;

/// What can stand for either value, as the two sides of a select must.
std::optional<Kind> common_kind(Kind a, Kind b) {
  if (a == kZeros || b == kZeros || a == b) return std::max(a, b);
  return std::nullopt;
}

/// The operands whose elements the op only moves or adds.
detail::Mask summands_of(const ir::Op& op, std::size_t count) {
  detail::Mask flags(count, op.family() == ir::Family::kShape || op.is(ir::kAdd) ||
                                op.is(ir::kSub) || op.is(ir::kNeg) || op.is(ir::kReduceSum) ||
                                op.is(ir::kCumSum));
  if (op.is(ir::kGather)) flags[0] = true;
  if (op.is(ir::kScatterAdd) || op.is(ir::kScatterSet)) flags[0] = flags[1] = true;
  if (op.is(ir::kSelect)) flags[1] = flags[2] = true;
  return flags;
}

/// The most that the op asks of whoever cuts its labels.
ir::Role role_along(const ir::OpLabels& labels, const ir::Cut& cut) {
  ir::Role role = ir::Role::kPasses;
  for (const ir::Label& label : detail::flagged(labels.labels, cut.labels)) {
    const bool can_cut =
        label.units % cut.units == 0 && (!label.combiner || label.combiner == &ir::kAdd);
    role = std::max(role, can_cut ? label.role : ir::Role::kWhole);
  }
  return role;
}

std::optional<Kind> kind_of_result(const ir::Equation& equation, const ir::OpLabels& labels,
                                   const ir::Cut& cut, Kinds operands) {
  const ir::Op& op = equation.op;
  const ir::Role role = role_along(labels, cut);
  if (role > ir::Role::kFolded) return std::nullopt;
  if (ir::is_zero_constant(&equation) || op.is(ir::kUnwritten)) return kZeros;
  const auto is_share = [](Kind kind) { return kind == kShare; };
  if (role == ir::Role::kFolded) {
    // Each row would add the array of a scatter once more.
    if (ir::is_scatter(op) && std::exchange(operands[0], kZeros) == kWhole) return std::nullopt;
    const bool has_rows = cut.axis_in(labels.results[0]) >= 0;
    if (has_rows || detail::count_flags(cut.labels) > 1 || std::ranges::any_of(operands, is_share))
      return std::nullopt;
    return kShare;
  }

  const detail::Mask is_summand = summands_of(op, operands.size());
  if (std::ranges::any_of(detail::flagged(operands, detail::inverted(is_summand)), is_share))
    return std::nullopt;
  std::optional<Kind> kind = detail::count_flags(is_summand) > 0 ? kZeros : kWhole;
  for (const Kind summand : detail::flagged(operands, is_summand)) {
    if (kind) kind = common_kind(*kind, summand);
  }
  return kind == kShare && detail::count_flags(cut.labels) > 0 ? std::nullopt : kind;
}

std::optional<Kinds> through_control(const ir::Op& op, const ir::OpLabels& labels,
                                     const ir::Cut& cut, const Kinds& operands);

/// The kinds of the outputs of one of the op's programs.
std::optional<Kinds> through_program(const ir::Op& op, std::size_t which,
                                     const ir::OpLabels& outer_labels, const ir::Cut& outer_cut,
                                     const Kinds& inputs) {
  const ir::Program& program = op.programs()[which];
  const ir::ProgramLabels& labels = outer_labels.programs[which];
  const ir::Cut cut = ir::cut_in_program(op, which, outer_labels, outer_cut);
  const auto has_rows_twice = [&](const Dims& array) {
    return std::ranges::count_if(array, [&](std::int64_t label) { return cut.cuts(label); }) > 1;
  };
  if (std::ranges::any_of(labels.vars, has_rows_twice)) return std::nullopt;

  Kinds kinds(program.var_count());
  for (std::size_t i = 0; i < inputs.size(); ++i) kinds[program.inputs()[i]] = inputs[i];
  for (std::size_t i = 0; i < program.equations().size(); ++i) {
    const ir::Equation& equation = program.equations()[i];
    const ir::OpLabels& own = labels.equations[i];
    const ir::Cut own_cut = ir::cut_in_equation(equation, own, labels, cut);
    std::optional<Kinds> results = detail::picked(kinds, equation.inputs);
    if (!equation.op.programs().empty()) {
      results = through_control(equation.op, own, own_cut, *results);
    } else if (!equation.op.is(ir::kBarrier)) {
      const std::optional<Kind> kind = kind_of_result(equation, own, own_cut, *results);
      results = kind ? std::optional(Kinds(equation.outputs.size(), *kind)) : std::nullopt;
    }
    if (!results) return std::nullopt;
    for (std::size_t k = 0; k < results->size(); ++k) kinds[equation.outputs[k]] = (*results)[k];
  }
  return detail::picked(kinds, program.outputs());
}

/// Makes each of `kinds` stand for one of `others` too, and tells whether they all can.
bool widen(std::span<Kind> kinds, const std::optional<Kinds>& others) {
  for (std::size_t i = 0; others && i < kinds.size(); ++i) {
    const std::optional<Kind> common = common_kind(kinds[i], (*others)[i]);
    if (!common) return false;
    kinds[i] = *common;
  }
  return others.has_value();
}

bool has_test_for_each_row(const ir::Op& loop, const ir::OpLabels& labels, const ir::Cut& cut,
                           const Kinds& inputs) {
  if (!loop.is(ir::kWhile)) return true;
  if (ir::leaves_idle_rows_alone(loop)) return std::ranges::count(inputs, kShare) == 0;
  const std::optional<Kinds> answer = through_program(loop, 0, labels, cut, inputs);
  return answer && answer->front() != kShare;
}

std::optional<Kinds> through_control(const ir::Op& op, const ir::OpLabels& labels,
                                     const ir::Cut& cut, const Kinds& operands) {
  if (op.is(ir::kCond)) {
    Kinds results(labels.results.size(), kZeros);
    for (std::size_t which = 0; which < op.programs().size(); ++which) {
      if (!widen(results, through_program(op, which, labels, cut, detail::from(operands, 1))))
        return std::nullopt;
    }
    return operands[0] == kShare ? std::nullopt : std::optional(results);
  }
  if (!ir::is_loop(op)) return std::nullopt;
  const std::size_t carries = labels.results.size(), body = op.programs().size() - 1;
  Kinds inputs = operands;
  for (Kinds before; before != inputs;) {
    before = inputs;
    if (!widen(std::span(inputs).last(carries), through_program(op, body, labels, cut, before)))
      return std::nullopt;
  }
  if (!has_test_for_each_row(op, labels, cut, inputs)) return std::nullopt;
  return detail::from(inputs, std::ssize(inputs) - std::ssize(labels.results));
}

}  // namespace

// A sum may start from any value, which one row then takes. So the carries first count as zeros,
// and those that become no shares are then checked as they are.
std::optional<detail::Mask> find_sums_over_rows(const ir::Op& loop, const ir::OpLabels& labels,
                                                const ir::Cut& cut) {
  const std::size_t constants = labels.operands.size() - labels.results.size();
  Kinds operands(labels.operands.size(), kZeros);
  std::fill_n(operands.begin(), constants, kWhole);
  const std::optional<Kinds> results = through_control(loop, labels, cut, operands);
  if (!results) return std::nullopt;
  const detail::Mask is_sum = detail::each(*results, [](Kind kind) { return kind == kShare; });
  for (std::size_t i = 0; i < is_sum.size(); ++i)
    operands[constants + i] = is_sum[i] ? kShare : kWhole;
  return through_control(loop, labels, cut, operands) ? std::optional(is_sum) : std::nullopt;
}

}  // namespace weft::lowering
