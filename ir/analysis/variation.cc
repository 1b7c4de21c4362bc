#include "weft/ir/analysis/variation.h"

#include <algorithm>
#include <map>
#include <span>
#include <utility>

#include "weft/base/lists.h"
#include "weft/ir/analysis/kinds.h"
#include "weft/ir/analysis/motion.h"
#include "weft/ir/uniform.h"

namespace weft::ir {
namespace {

using detail::each, detail::from, detail::picked;
using Kind = Variation::Kind;
using Classes = Variation::Classes;

/// Whether the members of each group get the same result.
bool agrees_in_groups(const Op& op) { return is_all_reduce(op) || op.is(kAllGather); }

bool is_over(const Op& op, const std::string& axis) {
  return op.family() == Family::kCollective &&
         std::ranges::count(op.as<Collective>().axes, axis) > 0;
}

bool hides(const Op& op, const std::string& axis) {
  return op.is(kPmap) && op.as<Pmap>().axis_name == axis;
}

/// Numbers the keys in the order in which they first come.
class Numbering {
 public:
  int operator()(std::vector<int> key) {
    return numbers_.try_emplace(std::move(key), count()).first->second;
  }
  int count() const { return static_cast<int>(numbers_.size()); }

 private:
  std::map<std::vector<int>, int> numbers_;
};

/// The classes of what is computed from two values that vary.
std::shared_ptr<const Classes> common_classes(const Variation& a, const Variation& b) {
  if (!a.classes || !b.classes || a.classes->axes != b.classes->axes) return nullptr;
  Classes common = *a.classes;
  Numbering number_of;
  for (std::size_t i = 0; i < common.numbers.size(); ++i) {
    common.numbers[i] = number_of({a.classes->numbers[i], b.classes->numbers[i]});
  }
  return std::make_shared<const Classes>(std::move(common));
}

/// What holds for a value that is computed from both. Classes never rest on a claim.
Variation combined(const Variation& a, const Variation& b) {
  if (a.kind < b.kind) return combined(b, a);
  if (!a.varies() || b.kind < Kind::kClaimed) return a;
  return {Kind::kVaries, {}, common_classes(a, b)};
}

/// Combines each of `known` with its counterpart and with `extra`, and tells whether any changed.
bool widen(std::span<Variation> known, const Variations& more, const Variation& extra = {}) {
  bool has_changed = false;
  for (std::size_t i = 0; i < known.size(); ++i) {
    const Variation before = std::exchange(known[i], combined(known[i], combined(more[i], extra)));
    const Variation& after = known[i];
    has_changed |= before.kind != after.kind ||
                   (before.classes && (!after.classes || *before.classes != *after.classes));
  }
  return has_changed;
}

/// Two groups get the same result if their members are of the same classes.
Variation after_groups(const Op& op, Location location, const Variation& operand) {
  const auto& [axes, groups, size] = op.as<Collective>();
  if (!operand.varies() && axes.size() == 1) return combined(operand, {Kind::kAlike, location});
  const bool has_classes = operand.classes && operand.classes->axes == axes;
  Classes classes{axes, std::vector<int>(groups.size() * groups[0].size())};
  Numbering number_of;
  for (const Dims& group : groups) {
    std::vector<int> terms = each(group, [&](std::int64_t member) {
      return has_classes ? operand.classes->numbers[member] : static_cast<int>(member);
    });
    if (is_all_reduce(op)) std::ranges::sort(terms);
    const int number = number_of(std::move(terms));
    for (const std::int64_t member : group) classes.numbers[member] = number;
  }
  if (number_of.count() > 1) {
    return {Kind::kVaries, {}, std::make_shared<const Classes>(std::move(classes))};
  }
  // Nothing here knows how values vary along the other axes, so that is left to a check.
  return {axes.size() == 1 ? Kind::kAlike : Kind::kClaimed, location};
}

Variation after_collective(const Op& op, Location location, const Variation& operand) {
  if (op.is(kAssumeUniform)) {
    return operand.kind < Kind::kClaimed ? operand : Variation{Kind::kClaimed, location};
  }
  if (op.is(kExpectUniform)) return {Kind::kSame};
  if (!agrees_in_groups(op)) return {Kind::kVaries};
  return op.as<Collective>().groups.empty() ? Variation() : after_groups(op, location, operand);
}

Variations outputs_of(const Program& program, const Inside& state) {
  return picked(variations_in(program, state.inputs, state.axis), program.outputs());
}

Inside inside_cond(const Op& op, const Variations& operands, const std::string& axis) {
  Inside state{axis, from(operands, 1), Variations(op.programs()[0].outputs().size()), operands[0]};
  for (const Program& branch : op.programs()) {
    widen(state.results, outputs_of(branch, state), state.way);
  }
  return state;
}

void settle_while(const Op& op, Inside& state) {
  const std::span carry = std::span(state.inputs).subspan(op.as<While>().constants);
  do {
    state.way = outputs_of(op.programs()[0], state)[0];
  } while (widen(carry, outputs_of(op.programs()[1], state), state.way));
  state.results.assign(carry.begin(), carry.end());
}

void settle_scan(const Op& op, Inside& state) {
  const auto& scan = op.as<Scan>();
  const std::span carry = std::span(state.inputs).subspan(scan.constants, scan.carries);
  do {
    state.results = outputs_of(op.programs()[0], state);
  } while (widen(carry, state.results));
  std::ranges::copy(carry, state.results.begin());
}

}  // namespace

bool can_presume(const Op& op) {
  return any_op(op, [](const Op& inner) {
    return inner.is(kAssumeUniform) ||
           (agrees_in_groups(inner) && !inner.as<Collective>().groups.empty());
  });
}

Variations variations_in(const Program& program, const Variations& inputs,
                         const std::string& axis) {
  Variations all(program.var_count());
  for (std::size_t i = 0; i < inputs.size(); ++i) all[program.inputs()[i]] = inputs[i];
  for (const auto& [op, operands, outputs, location] : program.equations()) {
    Variations results =
        variations_after(op, location, picked(all, operands), outputs.size(), axis);
    for (std::size_t i = 0; i < outputs.size(); ++i) all[outputs[i]] = std::move(results[i]);
  }
  return all;
}

Variations variations_after(const Op& op, Location location, const Variations& operands,
                            std::size_t count, const std::string& axis) {
  if (!op.programs().empty()) return inside(op, operands, axis).results;
  if (op.is(kBarrier)) return operands;
  Variation any;
  for (const Variation& operand : operands) any = combined(any, operand);
  if (is_over(op, axis)) return {after_collective(op, location, any)};
  return Variations(count, any);  // NOLINT(modernize-return-braced-init-list)
}

Inside inside(const Op& op, Variations operands, const std::string& axis) {
  if (op.is(kCond)) return inside_cond(op, operands, axis);
  Inside state{hides(op, axis) ? "" : axis, std::move(operands), {}};
  if (op.is(kWhile)) {
    settle_while(op, state);
  } else if (op.is(kScan)) {
    settle_scan(op, state);
  } else {
    state.results = outputs_of(op.programs()[0], state);
  }
  return state;
}

const Equation* first_wait_in(const Op& op, const std::string& axis) {
  if (hides(op, axis)) return nullptr;
  for (const Program& program : op.programs()) {
    if (std::ranges::count(program.free_axes(), axis) == 0) continue;
    for (const Equation& equation : program.equations()) {
      if (waits(equation.op) && is_over(equation.op, axis)) return &equation;
      if (const Equation* nested = first_wait_in(equation.op, axis)) return nested;
    }
  }
  return nullptr;
}

}  // namespace weft::ir
