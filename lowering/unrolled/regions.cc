// An equation that suits is a *member*. Each equation has a *stage*, which grows wherever a path
// leaves the members or mixes their rows. The members of one stage that feed each other are a
// region.
#include "weft/lowering/unrolled/regions.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <optional>
#include <set>

#include "weft/base/lists.h"
#include "weft/ir/analysis/motion.h"
#include "weft/ir/dims.h"
#include "weft/ir/passes/cut.h"
#include "weft/ir/primitives.h"
#include "weft/lowering/thresholds.h"
#include "weft/lowering/unrolled/eliminate.h"
#include "weft/lowering/unrolled/unroll.h"

namespace weft::lowering::unrolled {
namespace {

using ir::Equation, ir::Var;

bool is_view(const ir::Op& op) { return op.family() == ir::Family::kShape; }

/// The arrays whose sizes decide how much work an equation is.
std::vector<Var> worked_on(const Equation& equation) {
  const bool reads_little = is_view(equation.op) || equation.op.is(ir::kGather);
  return reads_little ? equation.outputs : detail::joined(equation.inputs, equation.outputs);
}

/// Judges equations by their shapes alone.
class Sizes {
 public:
  Sizes(const ir::Program& program, std::int64_t rows) : program_(program), rows_(rows) {}

  /// From now on an array may have an axis for the steps of this member, if it is a scan.
  void admit_steps_of(const ir::Op& op) {
    if (op.is(ir::kScan)) lengths_.insert(op.as<ir::Scan>().length);
  }

  /// In a loop, a row may have a long axis, such as the points that a curve is fitted to.
  bool suit(const Equation& equation, bool is_in_region_loop) const {
    const ir::Op& op = equation.op;
    if (op.family() == ir::Family::kControl) {
      return std::ranges::all_of(op.programs(), [&](const ir::Program& body) {
        const Sizes inner(body, rows_);
        return std::ranges::all_of(body.equations(), [&](const Equation& each) {
          return is_view(each.op) || inner.suit(each, /*is_in_region_loop=*/true);
        });
      });
    }
    if (is_factorisation_or_solve(op) &&
        program_.type(equation.inputs[0]).shape.back() > kMaxEliminatedRows) {
      return false;
    }
    return std::ranges::all_of(worked_on(equation), [&](Var var) {
      const Shape& shape = program_.type(var).shape;
      return is_in_region_loop && rows_ > 1 ? is_moderate(op, shape) : is_short(op, shape);
    });
  }

 private:
  bool is_moderate(const ir::Op& op, const Shape& shape) const {
    if (ir::contains(shape, rows_)) return ir::product(shape) / rows_ <= kMaxElementsInRow;
    return ir::product(shape) <= (op.is(ir::kDot) ? kMaxSharedFactor : kMaxElementsInRow);
  }

  /// A scan's steps do not count, except that with no batch they are the best axis for vectors.
  bool is_short(const ir::Op& op, Shape shape) const {
    const auto* steps = std::ranges::find_if(
        shape, [&](std::int64_t extent) { return extent != rows_ && lengths_.contains(extent); });
    if (steps == shape.end() && std::ranges::count(shape, rows_) > 1 && lengths_.contains(rows_)) {
      steps = std::ranges::find(shape, rows_);
    }
    if (steps != shape.end() && (rows_ > 1 || is_view(op))) shape[steps - shape.begin()] = 1;
    if (rows_ > 1) {
      auto* rows = std::ranges::find(shape, rows_);
      if (rows == shape.end()) {
        rows =
            std::ranges::find_if(shape, [&](std::int64_t extent) { return extent % rows_ == 0; });
      }
      if (rows != shape.end()) *rows /= rows_;
    }
    // A view of a matrix may be flat.
    const auto is_long = [&](std::int64_t extent) {
      return extent > (is_view(op) ? kMaxUnrolledElements : kMaxSmallAxis);
    };
    return std::ranges::none_of(shape, is_long) &&
           (rows_ > 1 || ir::product(shape) <= kMaxUnrolledElements);
  }

  const ir::Program& program_;
  std::int64_t rows_;
  std::set<std::int64_t> lengths_;
};

class Finder {
 public:
  Finder(const ir::Program& program, std::int64_t rows, std::optional<std::int64_t> constants)
      : program_(program),
        rows_(rows),
        equations_(program.equations()),
        sizes_(program, rows),
        counting_(ir::find_counting_axes(program)),
        places_(equations_.size()),
        producer_(program.var_count(), -1),
        row_axis_(program.var_count(), -1) {
    if (constants) invariants_.emplace(program, *constants);
    for (int i = 0; i < std::ssize(equations_); ++i) place(i);
  }

  std::vector<Region> regions() {
    std::map<int, std::set<int>> members;
    std::vector<bool> leaves(program_.var_count());
    for (const Var output : program_.outputs()) leaves[output] = true;
    for (int i = 0; i < std::ssize(equations_); ++i) {
      if (places_[i].is_member) members[root(i)].insert(i);
      for (const Var input : equations_[i].inputs) {
        if (producer_[input] >= 0 && root(producer_[input]) != root(i)) leaves[input] = true;
      }
    }
    return detail::each(members,
                        [&](const auto& entry) { return region_of(entry.second, leaves); });
  }

 private:
  struct Place {
    int stage = 0;
    /// Leads to the one equation that stands for its region.
    int parent = 0;
    bool is_member = false;
    /// Whether it is a member that only puts the rows of others one after the other.
    bool is_in_pieces = false;
    /// Whether it is made of iotas, and is exact.
    bool is_generated = false;
  };

  /// The axis of each array that has the rows, or -1.
  struct RowAxes {
    std::vector<int> operands, results;
  };

  int root(int i) {
    while (places_[i].parent != i) i = places_[i].parent = places_[places_[i].parent].parent;
    return i;
  }

  bool is_member_of(Var var, int stage) const {
    const int i = producer_[var];
    return i >= 0 && places_[i].is_member && places_[i].stage == stage;
  }

  void place(int i) {
    const Equation& equation = equations_[i];
    Place& own = places_[i] = {.stage = first_stage_, .parent = i};
    own.is_generated = is_generated(equation);
    for (const Var input : equation.inputs) {
      if (producer_[input] >= 0) own.stage = std::max(own.stage, places_[producer_[input]].stage);
    }
    const std::optional<RowAxes> axes = row_axes(equation, own);
    own.is_in_pieces = !axes && can_be_pieces(equation, own.stage);
    own.is_member = axes || own.is_in_pieces;
    if (own.is_member) sizes_.admit_steps_of(equation.op);
    if (!own.is_in_pieces && !continues(equation, own.stage, axes)) ++own.stage;
    for (const Var input : equation.inputs) {
      if (is_member_of(input, own.stage)) places_[root(producer_[input])].parent = root(i);
    }
    for (std::size_t k = 0; k < equation.outputs.size(); ++k) {
      producer_[equation.outputs[k]] = i;
      if (axes) row_axis_[equation.outputs[k]] = axes->results[k];
    }
    // No region reaches across an effect.
    last_stage_ = std::max(last_stage_, own.stage);
    if (equation.op.has_effects()) first_stage_ = ++last_stage_;
  }

  bool is_generated(const Equation& equation) const {
    const ir::Op& op = equation.op;
    return (is_view(op) ||
            (op.family() == ir::Family::kElementwise && is_exact(program_, equation))) &&
           std::ranges::all_of(equation.inputs, [&](Var var) {
             return producer_[var] >= 0 && places_[producer_[var]].is_generated;
           });
  }

  /// Whether it reads the stage's members by the rows that they have.
  bool continues(const Equation& equation, int stage, const std::optional<RowAxes>& axes) const {
    for (std::size_t k = 0; k < equation.inputs.size(); ++k) {
      const Var input = equation.inputs[k];
      if (!is_member_of(input, stage)) continue;
      if (!axes || axes->operands[k] != row_axis_[input] ||
          places_[producer_[input]].is_in_pieces) {
        return false;
      }
    }
    return true;
  }

  bool can_be_pieces(const Equation& equation, int stage) const {
    return equation.op.is(ir::kConcatenate) && equation.op.as<ir::Concatenate>().axis == 0 &&
           std::ranges::all_of(equation.inputs, [&](Var var) {
             return is_member_of(var, stage) && row_axis_[var] >= 0;
           });
  }

  ir::OpLabels labels_of(const Equation& equation) const {
    return ir::label_axes(equation.op, program_.types(equation.inputs),
                          detail::picked(counting_, equation.inputs));
  }

  bool has_rows(Var var) const {
    return std::ranges::any_of(program_.type(var).shape,
                               [&](std::int64_t extent) { return extent % rows_ == 0; });
  }

  /// Nothing, unless it is a member. A view of other arrays is left to each region that reads it.
  std::optional<RowAxes> row_axes(const Equation& equation, const Place& own) const {
    const auto is_near = [&](Var var) { return is_member_of(var, own.stage); };
    const bool computes_nothing = is_view(equation.op) || equation.op.is(ir::kBarrier);
    const bool is_mask = own.is_generated && (rows_ == 1 || !has_rows(equation.outputs[0]));
    if (is_mask || (invariants_ && invariants_->contains(equation)) ||
        (computes_nothing && std::ranges::none_of(equation.inputs, is_near)) ||
        std::ranges::none_of(equation.outputs, [&](Var var) { return has_rows(var); }) ||
        !sizes_.suit(equation, /*is_in_region_loop=*/false) || !can_unroll(program_, equation)) {
      return std::nullopt;
    }
    if (rows_ == 1) {
      return RowAxes{std::vector(equation.inputs.size(), -1),
                     std::vector(equation.outputs.size(), -1)};
    }
    const ir::OpLabels labels = labels_of(equation);
    const ir::Cut cut = choose_cut(equation, labels, own.stage);
    const auto axis_in = [&](const Dims& array) { return cut.axis_in(array); };
    const RowAxes axes{detail::each(labels.operands, axis_in),
                       detail::each(labels.results, axis_in)};
    return std::ranges::max(axes.results) >= 0 ? std::optional(axes) : std::nullopt;
  }

  /// It takes the rows of the members that it reads, and then others for the results that lack
  /// them.
  ir::Cut choose_cut(const Equation& equation, const ir::OpLabels& labels, int stage) const {
    ir::Cut cut{detail::Mask(labels.labels.size()), 1, rows_};
    const auto take = [&](std::int64_t label) {
      const auto clashes = [&](const Dims& array) {
        return ir::contains(array, label) && cut.axis_in(array) >= 0;
      };
      if (labels.labels[label].role == ir::Role::kPasses &&
          labels.labels[label].units % rows_ == 0 &&
          std::ranges::none_of(labels.operands, clashes) &&
          std::ranges::none_of(labels.results, clashes)) {
        cut.labels[label] = true;
      }
    };
    for (std::size_t k = 0; k < equation.inputs.size(); ++k) {
      const Var input = equation.inputs[k];
      if (is_member_of(input, stage) && row_axis_[input] >= 0)
        take(labels.operands[k][row_axis_[input]]);
    }
    for (const Dims& result : labels.results) {
      for (const std::int64_t label : result) {
        if (label != ir::kNoLabel && labels.labels[label].units == rows_) take(label);
      }
    }
    return cut;
  }

  /// Whether a region is better off with its own copy of an equation that is in none.
  bool is_worth_copying(int i) const {
    const Equation& equation = equations_[i];
    if (places_[i].is_member || !(is_view(equation.op) || places_[i].is_generated) ||
        !can_unroll(program_, equation)) {
      return false;
    }
    if (rows_ == 1) return true;
    const ir::OpLabels labels = labels_of(equation);
    const Shape& shape = program_.type(equation.outputs[0]).shape;
    for (int axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] != rows_) continue;
      const ir::Label& label = labels.labels[labels.results[0][axis]];
      if (label.role != ir::Role::kPasses || label.units != rows_) return false;
    }
    return true;
  }

  Region region_of(const std::set<int>& members, const std::vector<bool>& leaves) const {
    Region region;
    std::set<int> all = members;
    std::set<Var> inputs;
    for (std::vector<int> pending(members.begin(), members.end()); !pending.empty();) {
      const Equation& equation = equations_[pending.back()];
      pending.pop_back();
      for (const Var input : equation.inputs) {
        const int i = producer_[input];
        if (all.contains(i) || inputs.contains(input)) continue;
        if (i >= 0 && is_worth_copying(i)) {
          all.insert(i);
          pending.push_back(i);
        } else {
          inputs.insert(input);
        }
      }
    }
    region.inputs.assign(inputs.begin(), inputs.end());
    for (const int i : all) region.equations.push_back(&equations_[i]);
    for (const int i : members) {
      region.own.push_back(&equations_[i]);
      for (const Var output : equations_[i].outputs) {
        if (leaves[output]) add_output(region, output);
      }
    }
    return region;
  }

  void add_output(Region& region, Var output) const {
    const int i = producer_[output];
    std::int64_t offset = 0;
    for (const Var var : places_[i].is_in_pieces ? equations_[i].inputs : std::vector{output}) {
      region.pieces.push_back(
          {var, row_axis_[var], static_cast<int>(region.outputs.size()), offset});
      offset += program_.type(var).size();
    }
    region.outputs.push_back(output);
  }

  const ir::Program& program_;
  std::int64_t rows_;
  std::span<const Equation> equations_;
  Sizes sizes_;
  ir::CountingAxes counting_;
  std::optional<ir::Invariants> invariants_;
  int first_stage_ = 0, last_stage_ = 0;
  /// By equation.
  std::vector<Place> places_;
  // By variable.
  std::vector<int> producer_, row_axis_;
};

}  // namespace

std::optional<std::int64_t> constants_of(const ir::Op& op) {
  if (op.is(ir::kScan)) return op.as<ir::Scan>().constants;
  return op.is(ir::kWhile) ? std::optional(op.as<ir::While>().constants) : std::nullopt;
}

std::vector<Region> find_regions(const ir::Program& program, std::int64_t rows,
                                 std::optional<std::int64_t> constants) {
  return Finder(program, rows, constants).regions();
}

}  // namespace weft::lowering::unrolled
