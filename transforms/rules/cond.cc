// Rules for conditionals. Each branch is transformed, and then they are made to agree.

#include <utility>

#include "weft/core/ops/ops.h"
#include "weft/ir/dims.h"
#include "weft/transforms/rules/active_rows.h"
#include "weft/transforms/rules/families.h"
#include "weft/transforms/rules/indexed_buffers.h"
#include "weft/transforms/rules/prepare_loops.h"
#include "weft/transforms/rules/settled_flags.h"
#include "weft/transforms/rules/support.h"

namespace weft::detail {
namespace {

/// `transform(branch, at_least)` of each branch, with every output flagged that any of them flags.
template <class Transform>
auto transform_branches(const SettledFlags& memory, const ir::Op& op, std::size_t outputs,
                        const Transform& transform) {
  Mask flags = memory.recalled(Mask(outputs));
  auto results =
      each(op.programs(), [&](const ir::Program& branch) { return transform(branch, flags); });
  for (const auto& result : results) flags = either(flags, result.flags);
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (results[i].flags != flags) results[i] = transform(op.programs()[i], flags);
  }
  memory.remember(flags);
  return results;
}

std::size_t output_count(const ir::Op& op) { return op.programs()[0].outputs().size(); }

Arrays bind_branches(const Array& index, const std::vector<Transformed>& branches,
                     std::span<const Array> operands) {
  return closed_cond(index,
                     each(branches, [](const Transformed& b) { return b.traced; }))(operands);
}

std::vector<Dual> jvp_cond(const ir::Op& op, std::span<const Dual> operands) {
  const Arrays inputs = interleaved(operands.subspan(1));
  const auto branches = transform_branches({"jvp", op, presence(inputs)}, op, 2 * output_count(op),
                                           [&](const ir::Program& branch, const Mask& at_least) {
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
      transform_branches({transposition_with(presence(joined(inputs, sums))), op, {}}, op,
                         sums.size(), [&](const ir::Program& branch, const Mask& at_least) {
                           return transpose_program(branch, inputs, sums, at_least);
                         });
  const Arrays results = bind_branches(index, branches, joined(inputs, sums));
  return joined(Arrays(1), spread(results, branches[0].flags));
}

/// Branches must have results of the same types, so the known part of each gives the residuals of
/// all: its own, and zeros in the places of the others'. With residuals a and b, the two branches
/// give (results, a, 0) and (results, 0, b).
struct SharedResiduals {
  std::vector<ir::Type> types;
  /// By branch: where its own begin.
  std::vector<std::int64_t> starts;
};

/// Residuals are the outputs after the first `result_count`.
SharedResiduals share_residuals(const std::vector<Split>& branches, std::int64_t result_count) {
  SharedResiduals shared;
  for (const Split& branch : branches) {
    shared.starts.push_back(std::ssize(shared.types));
    shared.types = joined(shared.types, from(branch.known.program.output_types(), result_count));
  }
  return shared;
}

/// The known part of a branch, with zeros around its residuals.
Traced with_all_residuals(const Traced& known, std::int64_t result_count,
                          const SharedResiduals& shared, std::size_t branch) {
  const auto padded_branch = [&](std::span<const Array> inputs) {
    const Arrays outputs = eval(known.program, inputs);
    Arrays residuals = joined(Arrays(shared.starts[branch]), from(outputs, result_count));
    residuals.resize(shared.types.size());
    return joined(before(outputs, result_count),
                  instantiated(residuals, Mask(residuals.size(), true), shared.types));
  };
  return {trace("cond", padded_branch, known.program.input_types()).program, known.captured};
}

/// One cond becomes two with the same index. The known one runs now, and gives the residuals that
/// the other, which is recorded, needs.
std::vector<Partial> partial_cond(const ir::Op& op, std::span<const Partial> operands,
                                  Recorder& recorder) {
  const Array& index = operands[0].known;
  if (is_absent(index)) return record(recorder, {op, {}}, operands);
  operands = operands.subspan(1);

  // 1. Split each branch. A result is unknown if it is in any of them.
  const Mask unknown = unknown_flags(operands);
  auto splits = transform_branches({"partial", op, unknown}, op, output_count(op),
                                   [&](const ir::Program& branch, const Mask& at_least) {
                                     return split_program(branch, unknown, at_least);
                                   });
  const Mask& is_result_unknown = splits[0].flags;
  const std::int64_t known_count = count_flags(inverted(is_result_unknown));

  // 2. A residual that is an operand or a result anyway need not be given again.
  std::vector<std::vector<std::int64_t>> sources;
  sources.reserve(splits.size());
  for (Split& split : splits) {
    sources.push_back(forward_residuals(split.known.program, split.residual_count));
  }

  // 3. Run the known cond.
  const SharedResiduals shared = share_residuals(splits, known_count);
  std::vector<Traced> known_parts, unknown_parts;
  for (std::size_t i = 0; i < splits.size(); ++i) {
    known_parts.push_back(with_all_residuals(splits[i].known, known_count, shared, i));
  }
  const Arrays known_operands = known_values(operands, unknown);
  const Arrays outputs = closed_cond(index, known_parts)(known_operands);
  const Arrays known_results = before(outputs, known_count);

  // 4. Record the unknown cond, in which each branch captures its own residuals.
  for (std::size_t i = 0; i < splits.size(); ++i) {
    const Arrays inputs = joined(splits[i].known.captured, known_operands);
    const Arrays own_outputs = joined(known_results, from(outputs, known_count + shared.starts[i]));
    unknown_parts.push_back({splits[i].rest, picked(joined(inputs, own_outputs), sources[i])});
  }
  return merged(is_result_unknown, known_results,
                record(recorder, closed_cond(index, unknown_parts), flagged(operands, unknown)));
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
/// The other rows then get the same results either way, which shows that no row depends on another.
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
  const auto run_or_skip_each = [&](std::span<const Array> given) {
    const Arrays outputs = run(given);
    Arrays results = select_rows(given[0], outputs, skip(given));
    for (const auto& [result, operand] : updates) results[result] = outputs[result];
    return results;
  };
  const std::vector<ir::Type> types = types_of(values);
  return closed_cond(
      any(taken).astype(i32),
      std::vector{trace("vmap", skip, types), trace("vmap", run_or_skip_each, types)})(values);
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
      transform_branches({"vmap " + axis.name, op, mapped_flags(operands)}, op, output_count(op),
                         [&](const ir::Program& branch, const Mask& at_least) {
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
