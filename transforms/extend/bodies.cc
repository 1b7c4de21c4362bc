#include "weft/transforms/extend/bodies.h"

#include <algorithm>
#include <utility>

#include "weft/core/ops/internal.h"
#include "weft/transforms/rules/nested.h"

namespace weft::detail {

Arrays leaves_of(std::span<const Unpacked> values) {
  Arrays leaves;
  for (const Unpacked& value : values)
    leaves.insert(leaves.end(), value.leaves.begin(), value.leaves.end());
  return leaves;
}

std::int64_t leaf_count(std::span<const Unpacked> values) { return std::ssize(leaves_of(values)); }

Values with_leaves(Values values, std::span<const Array> leaves) {
  auto next = leaves.begin();
  for (Unpacked& value : values) {
    for (Array& leaf : value.leaves) leaf = with_weakness(*next++, leaf.is_weak());
  }
  return values;
}

bool are_alike(const Unpacked& a, const Unpacked& b) {
  return a.is_constant() == b.is_constant() && a.structure == b.structure &&
         types_of(a.leaves) == types_of(b.leaves);
}

bool are_alike(const Values& a, const Values& b) {
  return std::ranges::equal(a, b, [](const auto& x, const auto& y) { return are_alike(x, y); });
}

bool are_same(const Unpacked& a, const Unpacked& b) {
  return std::ranges::equal(a.leaves, b.leaves, {}, Access::node, Access::node) &&
         a.structure == b.structure;
}

Unpacked blank(Unpacked value) {
  for (Array& leaf : value.leaves) leaf = zeros_of(leaf.type());
  return value;
}

std::string leaf_types(const Unpacked& value) {
  std::string text;
  for (const Array& leaf : value.leaves)
    text += (text.empty() ? "" : ", ") + format_as(leaf.type());
  return "{" + text + "}";
}

Values interpret(const Hooks& hooks, const FlatFunction& f, const Values& inputs) {
  const Activation activation(*hooks.interpreter);
  const auto array_of = [&](const Unpacked& x) {
    return x.is_constant() ? x.leaves[0] : hooks.wrap(x);
  };
  return each(f(each(inputs, array_of)), [&](const Array& y) {
    return hooks.interpreter->owns(y) ? hooks.carried(y) : as_constant(y);
  });
}

ValuesFunction interpreted(const Hooks& hooks, const ir::Program& program) {
  return [&hooks, f = evaluator_of(program)](const Values& inputs) {
    return interpret(hooks, f, inputs);
  };
}

Unpacked lifted(const Hooks& hooks, const Unpacked& value) {
  return value.is_constant() ? hooks.lift(value.leaves[0]) : value;
}

Values read_state(const Hooks& hooks) {
  return each(*hooks.state, [](const CarriedTree& tree) { return tree.read(); });
}

void write_state(const Hooks& hooks, const Mask& trees, const Values& state) {
  for (auto next = state.begin(); const CarriedTree& tree : flagged(*hooks.state, trees))
    tree.write(*next++);
}

StateGuard::~StateGuard() {
  const Mask trees = changes();
  write_state(hooks_, trees, flagged(saved_, trees));
}

Mask StateGuard::changes() const {
  const Values now = read_state(hooks_);
  Mask flags;
  for (std::size_t i = 0; i < saved_.size(); ++i) flags.push_back(!are_same(now[i], saved_[i]));
  return flags;
}

Body trace_body(const Hooks& hooks, const ValuesFunction& f, const Values& inputs,
                const Mask& is_split) {
  std::vector<ir::Type> types;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    for (const Array& leaf : inputs[i].leaves) {
      types.push_back(leaf.type(current_site().location));
      if (i < is_split.size() && is_split[i]) types.back().shape = ir::drop(leaf.shape(), {0});
    }
  }
  const StateGuard guard(hooks);
  Values outputs;
  const auto on_leaves = [&](std::span<const Array> leaves) {
    outputs = f(with_leaves(inputs, leaves));
    outputs = joined(outputs, flagged(read_state(hooks), guard.changes()));
    return leaves_of(outputs);
  };
  // The name shows when a member that was not given to `carry` is used afterwards.
  Traced traced =
      trace("fallback (which hands on only the members given to carry)", on_leaves, types);
  return {std::move(traced), std::move(outputs), guard.changes()};
}

Values take_outputs(const Hooks& hooks, const Body& body, std::span<const Array> leaves) {
  const Values outputs = with_leaves(body.outputs, leaves);
  const std::int64_t results = std::ssize(outputs) - count_flags(body.changes);
  write_state(hooks, body.changes, from(outputs, results));
  return before(outputs, results);
}

Values replay(const Hooks& hooks, const Body& body, const Values& inputs) {
  const auto& [program, captured] = body.traced;
  return take_outputs(hooks, body, eval(program, joined(captured, leaves_of(inputs))));
}

}  // namespace weft::detail
