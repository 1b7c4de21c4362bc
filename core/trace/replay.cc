#include "weft/core/trace/replay.h"

#include <algorithm>
#include <map>
#include <unordered_map>
#include <utility>

#include "weft/core/default_floats.h"
#include "weft/core/ops/internal.h"
#include "weft/core/trace/variables.h"

namespace weft::detail {

/// Walks the graph, and gives each value a variable.
class Replay::Lister {
 public:
  Lister(Replay& replay, const std::function<bool(const Step&)>& is_input,
         std::vector<Term>& inputs)
      : replay_(replay), is_input_(is_input), inputs_(inputs) {}

  std::vector<Use> uses_of(std::span<const Term> terms) {
    return each(terms, [&](const Term& term) {
      const ir::Var var = var_of(term);
      ++replay_.uses_[var];
      return Use{var, term.is_widened};
    });
  }

 private:
  using Identity = std::pair<const void*, int>;

  static Identity identity_of(const Term& term) {
    if (term.step) return {term.step.get(), term.result};
    if (term.array) return {term.array.get(), 0};
    return {term.source.lock().get(), 0};
  }

  ir::Var new_var(Identity identity) {
    replay_.uses_.push_back(0);
    return vars_[identity] = static_cast<ir::Var>(replay_.uses_.size()) - 1;
  }

  ir::Var var_of(const Term& term) {
    const Identity identity = identity_of(term);
    if (const auto known = vars_.find(identity); known != vars_.end()) return known->second;
    if (term.step && !is_input_(*term.step)) return list(*term.step)[term.result];
    const ir::Var var = new_var(identity);
    if (term.array && term.array->kind != Node::Kind::kTracer) {
      replay_.constants_.emplace_back(var, term.array);
    } else {
      replay_.inputs_.push_back(var);
      inputs_.push_back(term);
      inputs_.back().is_widened = false;
    }
    return var;
  }

  const std::vector<ir::Var>& list(const Step& step) {
    Instruction instruction{step.compute, step.level, uses_of(step.operands), {}};
    for (int i = 0; i < step.result_count; ++i) instruction.results.push_back(new_var({&step, i}));
    return replay_.instructions_.emplace_back(std::move(instruction)).results;
  }

  Replay& replay_;
  const std::function<bool(const Step&)>& is_input_;
  std::vector<Term>& inputs_;
  std::map<Identity, ir::Var> vars_;
};

Replay::Replay(std::span<const Term> results, const std::function<bool(const Step&)>& is_input,
               std::vector<Term>& inputs) {
  results_ = Lister(*this, is_input, inputs).uses_of(results);
}

Arrays Replay::run(Arrays inputs, Where where) const {
  Variables variables(uses_);
  variables.assign(inputs_, std::move(inputs));
  for (const auto& [var, node] : constants_) variables.assign({&var, 1}, {Access::wrap(node)});
  const auto take = [&](std::span<const Use> uses) {
    return each(uses, [&](const Use& use) {
      const Array value = std::move(variables.take({&use.var, 1}).front());
      return use.is_widened ? in_double(value) : value;
    });
  };
  for (const Instruction& instruction : instructions_) {
    if (where == Where::kOwnLevels && !instruction.level.is_live()) return {};
    const auto compute = [&] { return instruction.compute(take(instruction.operands)); };
    Arrays results = where == Where::kHere ? compute() : instruction.level.run(compute);
    if (results.empty()) return {};
    variables.assign(instruction.results, std::move(results));
  }
  return take(results_);
}

std::optional<Array> follow_recipe(const Recipe& recipe) {
  const Level level = recipe.value.level();
  if (!level.is_live()) return std::nullopt;
  std::vector<Term> leaves;
  const Replay replay({&recipe.value, 1}, [](const Step& /*step*/) { return false; }, leaves);
  Arrays values;
  for (const Term& leaf : leaves) {
    const std::shared_ptr<const Source> source = leaf.source.lock();
    if (!leaf.array && !source) return std::nullopt;
    values.push_back(Access::wrap(source ? source->array : leaf.array));
  }
  const Arrays results =
      level.run([&] { return replay.run(std::move(values), Replay::Where::kOwnLevels); });
  return results.empty() ? std::nullopt : std::optional(results.front());
}

namespace {

/// Where an input of a detached replay comes from: which of three lists, and where in that.
struct Place {
  enum List : std::uint8_t { kConstants, kArguments, kSources } list;
  std::size_t position;
};

bool can_be_followed(const Array& array) { return is_default(array) && has_live_recipe(array); }

Detached::Function function_of(Replay replay, std::vector<Place> places,
                               const Mask& uses_argument) {
  return [replay = std::make_shared<const Replay>(std::move(replay)), places = std::move(places),
          uses_argument](std::span<const Array> constants, std::span<const Array> inputs) {
    const Arrays arguments = spread(inputs, uses_argument);
    const std::span<const Array> lists[] = {constants, arguments,
                                            inputs.subspan(count_flags(uses_argument))};
    const auto value_at = [&](const Place& place) { return lists[place.list][place.position]; };
    return replay->run(each(places, value_at), Replay::Where::kHere);
  };
}

}  // namespace

Detached::Detached(std::span<const Array> results, std::span<const Array> arguments)
    : has_recipe_(each(results, can_be_followed)), uses_argument_(arguments.size()) {
  std::unordered_map<const Step*, std::size_t> argument_of_step;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    if (can_be_followed(arguments[i]))
      argument_of_step[Access::recipe(arguments[i])->value.step.get()] = i;
  }
  const std::vector<Term> values = each(flagged(results, has_recipe_), [&](const Array& result) {
    const Recipe& recipe = Access::recipe(result)->shortest();
    constants_.keep(recipe.kept);
    return recipe.value;
  });

  const int height = Level::top().height();
  const auto is_input = [&](const Step& step) {
    return step.level.height() < height || argument_of_step.contains(&step);
  };
  std::vector<Term> inputs;
  Replay replay(values, is_input, inputs);

  std::vector<Place> places = each(inputs, [&](const Term& term) -> Place {
    if (term.level().height() < height) {
      needs_outer_interpreter_ = needs_outer_interpreter_ || term.level().height() > 0;
      constants_.add(term);
      return {Place::kConstants, constants_.size() - 1};
    }
    if (term.array) {
      sources_.push_back(Access::wrap(term.array));
      return {Place::kSources, sources_.size() - 1};
    }
    const std::size_t argument = argument_of_step.at(term.step.get());
    uses_argument_[argument] = true;
    return {Place::kArguments, argument};
  });
  function_ = function_of(std::move(replay), std::move(places), uses_argument_);
}

void Detached::attach(std::span<Array> arrays, const Mask& flags, const Ingredients& inputs,
                      Transformation transformation) const {
  if (count_flags(flags) == 0) return;
  const auto compute = [function = function_, transformation = std::move(transformation),
                        count = constants_.size()](std::span<const Array> operands) {
    const auto wide = [&](std::span<const Array> rest) {
      return function(operands.first(count), rest);
    };
    return transformation ? transformation(wide, operands.subspan(count))
                          : wide(operands.subspan(count));
  };
  Ingredients operands = constants_;
  operands.add(inputs);
  std::move(operands).make(arrays, flags, compute);
}

}  // namespace weft::detail
