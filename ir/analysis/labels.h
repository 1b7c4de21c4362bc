// Which axes of an op's operands and results belong together, and what happens if they are cut.
//
// Every axis gets a label, as in an einsum: a product is `ik,kj->ij`, where i and j pass through
// and k is folded. Running a loop by rows, tiling a chain and splitting a program over devices all
// ask the same question, whether the work can be done in parts along a label. ir/passes/cut.h then
// makes the ops for one part.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "weft/ir/program.h"

namespace weft::ir {

/// What an op does along a label. Each asks more of whoever cuts there than the one before.
enum class Role : std::uint8_t {
  /// The same part of each operand that has the label gives that part of each result that has it.
  /// The other results come out whole from any part, and effects happen in each.
  kPasses,
  /// Likewise, but the results in `folded_into` are partial, as those of a sum are.
  kFolded,
  /// Elements move along it by distances that the op's parameters give, so a part of a result needs
  /// other parts of the operands: slices, pads, concatenations and convolutions.
  kShifted,
  /// Any element may depend on any other: sorts, factorisations, running sums, lookups.
  kWhole,
};

struct Label {
  Role role = Role::kPasses;
  /// If it passes or is folded, it can be cut between any two of this many equal units. That is the
  /// extent of its axes, or a divisor: reshaping [8, 3] to [24] has a label of 8 units.
  std::int64_t units = 0;
  /// What combines the partial results of the parts, and which results those are. Only one part of
  /// a scatter may start from its array, and the others start from the combiner's identity.
  const Primitive* combiner = nullptr;
  Dims folded_into = {};
};

/// An axis with fewer than two elements cannot be cut, so it has no label. Broadcasting uses that.
inline constexpr std::int64_t kNoLabel = -1;

struct OpLabels;

/// Axes that any equation ties together have one label, whose role is the most demanding that it
/// has in any of them. It is folded only if nothing uses the partial values but the outputs.
struct ProgramLabels {
  std::vector<Label> labels;
  /// By variable: the number of each axis's label.
  std::vector<Dims> vars;
  /// Each equation by itself, with numbers of its own.
  std::vector<OpLabels> equations;
};

/// A label that occurs twice in one array, as it does on a diagonal, must be whole. A loop's carry
/// has the same labels before and after a trip, so a label passes only if it does on every trip.
struct OpLabels {
  std::vector<Label> labels;
  /// The number of each axis's label.
  std::vector<Dims> operands, results;
  /// The nested programs by themselves, with numbers of their own.
  std::vector<ProgramLabels> programs = {};
};

/// For each of some arrays: the axis along which it is known to be 0, 1, 2..., or -1. With such an
/// index, `vmap` sends each row of a gather or a scatter to its own row of the array, and the
/// batch's label passes through. An empty list says that none is known.
using CountingAxes = std::vector<int>;

/// By variable.
CountingAxes find_counting_axes(const Program& program, const CountingAxes& inputs = {});

OpLabels label_axes(const Op& op, std::span<const Type> operands,
                    const CountingAxes& counting = {});
ProgramLabels label_axes(const Program& program, const CountingAxes& inputs = {});

/// All built-in primitives have one. Without one, as for a user's C++ code, every axis is whole.
bool has_label_rule(const Primitive& primitive);

}  // namespace weft::ir
