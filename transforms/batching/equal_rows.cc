#include "weft/transforms/batching/equal_rows.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "weft/ir/passes/check_claims.h"
#include "weft/ir/passes/rewriter.h"
#include "weft/ir/uniform.h"
#include "weft/transforms/batching/axes.h"
#include "weft/transforms/rules/nested.h"
#include "weft/transforms/rules/support.h"

namespace weft::detail {
namespace {

ir::Collective collective_over(const BatchAxis& axis) { return {{axis.name}, {}, axis.size}; }

Array first_row(const Array& rows) {
  const ir::Type row = row_type({rows, true});
  if (rows.shape()[0] == 0) return zeros_of(row);
  return strict::reshape(strict::slice_axis(rows, 0, 0, 1), row.shape);
}

/// Runs one of the programs of check_claims.h.
std::vector<Batched> compared(decltype(ir::agreement)& comparison, const Array& rows,
                              const BatchAxis& axis) {
  const Batched x{strict::stop_gradient(rows), true};
  const ir::Program program =
      comparison(collective_over(axis), row_type(x), current_site().location);
  return batch_flat(evaluator_of(program), {x}, axis);
}

ir::Program program_of(const ir::Op& op, std::span<const Batched> operands) {
  ir::Rewriter rewriter;
  rewriter.set_location(current_site().location);
  ir::Vars results = rewriter.add_all(op, rewriter.add_inputs(each(operands, row_type)));
  return std::move(rewriter).finish(std::move(results));
}

/// Groups that cover several axes leave no trace in the ops that they become. So the others are
/// told with a claim.
Array claimed_over_other_axes(const ir::Op& op, Array result, const std::string& own) {
  if (op.family() != ir::Family::kCollective) return result;
  const std::vector<std::string>& axes = op.as<ir::Collective>().axes;
  if (std::ranges::count(axes, own) == 0) return result;
  for (const std::string& name : axes) {
    if (name != own)
      result = bind_one(ir::kAssumeUniform({{name}, {}, *find_axis(name)}), {result});
  }
  return result;
}

}  // namespace

bool EqualRows::concerns(const ir::Op& op, std::span<const Batched> operands) const {
  if (axis_.name.empty()) return false;
  const auto is_known = [&](const Batched& x) {
    return x.mapped && known_.contains(Access::node(x.value));
  };
  return std::ranges::any_of(operands, is_known) || ir::can_presume(op);
}

std::vector<Batched> EqualRows::follow(const ir::Op& op, std::span<const Batched> operands,
                                       const std::function<std::vector<Batched>()>& apply_rule) {
  const ir::Variations given = each(operands, [&](const Batched& x) { return variation_of(x); });
  std::optional<ir::Program> checked;
  if (ir::first_wait_in(op, axis_.name)) {
    checked = ir::with_predicates_checked(program_of(op, operands), given, collective_over(axis_));
  }
  std::vector<Batched> results =
      checked ? batch_flat(evaluator_of(*checked), joined(operands), axis_) : apply_rule();
  const ir::Variations after =
      ir::variations_after(op, current_site().location, given, results.size(), axis_.name);
  for (std::size_t i = 0; i < results.size(); ++i) {
    Array& value = results[i].value;
    if (after[i].is_claimed()) value = claimed_over_other_axes(op, value, axis_.name);
    note(results[i], after[i]);
  }
  return results;
}

Batched EqualRows::unmapped_if_equal(const Batched& x) const {
  const ir::Variation variation = variation_of(x);
  if (!variation.is_presumed()) return x;
  const SiteScope claim({"assume_uniform", variation.origin});
  return {variation.is_claimed() ? checked_first_row(x.value, axis_) : first_row(x.value), false};
}

ir::Variation EqualRows::variation_of(const Batched& x) const {
  const auto found = x.mapped ? known_.find(Access::node(x.value)) : known_.end();
  return found == known_.end() ? ir::Variation::of_split(x.mapped) : found->second;
}

void EqualRows::note(const Batched& x, const ir::Variation& variation) {
  if (!x.mapped || !(variation.is_presumed() || variation.classes)) return;
  // An op may give back its operand, of which more may be known already.
  if (variation.kind <= variation_of(x).kind) known_[Access::node(x.value)] = variation;
}

Array checked_first_row(const Array& rows, const BatchAxis& axis) {
  compared(ir::expectation, rows, axis);
  return first_row(rows);
}

bool rows_agree(const Array& rows) {
  return compared(ir::agreement, rows, {rows.shape()[0], "rows"})[1].value.item<bool>();
}

}  // namespace weft::detail
