#include "weft/ir/partition/partition.h"

#include <algorithm>
#include <utility>

#include "weft/base/lists.h"
#include "weft/ir/dims.h"
#include "weft/ir/partition/constant_windows.h"
#include "weft/ir/partition/plan.h"
#include "weft/ir/passes/passes.h"

namespace weft::ir {
namespace {

using namespace partition;
using detail::each, detail::joined, detail::Mask, detail::picked;

/// By variable: whether it is split, and a product gathers it or a lookup reads it.
Mask find_weights(const Analysis& analysis) {
  const Program& program = analysis.program;
  Mask is_weight(program.var_count());
  for (std::size_t i = program.equations().size(); i-- > 0;) {
    const auto& [op, inputs, outputs, location] = program.equations()[i];
    const Way& way = analysis.ways[i];
    for (int k = 0; k < way.operands.size(); ++k) {
      const bool is_gathered = is_product(op) && way.operands[k] == kNotSplit;
      const bool leads_to_one = (op.is(kTranspose) || op.is(kConvert)) && is_weight[outputs[0]];
      if (is_gathered || leads_to_one || (way.is(Way::Kind::kLookup) && k == 0)) {
        is_weight[inputs[k]] = analysis.states[inputs[k]].axis != kNotSplit;
      }
    }
    for (const auto& nested : way.nested) {
      const Mask inner = picked(find_weights(*nested), nested->program.inputs());
      const std::size_t skipped = inputs.size() - inner.size();
      for (const std::int64_t k : detail::flagged_positions(inner))
        is_weight[inputs[skipped + k]] = true;
    }
  }
  return is_weight;
}

/// By variable: the size of the largest array that it is made from, looking back to the inputs and
/// to what comes of split values.
std::vector<std::int64_t> largest_sources(const Analysis& analysis) {
  const Program& program = analysis.program;
  std::vector<std::int64_t> sizes(program.var_count());
  for (const Var input : program.inputs()) sizes[input] = program.type(input).size();
  for (const Equation& equation : program.equations()) {
    std::int64_t largest = 0;
    for (const Var input : equation.inputs) largest = std::max(largest, sizes[input]);
    const bool meets_split = Step{analysis, equation}.has_split_operand();
    for (const Var output : equation.outputs)
      sizes[output] = meets_split ? program.type(output).size() : largest;
  }
  return sizes;
}

/// An output that nothing has split takes after a split input of its type in two cases. That input
/// is a weight, so this is its gradient. Or it is made from smaller arrays, as zeros are, and as
/// the gradient of a linear function is.
Dims output_axes(const Analysis& analysis) {
  const Program& program = analysis.program;
  const Mask is_weight = find_weights(analysis);
  const std::vector<std::int64_t> sources = largest_sources(analysis);
  return each(program.outputs(), [&](Var output) {
    const Equation* producer = analysis.producers[output];
    const int own = analysis.states[output].axis;
    if (own != kNotSplit || !producer || producer->op.is(kReshard)) return own;
    const Type& type = program.type(output);
    for (const Var input : program.inputs()) {
      const int axis = analysis.states[input].axis;
      if (axis == kNotSplit || program.type(input) != type) continue;
      if (is_weight[input] || sources[output] < type.size()) return axis;
    }
    return own;
  });
}

Program tidied(const Program& program) { return eliminate_dead_code(simplify(program)); }

void partition_along(const MeshAxis& axis, const std::vector<Splits>& inputs, Partitioned& result) {
  const Program program = tidied(result.body);
  const int devices = static_cast<int>(axis.size);
  std::vector<State> states;
  std::vector<Forms> input_forms;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const auto found = std::ranges::find(inputs[i], axis.name);
    const int split =
        found == inputs[i].end() ? kNotSplit : static_cast<int>(found - inputs[i].begin());
    const Type& type = program.type(program.inputs()[i]);
    states.push_back(State::stored(type, split));
    input_forms.push_back({Form::blocks(type, split, devices)});
  }
  const std::shared_ptr<const Analysis> analysis = analyse(program, axis, states, {});

  Forms output_forms;
  for (std::size_t i = 0; const std::int64_t wanted : output_axes(*analysis)) {
    Splits& splits = result.outputs[i];
    // Only one axis of the mesh can split an axis of an array.
    const bool is_split = wanted != kNotSplit && splits[wanted].empty();
    if (is_split) splits[wanted] = axis.name;
    output_forms.push_back(Form::blocks(program.type(program.outputs()[i++]),
                                        is_split ? static_cast<int>(wanted) : kNotSplit, devices));
  }
  const Program body = best_plan(analysis, output_forms)->emit(input_forms, result.reasons);

  Rewriter rewriter;
  const Vars blocks = rewriter.add_inputs(detail::from(body.input_types(), 1));
  const Var device =
      rewriter.convert(rewriter.add(kAxisIndex({{axis.name}, {}, axis.size}), {}), i64);
  Vars outputs = rewriter.call(body, joined(Vars{device}, blocks));
  result.body = std::move(rewriter).finish(std::move(outputs));
}

/// A sum over two axes of the mesh comes out as two `psum`s, where one will do.
Program merge_reductions(const Program& program, Reasons& reasons) {
  return replace_equations(program, [&](Rewriter& rewriter, const Op& op, const Vars& inputs) {
    const bool reduces = op.is(kPsum) || op.is(kPmax) || op.is(kPmin);
    const Equation* first = reduces ? rewriter.producer(inputs[0]) : nullptr;
    if (!first || !first->op.is(op.primitive())) return std::optional<Vars>();
    const Collective &a = first->op.as<Collective>(), &b = op.as<Collective>();
    const std::vector<std::string> axes = joined(b.axes, a.axes);
    if (!a.groups.empty() || !b.groups.empty() || detail::repeated_item(axes)) {
      return std::optional<Vars>();
    }
    const Op both = op.with(Collective{axes, {}, a.size * b.size});
    reasons.add(both, reasons.of(op));
    return std::optional(rewriter.add_all(both, first->inputs));
  });
}

}  // namespace

Partitioned partitioned(const Program& program, const std::vector<MeshAxis>& mesh,
                        const std::vector<Splits>& inputs) {
  const auto whole = [](const Type& type) { return Splits(type.rank()); };
  Partitioned result{
      constant_windows_as_views(simplify(program)), each(program.output_types(), whole), {}};
  for (const MeshAxis& axis : mesh) partition_along(axis, inputs, result);
  result.body = eliminate_dead_code(merge_reductions(tidied(result.body), result.reasons));
  return result;
}

}  // namespace weft::ir
