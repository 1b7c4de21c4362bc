#include "weft/transforms/extend/joins.h"

#include <algorithm>
#include <utility>

#include "weft/core/ops/internal.h"

namespace weft::detail {
namespace {

bool is_settled(const Unpacked& a, const Unpacked& b, bool is_state) {
  return are_alike(a, b) && (!is_state || std::ranges::equal(a.leaves, b.leaves, {},
                                                             &Array::is_weak, &Array::is_weak));
}

Unpacked joined_state(Unpacked tree, const Unpacked& other) {
  if (tree.structure != other.structure) return tree;
  for (std::size_t i = 0; i < tree.leaves.size(); ++i) {
    const Promotion common = Promotion().add(tree.leaves[i]).add(other.leaves[i]);
    tree.leaves[i] = with_weakness(common.convert(tree.leaves[i]), common.is_weak());
  }
  return tree;
}

Unpacked joined_value(const Hooks& hooks, const Unpacked& value, const Unpacked& other) {
  Unpacked wider = hooks.join(value, blank(other));
  if (hooks.type_of(wider) != hooks.type_of(value)) {
    fail("the join of {} gives a value of {} for one of {}", hooks.interpreter->name_in_errors(),
         hooks.type_of(wider), hooks.type_of(value));
  }
  return wider;
}

}  // namespace

Values lifted_like(const Hooks& hooks, Values values, const Values& others) {
  for (std::size_t i = 0; i < others.size(); ++i) {
    if (!others[i].is_constant()) values[i] = lifted(hooks, values[i]);
  }
  return values;
}

Values joined_with(const Hooks& hooks, Values values, const Values& others, const Mask& is_state) {
  for (std::size_t i = 0; i < is_state.size(); ++i) {
    if (is_settled(values[i], others[i], is_state[i])) continue;
    Unpacked wider = is_state[i] ? joined_state(values[i], others[i])
                                 : joined_value(hooks, values[i], others[i]);
    if (!is_settled(wider, values[i], is_state[i])) values[i] = std::move(wider);
  }
  return values;
}

bool are_settled(const Values& values, const Values& others, const Mask& is_state) {
  for (std::size_t i = 0; i < is_state.size(); ++i) {
    if (!is_settled(values[i], others[i], is_state[i])) return false;
  }
  return true;
}

void fail_to_settle(const Hooks& hooks, const char* what, const Values& values,
                    const Values& others, const Mask& is_state) {
  std::size_t i = 0;
  while (i + 1 < is_state.size() && is_settled(values[i], others[i], is_state[i])) ++i;
  const std::string first = leaf_types(values[i]), second = leaf_types(others[i]);
  fail("{} {} of {} that differ in {}: {} and {}. {}", what, is_state[i] ? "states" : "values",
       hooks.interpreter->name_in_errors(),
       first == second ? "a member that is not an array" : "their leaves", first, second,
       is_state[i] ? "What is given to carry must keep its structure and its shapes: keep a count "
                     "in an Array, and a list in an Array with room for all of it"
                   : "Override join, so that it gives one structure for both");
}

void check_rounds(const Hooks& hooks, std::int64_t rounds, const Values& values) {
  // A change may have to go through all the values, one in each round.
  constexpr std::int64_t kSpareRounds = 100;
  if (rounds < kSpareRounds + std::ssize(values)) return;
  fail(
      "the values of {} have not settled after {} rounds of joins. Make join stop growing, as by "
      "giving a value that holds all others",
      hooks.interpreter->name_in_errors(), rounds);
}

}  // namespace weft::detail
