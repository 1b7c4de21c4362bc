#include "weft/ir/analysis/label_sets.h"

#include <algorithm>
#include <numeric>

#include "weft/ir/dims.h"

namespace weft::ir {
namespace {

/// Whether partial results can be combined. That fails if a result would be cut along the label or
/// folded along it twice, because the parts would then cover only blocks on a diagonal.
bool can_combine(const Label& label, std::int64_t number, const std::vector<Dims>& results) {
  return std::ranges::all_of(label.folded_into, [&](std::int64_t result) {
    return !contains(results[result], number) && std::ranges::count(label.folded_into, result) == 1;
  });
}

}  // namespace

std::vector<Dims> LabelSets::add(std::span<const Type> types) {
  std::vector<Dims> arrays(types.size());
  for (std::size_t i = 0; i < types.size(); ++i) {
    for (const std::int64_t extent : types[i].shape) {
      arrays[i].push_back(extent < 2 ? kNoLabel : add(Label{.units = extent}));
    }
  }
  return arrays;
}

std::int64_t LabelSets::add(const Label& label) {
  parents_.push_back(std::ssize(labels_));
  labels_.push_back(label);
  return parents_.back();
}

std::int64_t LabelSets::root_of(std::int64_t label) {
  while (parents_[label] != label) label = parents_[label] = parents_[parents_[label]];
  return label;
}

void LabelSets::merge_into(std::int64_t root, const Label& other) {
  Label& label = labels_[root];
  label.role = std::max(label.role, other.role);
  label.units = std::gcd(label.units, other.units);
  if (!other.combiner) return;
  if (label.combiner && label.combiner != other.combiner) label.role = Role::kWhole;
  label.combiner = other.combiner;
  label.folded_into = join(label.folded_into, other.folded_into);
}

void LabelSets::tie(std::int64_t a, std::int64_t b) {
  if (a == kNoLabel || b == kNoLabel) return;
  const std::int64_t kept = root_of(a), merged = root_of(b);
  if (kept == merged) return;
  parents_[merged] = kept;
  merge_into(kept, labels_[merged]);
}

void LabelSets::tie_axes(const Dims& a, const Dims& b) {
  for (int back = 1; back <= std::min(a.size(), b.size()); ++back) {
    tie(a[a.size() - back], b[b.size() - back]);
  }
}

void LabelSets::require(std::int64_t label, Role role) {
  if (label != kNoLabel) merge_into(root_of(label), {.role = role});
}

void LabelSets::require_all(const Dims& labels, Role role) {
  for (const std::int64_t label : labels) require(label, role);
}

void LabelSets::fold(std::int64_t label, const Primitive& combiner, const Dims& results) {
  if (label == kNoLabel) return;
  merge_into(root_of(label),
             {.role = Role::kFolded, .combiner = &combiner, .folded_into = results});
}

std::vector<Label> LabelSets::finish(std::vector<Dims>& arrays, std::vector<Dims>& results) && {
  std::vector<Label> merged;
  std::vector<std::int64_t> numbers(labels_.size(), kNoLabel);
  const auto renumber = [&](Dims& array) {
    for (int axis = 0; axis < array.size(); ++axis) {
      if (array[axis] == kNoLabel) continue;
      const std::int64_t root = root_of(array[axis]);
      if (numbers[root] == kNoLabel) {
        numbers[root] = std::ssize(merged);
        merged.push_back(labels_[root]);
      }
      array[axis] = numbers[root];
      if (position(array, array[axis]) < axis) merged[array[axis]].role = Role::kWhole;
    }
  };
  std::ranges::for_each(arrays, renumber);
  std::ranges::for_each(results, renumber);

  for (std::int64_t number = 0; number < std::ssize(merged); ++number) {
    Label& label = merged[number];
    const bool is_indivisible = label.role < Role::kShifted && label.units == 1;
    if (label.role == Role::kWhole || is_indivisible || !can_combine(label, number, results)) {
      label = {.role = Role::kWhole};
    }
  }
  return merged;
}

}  // namespace weft::ir
