#include "weft/lowering/tiling/components.h"

#include <algorithm>
#include <optional>

#include "weft/ir/analysis/links.h"
#include "weft/lowering/thresholds.h"
#include "weft/lowering/tiling/chains.h"
#include "weft/lowering/tiling/limits.h"
#include "weft/lowering/tiling/parts.h"

namespace weft::lowering {
namespace {

using ir::Var, ir::Vars;

/// Each variable is there whole and, if it has the label, in components. The unused form is dead.
class ComponentWriter {
 public:
  ComponentWriter(const LabelledProgram& block, InputAxis axis)
      : block_(block),
        axis_(axis),
        count_(block.extent_of(axis)),
        producers_(ir::Links(block.program).producer),
        whole_(block.program.var_count()),
        components_(block.program.var_count()) {}

  Symbols write(const Symbols& inputs) && {
    rewriter_ = inputs[0].rewriter;
    const ir::Program& program = block_.program;
    for (std::size_t i = 0; i < inputs.size(); ++i) set_whole(program.inputs()[i], inputs[i].var);
    for (std::size_t i = 0; i < program.equations().size(); ++i) {
      const ir::Equation& equation = program.equations()[i];
      rewriter_->set_location(equation.location);
      if (is_worth_unrolling(i)) {
        unroll(i);
      } else {
        set_whole(equation.outputs[0],
                  rewriter_->add(equation.op, detail::picked(whole_, equation.inputs)));
      }
    }
    return detail::each(program.outputs(),
                        [&](Var output) { return Symbol{rewriter_, whole_[output]}; });
  }

 private:
  int axis_in(Var var) const { return block_.axis_in(var, block_.label_of(axis_)); }

  /// Scatters and transpositions move a point's components best together.
  bool is_worth_unrolling(std::size_t index) const {
    const auto& [op, inputs, outputs, location] = block_.program.equations()[index];
    const auto is_large = [&](Var var) {
      return axis_in(var) >= 0 && block_.program.type(var).size() >= kMinShortRows * kBlockRows;
    };
    const auto picks = [&](const ir::Equation* some) {
      return some && some->op.is(ir::kGather) && block_.program.type(some->inputs[1]).rank() > 0;
    };
    const bool moves = op.family() == ir::Family::kIndex || op.is(ir::kTranspose);
    return (!moves || picks(&block_.program.equations()[index]) ||
            (op.is(ir::kTranspose) && picks(producers_[inputs[0]]))) &&
           std::ranges::any_of(detail::joined(inputs, outputs), is_large) &&
           block_.can_cut(axis_, index);
  }

  void set_whole(Var var, Var value) {
    whole_[var] = value;
    const int axis = axis_in(var);
    if (axis < 0 || block_.program.type(var).shape[axis] != count_) return;
    for (std::int64_t i = 0; i < count_; ++i)
      components_[var].push_back(rewriter_->slice_axis(value, axis, i, 1));
  }

  void unroll(std::size_t index) {
    const ir::Equation& equation = block_.program.equations()[index];
    const Var result = equation.outputs[0];
    if (is_reduction(equation.op) && axis_in(result) < 0) return reduce(equation);
    Vars parts;
    for (std::int64_t i = 0; i < count_; ++i) {
      const Vars operands = detail::each(equation.inputs, [&](Var input) {
        return axis_in(input) < 0 ? whole_[input] : components_[input][i];
      });
      parts.push_back(ir::add_part(*rewriter_, block_.program, index, block_.labels,
                                   block_.cut(axis_, 1), operands,
                                   index_constant(rewriter_, i).var)[0]);
    }
    if (axis_in(result) >= 0) {
      components_[result] = parts;
      whole_[result] = rewriter_->add(ir::kConcatenate({axis_in(result)}), parts);
      return;
    }
    whole_[result] = combined(equation.op, parts);
  }

  /// Adding the components first lets x x + y y + z z use fused multiplications.
  void reduce(const ir::Equation& equation) {
    const Var all = combined(equation.op, components_[equation.inputs[0]]),
              result = equation.outputs[0];
    whole_[result] = equation.op.as<ir::Reduce>().axes.size() == 1
                         ? rewriter_->reshape(all, block_.program.type(result).shape)
                         : rewriter_->add(equation.op, {all});
  }

  Var combined(const ir::Op& fold, const Vars& parts) {
    Var total = parts[0];
    for (const Var part : detail::from(parts, 1))
      total = rewriter_->add(combiner_of(fold), {total, part});
    return total;
  }

  const LabelledProgram& block_;
  InputAxis axis_;
  std::int64_t count_;
  ir::Rewriter* rewriter_ = nullptr;
  // By variable.
  std::vector<const ir::Equation*> producers_;
  Vars whole_;
  std::vector<Vars> components_;
};

}  // namespace

ir::Program by_components(const ir::Program& block) {
  const LabelledProgram labelled(block);
  const std::vector<InputAxis> axes = labelled.widest_axes();
  const auto shortest =
      std::ranges::min_element(axes, {}, [&](InputAxis axis) { return labelled.extent_of(axis); });
  if (shortest == axes.end() || labelled.extent_of(*shortest) > kMaxFusedConcatenation)
    return block;
  return program_of(block.input_types(), [&](const Symbols& inputs) {
    return ComponentWriter(labelled, *shortest).write(inputs);
  });
}

}  // namespace weft::lowering
