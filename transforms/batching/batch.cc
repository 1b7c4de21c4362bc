// Batching: each array stands for a row of a batch, and each op is applied to all rows at once.

#include <algorithm>
#include <utility>

#include "weft/base/fail.h"
#include "weft/ir/analysis/motion.h"
#include "weft/ir/dims.h"
#include "weft/ir/primitives.h"
#include "weft/transforms/batching/axes.h"
#include "weft/transforms/batching/equal_rows.h"
#include "weft/transforms/interpreter.h"
#include "weft/transforms/rules/support.h"
#include "weft/transforms/rules/tables.h"
#include "weft/transforms/rules/user.h"

namespace weft::detail {
namespace {

bool uses_axis(const ir::Op& op, const std::string& name) {
  const auto is_among = [&](std::span<const std::string> names) {
    return std::ranges::find(names, name) != names.end();
  };
  if (op.family() == ir::Family::kCollective) return is_among(op.as<ir::Collective>().axes);
  if (op.is(ir::kPmap) && op.as<ir::Pmap>().axis_name == name) return false;
  return std::ranges::any_of(
      op.programs(), [&](const ir::Program& program) { return is_among(program.free_axes()); });
}

std::vector<ir::Type> row_types(std::span<const Batched> values) {
  std::vector<ir::Type> types;
  types.reserve(values.size());
  for (const Batched& value : values) types.push_back(row_type(value));
  return types;
}

/// The results for a batch of no rows. Rules need not care that an empty axis cannot be indexed or
/// split into groups.
std::vector<Batched> no_rows(const ir::Op& op, std::span<const Batched> operands) {
  std::vector<Batched> results;
  for (const ir::Type& type : op.result_types(row_types(operands))) {
    results.push_back({zeros_of({type.dtype, ir::inserted(type.shape, 0, 0)}), true});
  }
  return results;
}

class BatchInterpreter final : public Interpreter<Batched> {
 public:
  explicit BatchInterpreter(BatchAxis axis)
      : Interpreter("vmap", InterpreterKind::kBuiltIn), axis_(std::move(axis)) {}

  const EqualRows& equal_rows() const { return equal_rows_; }

 private:
  Batched lift(const Array& constant) override { return {constant, false}; }
  ir::Type type_of(const Batched& x) override { return row_type(x); }
  const Array* lower(const Batched& x) override { return x.mapped ? nullptr : &x.value; }

  bool intercepts(const ir::Op& op) override {
    return (!axis_.name.empty() && uses_axis(op, axis_.name)) ||
           (axis_.repeats_awaited_ops && ir::has_awaited_ops(op));
  }

  std::vector<Batched> apply(const ir::Op& op, std::span<const Batched> operands) override {
    if (!equal_rows_.concerns(op, operands)) return apply_rule(op, operands);
    return equal_rows_.follow(op, operands, [&] { return apply_rule(op, operands); });
  }

  std::vector<Batched> apply_rule(const ir::Op& op, std::span<const Batched> operands) {
    if (axis_.size == 0 && op.programs().empty() && !intercepts(op)) return no_rows(op, operands);
    if (is_user_defined(op)) return batch_user(op, operands, axis_);
    const BatchRule* rule = rules().batch.find(op.primitive());
    if (!rule) fail("`{}` has no rule for vmap: use sequential_map", op.name());
    return (*rule)(op, operands, axis_);
  }

  BatchAxis axis_;
  EqualRows equal_rows_{axis_};
};

}  // namespace

std::vector<Batched> batch_flat(const FlatFunction& f, std::vector<Batched> inputs,
                                const BatchAxis& axis,
                                const std::function<Mask()>& wanted_unmapped) {
  const AxisScope scope(axis.name, axis.size);
  for (Batched& input : inputs) input.value = with_weakness(std::move(input.value), false);
  BatchInterpreter interpreter(axis);
  std::vector<Batched> results = interpreter.run_flat(f, std::move(inputs));
  if (!wanted_unmapped) return results;
  for (const std::int64_t i : flagged_positions(wanted_unmapped())) {
    results[i] = interpreter.equal_rows().unmapped_if_equal(results[i]);
  }
  return results;
}

}  // namespace weft::detail
