#include "weft/core/trace/recipe.h"

#include <algorithm>
#include <utility>

#include "weft/core/default_floats.h"

namespace weft::detail {
namespace {

/// A loop that never meets f64 must not record without end.
constexpr int kMaxDepth = 256;

/// A loop may compute each array from the last before that meets f64, and so never see its
/// shortcut. Such a chain is cut short at this depth, by computing its f64 value.
constexpr int kMaxDepthBesideF64 = 8;

/// A leaf of at most this size is not worth counting.
constexpr std::int64_t kSmallBytes = 64;
/// An array keeps as many bytes of sources as it has itself, within these bounds.
constexpr std::int64_t kLeastBudget = 1 << 20, kGreatestBudget = 16 << 20;
constexpr std::size_t kMaxSources = 64;
/// The least budget holds only while the sources that fit it take less than this in all. Else a
/// list of each batch's mean would keep every batch.
constexpr std::int64_t kMaxBytesOfSmallSources = 32 << 20;

constinit std::atomic<std::int64_t> bytes_of_small_sources = 0;

std::shared_ptr<const Source> new_source(const Array& array, std::int64_t cost) {
  const std::int64_t counted = cost <= kLeastBudget ? cost : 0;
  bytes_of_small_sources += counted;
  return {new Source{Access::node(array), cost}, [counted](const Source* source) {
            bytes_of_small_sources -= counted;
            delete source;
          }};
}

std::int64_t budget_of(const ir::Type& type) {
  const std::int64_t least = bytes_of_small_sources <= kMaxBytesOfSmallSources ? kLeastBudget : 0;
  return std::clamp(type.bytes(), least, kGreatestBudget);
}

bool is_counted(const Array& leaf) { return !is_tracer(leaf) && leaf.type().bytes() > kSmallBytes; }

}  // namespace

Level Term::level() const { return step ? step->level : array ? Level::of(*array) : Level(); }

bool has_live_recipe(const Array& array) {
  const std::shared_ptr<const Recipe>& recipe = Access::recipe(array);
  return recipe && recipe->value.level().is_live();
}

Ingredients::Ingredients(std::span<const Array> arrays) {
  terms_.reserve(arrays.size());
  for (const Array& array : arrays) add(array);
}

void Ingredients::add(const Array& array) {
  if (has_live_recipe(array)) {
    const Step* step = Access::recipe(array)->shortest().value.step.get();
    if (step && step->depth >= kMaxDepthBesideF64 && *step->has_met_f64) wide_value(array);
    const Recipe& shortest = Access::recipe(array)->shortest();
    terms_.push_back(shortest.value);
    keep(shortest.kept);
  } else if (is_default(array) || (is_counted(array) && array.type().bytes() > kGreatestBudget)) {
    terms_.emplace_back();
    is_complete_ = false;
  } else if (is_counted(array)) {
    // The caller may change or free borrowed memory as soon as the operation has returned.
    sources_.push_back(new_source(unborrowed(array), array.type().bytes()));
    terms_.push_back({.source = sources_.back()});
  } else {
    terms_.push_back({.array = Access::node(unborrowed(array))});
  }
}

void Ingredients::add_widened(const Array& array) {
  add(array);
  terms_.back().is_widened = true;
}

void Ingredients::add(const Ingredients& others) {
  terms_.insert(terms_.end(), others.terms_.begin(), others.terms_.end());
  keep(others.sources_);
  is_complete_ = is_complete_ && others.is_complete_;
}

void Ingredients::keep(const Sources& sources) {
  for (const auto& source : sources) {
    if (sources_.size() > kMaxSources) return;
    if (std::ranges::find(sources_, source) == sources_.end()) sources_.push_back(source);
  }
}

std::shared_ptr<const Recipe> Ingredients::recipe_for(const ir::Type& type, Term value) const {
  auto recipe = std::make_shared<Recipe>();
  recipe->value = std::move(value);
  std::int64_t room = budget_of(type);
  for (const auto& source : sources_) {
    if (source->cost > room || recipe->kept.size() == kMaxSources) continue;
    room -= source->cost;
    recipe->kept.push_back(source);
  }
  return recipe;
}

void Ingredients::make(std::span<Array> results, FlatFunction compute, Level least_level) && {
  Level level = std::move(least_level);
  const auto raise_to = [&](Level other) {
    if (other.height() > level.height()) level = std::move(other);
  };
  const Step* deepest = nullptr;
  for (const Term& term : terms_) {
    raise_to(term.level());
    if (term.step && (!deepest || term.step->depth > deepest->depth)) deepest = term.step.get();
  }
  for (const Array& result : results) {
    raise_to(Level::of(*Access::node(result)));
  }

  std::shared_ptr<const Step> step;
  if (const int depth = deepest ? deepest->depth + 1 : 1; is_complete_ && depth <= kMaxDepth) {
    auto has_met_f64 = deepest ? deepest->has_met_f64 : std::make_shared<std::atomic<bool>>(false);
    step = std::make_shared<const Step>(Step{std::move(compute), std::move(terms_),
                                             static_cast<int>(results.size()), std::move(level),
                                             depth, std::move(has_met_f64)});
  }
  for (int i = 0; i < std::ssize(results); ++i) {
    Access::set_origin(results[i], true,
                       step ? recipe_for(results[i].type(), {.step = step, .result = i}) : nullptr);
  }
}

void Ingredients::make(std::span<Array> arrays, const Mask& flags, FlatFunction compute) && {
  Arrays results = flagged(arrays, flags);
  std::move(*this).make(results, std::move(compute));
  auto next = results.begin();
  for (const std::int64_t position : flagged_positions(flags))
    arrays[position] = std::move(*next++);
}

std::shared_ptr<const Recipe> Ingredients::only(const ir::Type& type) && {
  return is_complete_ ? recipe_for(type, std::move(terms_.front())) : nullptr;
}

std::unique_ptr<Recipe> recipe_of_value(const Array& wide) {
  auto recipe = std::make_unique<Recipe>();
  if (!is_counted(wide)) {
    recipe->value.array = Access::node(wide);
    return recipe;
  }
  // A program that has met f64 needs the memory for it. At half its cost, the value fits the budget
  // of the next array of its shape.
  recipe->kept = {new_source(wide, wide.type().bytes() / 2)};
  recipe->value.source = recipe->kept.front();
  return recipe;
}

}  // namespace weft::detail
