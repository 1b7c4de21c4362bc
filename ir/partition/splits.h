// The first step of partitioning goes forwards, and chooses how each value is split. Internal.
//
// The first axis of a result along which an operand is split wins. If an operand is split only
// along an axis that is summed over, each device gets a partial result. A value that meets no split
// one is whole for now, and the second step computes only the rows of it that are needed. A fixed
// rule is easier to predict than a model of costs.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "weft/ir/analysis/labels.h"
#include "weft/ir/mesh.h"
#include "weft/ir/partition/rows.h"

namespace weft::ir::partition {

struct State {
  int axis = kNotSplit;
  /// Set if it is not split, and can be had as partial results at no cost.
  const Primitive* combiner = nullptr;
  /// The extent of the stored array that it is made from. `u[1:-1] * 2` has that of `u`, and so is
  /// away from home. Blocks of its own would not line up with those of `u`, so it gets none.
  std::int64_t home = 0;
  /// The stored variable, if each row of this value is made from the same row of that one alone.
  /// Its halos then serve both.
  std::optional<Var> origin = {};

  static State stored(const Type& type, int axis) {
    return {axis, nullptr, axis == kNotSplit ? 0 : type.shape[axis]};
  }
};

struct Analysis;

/// How the devices share the work of one equation.
struct Way {
  enum class Kind : std::uint8_t {
    /// Each does all of it.
    kWhole,

    // These can compute any window of their result.
    kElementwise,
    /// It only moves elements, or is an iota.
    kView,
    /// A slice that drops most of each row, so it does that before any row travels.
    kNarrowSlice,
    /// The same rows of its operands give those of its results.
    kByRows,
    /// A convolution along a spatial axis.
    kConvolution,
    /// Each device applies those updates that fall into its rows.
    kScatter,

    kCumulative,
    /// Each device checks its own rows.
    kCheckRows,
    /// Each device folds its own rows.
    kFold,
    /// Each device gathers those elements that it has.
    kLookup,
    /// Each device offers the first few of its own elements in sorted order.
    kFirstFew,
    /// A linear op on partial sums.
    kLinear,

    /// `reshard` and `barrier`.
    kIdentity,
    /// The `pmap` that `shard_map` has made for this axis of the mesh.
    kManual,
    kControl,
  };
  Kind kind = Kind::kWhole;
  /// The axis along which each is split. Control flow has its operands' in `nested`.
  Dims operands = {}, results = {};
  /// For a result that is partial.
  const Primitive* combiner = nullptr;
  /// Whether the result is computed in the windows that its users need, and not stored in blocks.
  bool is_lazy = false;
  std::vector<std::shared_ptr<const Analysis>> nested = {};

  bool is(Kind other) const { return kind == other; }
};

struct Analysis {
  Program program;
  MeshAxis mesh_axis;
  /// By equation.
  std::vector<Way> ways;
  // By variable.
  std::vector<State> states;
  CountingAxes counting;
  std::vector<const Equation*> producers;
  std::vector<int> uses;
  /// Whether a view or a convolution reads most of it, so that halos of its whole rows may travel.
  std::vector<bool> is_widely_read;

  int devices() const { return static_cast<int>(mesh_axis.size); }
};

std::shared_ptr<const Analysis> analyse(const Program& program, const MeshAxis& mesh_axis,
                                        const std::vector<State>& inputs,
                                        const CountingAxes& counting);
/// The same again, with some variables split along the axes in `pins`, which would be whole.
std::shared_ptr<const Analysis> analyse_with(const Analysis& first, const Dims& pins);

/// The form that a variable's state stands for.
Form form_of(const Analysis& analysis, Var var);

/// One equation, with what is known of its surroundings.
struct Step {
  const Analysis& analysis;
  const Equation& equation;

  const Op& op() const { return equation.op; }
  int devices() const { return analysis.devices(); }
  int operand_count() const { return static_cast<int>(equation.inputs.size()); }
  const Type& operand(std::int64_t i) const { return analysis.program.type(equation.inputs[i]); }
  const Type& result(std::int64_t i = 0) const {
    return analysis.program.type(equation.outputs[i]);
  }
  const State& state(std::int64_t operand) const {
    return analysis.states[equation.inputs[operand]];
  }
  bool has_split_operand() const;
  OpLabels labels() const;
};

inline bool is_product(const Op& op) {
  return op.family() == Family::kDot || op.family() == Family::kWindow;
}

// ways.cc has these, for ops with no nested programs.

Way choose_way(const Step& step);
Way whole_way(const Step& step);
/// The way that splits the first result along `axis`, if there is one.
std::optional<Way> way_along(const Step& step, int axis);
/// Whether a slice keeps at most half of each row along `axis`.
bool is_narrow(const Slice& slice, const Shape& operand, int axis);

/// For a loop or a branch. A carry that would be whole takes its axis in `wishes`, if that has one.
Way control_way(const Step& step, const Dims& wishes = {});

}  // namespace weft::ir::partition
