#include "weft/transforms/staging/loop_state.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "weft/base/lists.h"
#include "weft/core/ops/internal.h"
#include "weft/ir/analysis/fingerprint.h"
#include "weft/ir/passes/extract.h"
#include "weft/transforms/staging/default_arguments.h"

namespace weft::detail {
namespace {

/// The items, with `twin(i)` behind each that is flagged.
template <class List, class Twin>
VectorOf<List> with_twins(const List& items, const Mask& twins, const Twin& twin) {
  VectorOf<List> all;
  for (std::size_t i = 0; i < items.size(); ++i) {
    all.push_back(items[i]);
    if (i < twins.size() && twins[i]) all.push_back(twin(i));
  }
  return all;
}

/// The inverse: the items, and for each its twin or else an empty value.
template <class List>
std::pair<VectorOf<List>, VectorOf<List>> without_twins(const List& all, const Mask& twins) {
  VectorOf<List> items, their_twins;
  for (auto next = all.begin(); next != all.end();) {
    const bool has_twin = items.size() < twins.size() && twins[items.size()];
    items.push_back(*next++);
    their_twins.push_back(has_twin ? *next++ : typename List::value_type());
  }
  return {std::move(items), std::move(their_twins)};
}

/// A weak leaf takes the dtype that the body gives it, and a default f32 yields to f64.
bool needs_promotion(const Array& carry, const Array& returned) {
  if (!carry.is_weak()) {
    return is_default(carry) && returned.dtype() == double_of(carry.dtype()) && !returned.is_weak();
  }
  const Promotion common = Promotion().add(carry).add(returned);
  return common.dtype() != carry.dtype() || !common.is_weak();
}

bool any_needs_promotion(const Arrays& carry, std::span<const Array> returned) {
  return !std::ranges::equal(carry, returned.first(carry.size()), std::not_fn(needs_promotion));
}

void promote_carry(Arrays& carry, std::span<const Array> returned) {
  for (std::size_t i = 0; i < carry.size(); ++i) {
    if (!needs_promotion(carry[i], returned[i])) continue;
    const Promotion common = Promotion().add(carry[i]).add(returned[i]);
    carry[i] = common.mark(common.convert(carry[i]));
  }
}

/// The first of `returned`, converted to the types of the carry. Throws unless they fit those.
Arrays next_carry_from(std::span<const Array> returned, const Arrays& carry) {
  Arrays next;
  for (std::size_t i = 0; i < carry.size(); ++i) {
    if (!fits(returned[i], carry[i].type())) {
      fail(
          "the carry changes type: it goes in as {}{}, and the body returns {}. Make the initial "
          "value and the body's result agree in dtype and shape",
          carry[i].type(), which_leaf(i, carry.size()), returned[i].type());
    }
    const Promotion common = Promotion().add(carry[i]).add(returned[i]);
    const Array converted = is_default(carry[i]) ? common.convert(returned[i], carry[i].dtype())
                                                 : promote_to(returned[i], carry[i].dtype());
    next.push_back(with_weakness(converted, carry[i].is_weak()));
  }
  return next;
}

/// A loop's body, with f64 in the places of its default arguments and results.
struct WideBody {
  /// `captured` are for `program`, which computes all that is not default, and the sources.
  Arrays operator()(std::span<const Array> constants, std::span<const Array> captured,
                    std::span<const Array> arguments) const {
    Arrays narrow = joined(arguments);
    for (const std::int64_t i : flagged_positions(default_arguments))
      narrow[i] = strict::convert(narrow[i], single_of(narrow[i].dtype()));
    Arrays results = eval(program, joined(captured, narrow));
    const Arrays sources = from(results, std::ssize(has_recipe));
    results.resize(has_recipe.size());

    const Arrays wide =
        spread(function(constants, joined(flagged(arguments, uses_argument), sources)), has_recipe);
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (has_recipe[i]) results[i] = wide[i];
      if (i < carry_count && default_arguments[i]) results[i] = in_double(results[i]);
    }
    return results;
  }

  ir::Program program;
  Detached::Function function;
  Mask default_arguments, uses_argument, has_recipe;
  std::size_t carry_count;
};

}  // namespace

Mask weakness_of(std::span<const Array> arrays) {
  return each(arrays, [](const Array& array) { return array.is_weak(); });
}

Arrays weak_where(std::span<const Array> arrays, const Mask& weak) {
  Arrays marked = joined(arrays);
  for (std::size_t i = 0; i < weak.size(); ++i) Access::set_weak(marked[i], weak[i]);
  return marked;
}

bool fits(const Array& array, const ir::Type& wanted) {
  const auto promoted = [&] { return Promotion().add(array).add(scalar_of(0, wanted.dtype)); };
  const bool converts =
      array.is_weak() || (is_default(array) && wanted.dtype == double_of(array.dtype()));
  return array.shape() == wanted.shape &&
         (array.dtype() == wanted.dtype || (converts && promoted().dtype() == wanted.dtype));
}

std::string which_leaf(std::size_t leaf, std::size_t count) {
  return count > 1 ? " (leaf " + std::to_string(leaf) + " of its tree)" : "";
}

void take_next_carry(Arrays& carry, std::span<const Array> returned) {
  promote_carry(carry, returned);
  carry = next_carry_from(returned, carry);
}

LoopState::LoopState(Arrays carry, Arrays xs)
    : carry_(std::move(carry)),
      xs_(std::move(xs)),
      twins_(carry_.size() + xs_.size()),
      wanted_twins_(twins_) {}

Traced LoopState::trace(const FlatFunction& f) {
  const Arrays leaves = joined(carry_, xs_);
  const auto row_type = [](const Array& x) {
    return ir::Type{x.dtype(), ir::drop(x.shape(), {0})};
  };
  const std::vector<ir::Type> types = joined(types_of(carry_), each(xs_, row_type));
  const auto marked = [&](std::span<const Array> tracers) {
    const auto [plain, twins] = without_twins(tracers, twins_);
    const DefaultArguments arguments(plain, default_flags(leaves), [&](std::size_t i) {
      wanted_twins_[i] = true;
      // Without the twin any value will do, since this trace is then discarded.
      return twins_[i] ? twins[i] : in_double(plain[i]);
    });
    return f(weak_where(arguments.arrays(), weakness_of(leaves)));
  };
  const auto twin_type = [&](std::size_t i) {
    return ir::Type{double_of(types[i].dtype), types[i].shape};
  };
  return detail::trace(current_site().operation, marked, with_twins(types, twins_, twin_type));
}

bool LoopState::trace_once(const FlatFunction& body, LoopPlace& place) {
  const auto converted = [&](std::span<const Array> arguments) {
    returned_ = body(arguments);
    return any_needs_promotion(carry_, returned_) ? returned_ : outputs_of_body(arguments);
  };
  const Mask defaults = default_flags(joined(carry_, xs_));
  for (std::size_t i = 0; i < defaults.size(); ++i) twins_[i] = wanted_twins_[i] && defaults[i];
  wanted_twins_ = twins_;
  place.rewind();
  body_ = trace(converted);
  const bool is_settled = !lacks_twins() && !any_needs_promotion(carry_, returned_);
  promote_carry(carry_, returned_);
  return is_settled;
}

bool LoopState::settles_as_before(const FlatFunction& body, LoopPlace& place) {
  Precedent& precedent = place.precedent();
  if (precedent.bodies.empty() || precedent.twins.size() != twins_.size() ||
      kinds_of(carry_) != precedent.given) {
    return false;
  }
  LoopState guess = *this;
  try {
    promote_carry(guess.carry_, each(precedent.settled, number_of));
    guess.wanted_twins_ = precedent.twins;
    if (!guess.trace_once(body, place) ||
        !precedent.bodies.contains(ir::loose_fingerprint(guess.body_->program))) {
      return false;
    }
  } catch (const Error&) {
    // If the mistake is the body's and not the guess's, a trace from the start finds it too.
    precedent.bodies.clear();
    return false;
  }
  *this = std::move(guess);
  return true;
}

void LoopState::settle(const FlatFunction& body) {
  LoopPlace place;
  if (settles_as_before(body, place)) return;
  const std::vector<LeafKind> given = kinds_of(carry_);
  if (trace_once(body, place)) return;
  while (!trace_once(body, place)) continue;
  if (!place.is_nested()) return;
  Precedent& precedent = place.precedent();
  if (given != precedent.given) precedent.bodies.clear();
  precedent.given = given;
  precedent.settled = kinds_of(carry_);
  precedent.twins = twins_;
  precedent.bodies.insert(ir::loose_fingerprint(body_->program));
}

Traced LoopState::trace_body(const FlatFunction& body) {
  settle(body);
  const std::int64_t source_count = detached_ ? std::ssize(detached_->sources()) : 0;
  const std::int64_t result_count = std::ssize(body_->program.outputs()) - source_count;
  return {ir::with_first_outputs(body_->program, result_count), body_->captured};
}

Arrays LoopState::outputs_of_body(std::span<const Array> arguments) {
  const Arrays results =
      joined(next_carry_from(returned_, carry_), from(returned_, std::ssize(carry_)));
  const Arrays outputs =
      with_twins(results, before(twins_, std::ssize(carry_)),
                 [&](std::size_t i) { return widen_for(meetings_since(start_), results[i]); });
  returned_defaults_ = default_flags(results);
  detached_.reset();
  if (count_flags(returned_defaults_) == 0 || count_flags(twins_) > 0) return outputs;
  return joined(outputs, detached_.emplace(results, arguments).sources());
}

Arrays LoopState::carry_operands() const {
  const auto twin = [&](std::size_t i) { return widen_for(meetings_since(start_), carry_[i]); };
  return with_twins(each(carry_, as_chosen), twins_, twin);
}

Arrays LoopState::row_operands() const {
  const auto twin = [&](std::size_t i) { return widen_for(meetings_since(start_), xs_[i]); };
  return with_twins(each(xs_, as_chosen), from(twins_, std::ssize(carry_)), twin);
}

// The body was traced as if a default carry stayed so. If it returns a chosen one, all that is
// computed from that in the next trip is chosen too.
Mask LoopState::default_results() const {
  const Mask carry_twins = before(twins_, std::ssize(carry_));
  Mask defaults = returned_defaults_, turns_chosen(twins_.size());
  while (true) {
    Mask found(twins_.size());
    for (std::size_t i = 0; i < carry_.size(); ++i)
      found[i] = is_default(carry_[i]) && !defaults[i];
    if (found == turns_chosen) return defaults;
    turns_chosen = std::move(found);
    const Mask inputs = with_twins(turns_chosen, twins_, [](std::size_t /*i*/) { return false; });
    const Mask reached =
        without_twins(reached_through_f32(body_->program, inputs), carry_twins).first;
    for (std::size_t i = 0; i < defaults.size(); ++i) defaults[i] = defaults[i] && !reached[i];
  }
}

Arrays LoopState::results_from(const Arrays& outputs) const {
  const auto [plain, twins] = without_twins(outputs, before(twins_, std::ssize(carry_)));
  Arrays results = default_where(plain, default_results());
  // A conversion that the user asked for may have settled for the f32 values.
  const bool are_twins_exact = meetings_since(start_).promotions > 0;
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (are_twins_exact && is_default(results[i]) && !is_absent(twins[i])) {
      results[i] = with_wide_value(results[i], twins[i]);
    }
  }
  return weak_where(results, weakness_of(joined(carry_, from(returned_, std::ssize(carry_)))));
}

void LoopState::attach_recipes(std::span<Array> results, Rerun rerun) const {
  const Mask defaults = default_flags(results);
  if (!detached_ || detached_->has_recipe() != returned_defaults_ || count_flags(defaults) == 0 ||
      body_->program.has_effects()) {
    return;
  }
  const Arrays leaves = joined(carry_, xs_);
  const WideBody body{body_->program,          detached_->function(),
                      default_flags(leaves),   detached_->uses_argument(),
                      detached_->has_recipe(), carry_.size()};
  const auto in_f64 = [body, defaults, rerun = std::move(rerun),
                       constant_count = detached_->constants().size(),
                       captured_count = body_->captured.size()](std::span<const Array> operands) {
    const auto step = [&](std::span<const Array> arguments) {
      return body(operands.first(constant_count), operands.subspan(constant_count, captured_count),
                  arguments);
    };
    const auto state = operands.subspan(constant_count + captured_count);
    return flagged(
        rerun(step, joined(state.first(body.carry_count)), joined(state.subspan(body.carry_count))),
        defaults);
  };
  Ingredients operands = detached_->constants();
  operands.add(Ingredients(joined(body_->captured, leaves)));
  std::move(operands).make(results, defaults, in_f64);
}

}  // namespace weft::detail
