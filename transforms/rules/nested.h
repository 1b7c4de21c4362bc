// The transformations as functions from program to program, for the rules of ops that have nested
// programs. Each traces the flat transformation of `eval`. Internal.
//
// Tangents and cotangents are often absent. The lists here keep a place for each of them, so that a
// position means the same before and after; the programs have only those that are present.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "weft/base/lists.h"
#include "weft/transforms/rules/tables.h"
#include "weft/transforms/staging/closed_op.h"

namespace weft::detail {

struct Transformed {
  Traced traced;
  /// Which outputs are present, or under batching which are mapped.
  Mask flags;
};

Mask presence(std::span<const Array> arrays);
FlatFunction evaluator_of(const ir::Program& program);

/// Traces a function that takes absent arrays in place of the inputs that are not `present`, and
/// that may give some.
Transformed trace_sparse(const FlatFunction& f, std::span<const ir::Type> types,
                         const Mask& present);
/// The same for inputs that have the types of these arrays, and are absent where they are.
Transformed trace_sparse(const FlatFunction& f, std::span<const Array> like);
/// Replaces the absent arrays that are flagged with zeros. `flags` may be the shorter.
Arrays instantiated(Arrays arrays, const Mask& flags, std::span<const ir::Type> types);

// In the functions below, the outputs flagged in `at_least`, which may be empty, come out flagged.

// Forward mode, on lists in which each primal is followed by its tangent.

Arrays interleaved(std::span<const Dual> duals);
std::vector<Dual> paired(std::span<const Array> arrays);

/// Each item twice: what holds for a primal holds for its tangent.
template <class List>
VectorOf<List> doubled(const List& list) {
  VectorOf<List> twice;
  for (const auto& item : list) twice.insert(twice.end(), 2, item);
  return twice;
}

Transformed jvp_program(const ir::Program& program, const Mask& present, const Mask& at_least = {});

/// For an op of the family of calls. The results come from the op as it was, and their tangents
/// from a program of their own, which `run` is to apply to the inputs that are not absent.
std::vector<Dual> jvp_with_results_of_op(
    const ir::Op& op, std::span<const Dual> operands,
    const std::function<Arrays(const Traced&, const Arrays& inputs)>& run);

// Transposition.

/// The operands, absent where they are linear, and then the results' cotangents.
Arrays transpose_inputs(std::span<const LinearOperand> operands, std::span<const Array> cotangents);
/// `transpose_flat` on such a list.
Arrays transpose_on(const ir::Program& program, std::span<const Array> inputs);
/// For each operand the sum of cotangents that it has been given, or an absent array.
Arrays sums_of(std::span<const LinearOperand> operands);
/// The program from such a list, and then the sums, to the operands' cotangents.
Transformed transpose_program(const ir::Program& program, const Arrays& inputs, const Arrays& sums,
                              const Mask& at_least = {});

// Batching.

Mask mapped_flags(std::span<const Batched> operands);
Arrays values_of(std::span<const Batched> operands);
std::vector<Batched> as_batched(std::span<const Array> values, const Mask& mapped);
/// The values, with a batch axis for each that is flagged or mapped already.
Arrays mapped_where(std::span<const Batched> values, const Mask& flags, std::int64_t size);
/// `batch_flat`, with every result mapped.
Arrays run_on_all_rows(const FlatFunction& f, std::vector<Batched> inputs, const BatchAxis& axis);

Transformed batch_program(const ir::Program& program, const BatchAxis& axis, const Mask& mapped,
                          const Mask& at_least = {});

// Partial evaluation.

struct Split {
  /// From the known inputs to the known outputs, and then the residuals.
  Traced known;
  /// From the residuals and the unknown inputs to the unknown outputs.
  ir::Program rest;
  /// Which outputs are unknown.
  Mask flags;
  std::int64_t residual_count;
};
Split split_program(const ir::Program& program, const Mask& unknown, const Mask& at_least = {});

/// The known part with its known outputs alone.
Traced without_residuals(const Split& split);

Mask unknown_flags(std::span<const Partial> operands);
/// The values of the operands that are not flagged.
Arrays known_values(std::span<const Partial> operands, const Mask& unknown);
std::vector<Partial> as_known(std::span<const Array> values);

/// The last `count` outputs of `known` are residuals. This drops those that are one of its inputs
/// or earlier outputs anyway, and gives each residual's position in the list of the new program's
/// inputs and outputs. So (x, w) -> (y, w, r) with two residuals becomes (x, w) -> (y, r), and the
/// positions are 1 and 3. Positions flagged in `barred`, which may be empty, are never given.
std::vector<std::int64_t> forward_residuals(ir::Program& known, std::int64_t count,
                                            const Mask& barred = {});

/// The variables for values, capturing those that are known.
std::vector<ir::Var> variables_of(Recorder& recorder, std::span<const Partial> values);
/// Records an op, and gives its results as unknown values.
std::vector<Partial> record(Recorder& recorder, const ClosedOp& op,
                            std::span<const Partial> operands);
/// The results of a split op: from `unknown` where they are flagged, and from `known` elsewhere.
std::vector<Partial> merged(const Mask& flags, std::span<const Array> known,
                            std::span<const Partial> unknown);

}  // namespace weft::detail
