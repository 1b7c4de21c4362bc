// What the built-in transformations know about each primitive. The files in rules/ fill the tables.
// Reverse mode has no rules of its own: it is jvp, then partial evaluation, then transposition.
// Internal.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "weft/base/lists.h"
#include "weft/core/bind.h"
#include "weft/core/trace/trace.h"
#include "weft/ir/rule_table.h"

namespace weft::detail {

// Forward mode.

/// A tangent has its primal's type. It is absent if it is known to be zero, as any integer's is.
struct Dual {
  Array primal, tangent;
};
/// Called only if some operand has a tangent.
using JvpRule = std::function<std::vector<Dual>(const ir::Op&, std::span<const Dual>)>;

std::vector<Dual> jvp_flat(const FlatFunction& f, std::vector<Dual> inputs);
/// Whether the next transformation to see an op on this array is forward mode.
bool is_jvp_tracer(const Array& array);
/// Whether the array is a plain value, or has only tangents attached to one.
bool is_traced_only_by_jvp(const Array& array);

// Partial evaluation: what depends only on known values is computed, and the rest is recorded.

/// Known, or else (with `known` absent) a variable of the program being recorded.
struct Partial {
  Array known;
  ir::Var var = -1;
};
/// Only primitives with nested programs need one, to split them. Called if some operand is unknown.
using PartialRule =
    std::function<std::vector<Partial>(const ir::Op&, std::span<const Partial>, Recorder&)>;

struct PartialResult {
  /// For each output its value, or absent if it is unknown.
  Arrays known;
  /// From the residuals (`captured`) and the unknown inputs to the unknown outputs.
  Traced rest;
};
/// An absent input is unknown. Outputs flagged in `force_unknown`, which may be empty, come from
/// `rest` even if they are known.
PartialResult partial_flat(const FlatFunction& f, std::span<const Array> inputs,
                           std::span<const ir::Type> types, const Mask& force_unknown);
/// One more unknown input, after all others, for the partial evaluation that `tracer` belongs to.
Array add_unknown_beside(const Array& tracer, const ir::Type& type);

// Transposition.

/// An operand of a linear equation. `value` is absent for those in which the equation is linear.
struct LinearOperand {
  Array value;
  ir::Type type;
  /// The sum of a buffer's cotangents so far, perhaps in a wider dtype. An op whose nested programs
  /// read only a little of the buffer may be given it, and gives it back with its own added.
  Array sum = {};
  bool is_linear() const { return is_absent(value); }
};
/// From the results' cotangents to one for each operand. An absent cotangent is zero. Called only
/// if some cotangent is present.
using TransposeRule = std::function<Arrays(const ir::Op&, std::span<const Array> cotangents,
                                           std::span<const LinearOperand>)>;

/// Transposes a program that is linear in its absent inputs, giving a cotangent or an absent array
/// for each input. Equations that depend on no linear input are computed first. An input that has
/// an array in `sums`, which may be the shorter, gets its cotangent added to that, in that dtype.
Arrays transpose_flat(const ir::Program& program, std::span<const Array> inputs,
                      std::span<const Array> cotangents, std::span<const Array> sums = {});

// Batching.

/// A mapped value has the batch as its leading axis. The compiler folds the transposes that this
/// costs into the kernels around them.
struct Batched {
  Array value;
  bool mapped = false;
};
struct BatchAxis {
  std::int64_t size;
  /// Empty if collectives cannot refer to it.
  std::string name;
  /// Whether it stands for a loop of the user's, so that an op that is awaited happens for each
  /// row even if its operands are the same in all.
  bool repeats_awaited_ops = false;
};
/// Called if some operand is mapped, or if the op or a program in it uses the axis's name or is to
/// be repeated.
using BatchRule =
    std::function<std::vector<Batched>(const ir::Op&, std::span<const Batched>, const BatchAxis&)>;

/// `wanted_unmapped` is called once `f` has run. The results that it flags come out unmapped also
/// if their rows are only presumed to be equal (ir/analysis/variation.h).
std::vector<Batched> batch_flat(const FlatFunction& f, std::vector<Batched> inputs,
                                const BatchAxis& axis,
                                const std::function<Mask()>& wanted_unmapped = {});

struct Rules {
  ir::RuleTable<JvpRule> jvp;
  ir::RuleTable<PartialRule> partial;
  ir::RuleTable<TransposeRule> transpose;
  ir::RuleTable<BatchRule> batch;
};

const Rules& rules();

}  // namespace weft::detail
