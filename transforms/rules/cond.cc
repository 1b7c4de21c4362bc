// Rules for conditionals. Each branch is transformed, and then they are made to agree.

#include <utility>

#include "weft/core/ops/ops.h"
#include "weft/ir/dims.h"
#include "weft/transforms/rules/active_rows.h"
#include "weft/transforms/rules/families.h"
#include "weft/transforms/rules/indexed_buffers.h"
#include "weft/transforms/rules/prepare_loops.h"
#include "weft/transforms/rules/support.h"

namespace weft::detail {
namespace {

/// `transform(branch, at_least)` of each branch, with every output flagged that any of them flags.
template <class Transform>
auto transform_branches(const ir::Op& op, const Transform& transform) {
  auto results =
      each(op.programs(), [&](const ir::Program& branch) { return transform(branch, {}); });
  Mask flags = results[0].flags;
  for (const auto& result : results) flags = either(flags, result.flags);
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (results[i].flags != flags) results[i] = transform(op.programs()[i], flags);
  }
  return results;
}

Arrays bind_branches(const Array& index, const std::vector<Transformed>& branches,
                     std::span<const Array> operands) {
  return closed_cond(index,
                     each(branches, [](const Transformed& b) { return b.traced; }))(operands);
}

std::vector<Dual> jvp_cond(const ir::Op& op, std::span<const Dual> operands) {
  const Arrays inputs = interleaved(operands.subspan(1));
  const auto branches =
      transform_branches(op, [&](const ir::Program& branch, const Mask& at_least) {
        return jvp_program(branch, presence(inputs), at_least);
      });
  return paired(spread(bind_branches(operands[0].primal, branches, inputs), branches[0].flags));
}

Arrays transpose_cond(const ir::Op& op, std::span<const Array> cotangents,
                      std::span<const LinearOperand> operands) {
  const Array& index = fixed_operand(op, operands[0]);
  const Arrays inputs = transpose_inputs(operands.subspan(1), cotangents);
  const Arrays sums = sums_of(operands.subspan(1));
  const auto branches =
      transform_branches(op, [&](const ir::Program& branch, const Mask& at_least) {
        return transpose_program(branch, inputs, sums, at_least);
      });
  const Arrays results = bind_branches(index, branches, joined(inputs, sums));
  return joined(Arrays(1), spread(results, branches[0].flags));
}

/// The known part of a branch, giving the residuals of all branches: its own, and zeros for the
/// rest.
Traced with_all_residuals(const Traced& known, std::int64_t output_count, std::int64_t first_own,
                          const std::vector<ir::Type>& residual_types) {
  const auto padded_branch = [&](std::span<const Array> inputs) {
    const Arrays outputs = eval(known.program, inputs);
    Arrays residuals = joined(Arrays(first_own), from(outputs, output_count));
    residuals.resize(residual_types.size());
    return joined(before(outputs, output_count),
                  instantiated(residuals, Mask(residuals.size(), true), residual_types));
  };
  return {trace("cond", padded_branch, known.program.input_types()).program, known.captured};
}

std::vector<Partial> partial_cond(const ir::Op& op, std::span<const Partial> operands,
                                  Recorder& recorder) {
  const Array& index = operands[0].known;
  if (is_absent(index)) return record(recorder, {op, {}}, operands);
  operands = operands.subspan(1);
  const Mask unknown = unknown_flags(operands);
  auto splits = transform_branches(op, [&](const ir::Program& branch, const Mask& at_least) {
    return split_program(branch, unknown, at_least);
  });
  const Mask& unknown_results = splits[0].flags;
  const std::int64_t known_count = count_flags(inverted(unknown_results));

  std::vector<std::vector<std::int64_t>> sources;
  std::vector<std::int64_t> first_residuals;
  std::vector<ir::Type> residual_types;
  for (Split& split : splits) {
    sources.push_back(forward_residuals(split.known.program, split.residual_count));
    first_residuals.push_back(std::ssize(residual_types));
    residual_types = joined(residual_types, from(split.known.program.output_types(), known_count));
  }

  std::vector<Traced> known_parts, rests;
  for (std::size_t i = 0; i < splits.size(); ++i) {
    known_parts.push_back(
        with_all_residuals(splits[i].known, known_count, first_residuals[i], residual_types));
  }
  const Arrays inputs = known_values(operands, unknown);
  const Arrays results = closed_cond(index, known_parts)(inputs);
  for (std::size_t i = 0; i < splits.size(); ++i) {
    const Arrays seen = joined(splits[i].known.captured, inputs, before(results, known_count),
                               from(results, known_count + first_residuals[i]));
    rests.push_back({splits[i].rest, picked(seen, sources[i])});
  }
  return merged(unknown_results, results,
                record(recorder, closed_cond(index, rests), flagged(operands, unknown)));
}

/// The mapped buffers that some branch updates, each with one result that it becomes.
Updates find_updates(std::span<const ir::Program> branches, std::span<const Batched> operands) {
  Updates updates;
  Mask is_free = mapped_flags(operands), has_operand(branches[0].outputs().size());
  for (const ir::Program& branch : branches) {
    const std::vector<int> sources = find_indexed_buffers(branch).sources;
    for (int result = 0; result < std::ssize(sources); ++result) {
      const int operand = sources[result];
      if (operand == IndexedBuffers::kNone || !is_free[operand] || has_operand[result] ||
          branch.type(branch.outputs()[result]) != row_type(operands[operand])) {
        continue;
      }
      is_free[operand] = false;
      has_operand[result] = true;
      updates.emplace_back(result, operand);
    }
  }
  return updates;
}

/// Runs one branch for the rows that take it. Unless that is harmless, it is skipped if none does.
Arrays run_if_taken(const ir::Program& branch, std::span<const Batched> operands,
                    const Array& taken, const Updates& updates, const BatchAxis& axis) {
  const auto run = [&](std::span<const Array> values) {
    return run_on_active_rows(branch, as_batched(values.subspan(1), mapped_flags(operands)),
                              values[0], updates, axis, Reversible::kYes);
  };
  const Arrays values = joined(Arrays{taken}, values_of(operands));
  if (is_harmless(branch, operands, Reversible::kYes)) return run(values);

  const auto skip = [&](std::span<const Array> given) {
    Arrays results = zero_rows(branch, axis.size);
    for (const auto& [result, operand] : updates) results[result] = given[1 + operand];
    return results;
  };
  const std::vector<ir::Type> types = types_of(values);
  return closed_cond(any(taken).astype(i32),
                     std::vector{trace("vmap", skip, types), trace("vmap", run, types)})(values);
}

/// A buffer goes from branch to branch, and each updates its own rows, so that there is only one.
Arrays run_branch_of_each_row(const std::vector<ir::Program>& branches, const Array& indices,
                              std::vector<Batched> operands, const BatchAxis& axis) {
  if (axis.size == 0) return zero_rows(branches[0], 0);
  const Updates updates = find_updates(branches, operands);
  const Array clamped = clip(indices, 0, std::ssize(branches) - 1);
  Arrays results;
  for (std::int64_t i = 0; i < std::ssize(branches); ++i) {
    const Array taken = clamped == i;
    const Arrays outputs = run_if_taken(branches[i], operands, taken, updates, axis);
    for (const auto& [result, operand] : updates) operands[operand].value = outputs[result];
    results = i == 0 ? outputs : select_rows(taken, outputs, results);
    for (const auto& [result, operand] : updates) results[result] = outputs[result];
  }
  return results;
}

std::vector<Batched> batch_cond(const ir::Op& op, std::span<const Batched> operands,
                                const BatchAxis& axis) {
  const auto& [index, varies] = operands[0];
  if (varies) {
    if (auto results = batch_without_unchanged(op, operands, axis)) return *std::move(results);
    for (const ir::Program& branch : op.programs()) refuse_collectives(branch, axis);
    const Arrays results = run_branch_of_each_row(each(op.programs(), with_direct_access), index,
                                                  from(operands, 1), axis);
    return as_batched(results, Mask(results.size(), true));
  }
  operands = operands.subspan(1);
  const auto branches =
      transform_branches(op, [&](const ir::Program& branch, const Mask& at_least) {
        return batch_program(branch, axis, mapped_flags(operands), at_least);
      });
  return as_batched(bind_branches(index, branches, values_of(operands)), branches[0].flags);
}

}  // namespace

void add_cond_rules(Rules& rules) {
  rules.jvp.add(ir::kCond, jvp_cond);
  rules.partial.add(ir::kCond, partial_cond);
  rules.transpose.add(ir::kCond, transpose_cond);
  rules.batch.add(ir::kCond, batch_cond);
}

}  // namespace weft::detail
