#include "weft/transforms/checking/comparison.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include <fmt/format.h>

#include "weft/core/ops/internal.h"
#include "weft/transforms/checking/diagnosis.h"
#include "weft/transforms/extend/probes.h"

namespace weft::detail {
namespace {

/// An element of arrays that have a row for each participant.
struct Element {
  std::size_t leaf = 0;
  /// In its leaf.
  std::int64_t position;

  /// `overall` counts the elements of all leaves.
  Element(std::span<const Array> leaves, std::int64_t overall) : position(overall) {
    while (position >= leaves[leaf].size()) position -= leaves[leaf++].size();
  }

  std::string value_in(std::span<const Array> leaves) const {
    const Array value = leaves[leaf].reshape({-1})[position];
    if (value.dtype() == f64) return fmt::format("{}", value.item<double>());
    return is_float(value.dtype()) ? fmt::format("{}", value.item<float>()) : format_as(value);
  }
};

ElementName name_of(std::span<const Array> leaves, const TreeName& tree, std::int64_t overall) {
  const Element element(leaves, overall);
  const Shape& shape = leaves[element.leaf].shape();
  Dims index = ir::strides_of(shape);
  for (int axis = 0; axis < index.size(); ++axis) {
    index[axis] = element.position / index[axis] % shape[axis];
  }
  const std::string leaf = tree.of_leaf(element.leaf);
  return {static_cast<int>(index[0]),
          index.size() == 1 ? leaf : "element " + format_as(ir::drop(index, {0})) + " of " + leaf};
}

}  // namespace

std::string TreeName::of_leaf(std::size_t leaf) const {
  return paths[leaf].empty() ? whole : "`" + paths[leaf] + "` of " + whole;
}

Comparison::Comparison(Subject subject, std::int64_t runs)
    : subject_(std::move(subject)),
      mine_(subject_.mine, subject_.axis, runs),
      reference_(subject_.reference, subject_.axis, runs),
      scales_(subject_.results.paths.size()) {}

Mask Comparison::right_elements(const Array& actual, const Array& expected, double& scale) const {
  Mask is_right(actual.size());
  if (!is_float(actual.dtype())) {
    const auto bits = [](const Array& x) {
      return strict::convert(x, i64).to_vector<std::int64_t>();
    };
    const auto a = bits(actual), b = bits(expected);
    for (std::size_t i = 0; i < a.size(); ++i) is_right[i] = a[i] == b[i];
    return is_right;
  }
  const Numbers a = actual.to_vector<double>(), b = expected.to_vector<double>();
  for (const double x : b) scale = std::isfinite(x) ? std::max(scale, std::abs(x)) : scale;
  // The last third of the digits may differ, or as much as a sum of so many terms can.
  const double spacing = coarsest_spacing({&actual, 1});
  const double rounding = std::sqrt(subject_.axis.size) * spacing;
  const double rtol = subject_.rtol.value_or(std::max(std::pow(spacing, 2.0 / 3), rounding));
  const double tolerance = std::max(rtol * scale, subject_.ignores_noise ? 4 * rounding : 0);
  for (std::size_t i = 0; i < a.size(); ++i) {
    is_right[i] = a[i] == b[i] || std::abs(a[i] - b[i]) <= tolerance ||
                  (std::isnan(a[i]) && std::isnan(b[i]));
  }
  return is_right;
}

void Comparison::check(const Arrays& arguments) {
  const Arrays actual = mine_.run(arguments), expected = reference_.run(arguments);
  Mask is_right;
  for (std::size_t i = 0; i < actual.size(); ++i) {
    const Mask own = right_elements(actual[i], expected[i], scales_[i]);
    is_right.insert(is_right.end(), own.begin(), own.end());
  }
  const std::int64_t position =
      std::find(is_right.begin(), is_right.end(), false) - is_right.begin();
  if (position == std::ssize(is_right)) return;
  const auto [participant, name] = name_of(actual, subject_.results, position);
  const Element element(actual, position);
  fail("with {} participant{}, {} on participant {} is {}, but the reference gives {}.{}",
       subject_.axis.size, subject_.axis.size == 1 ? "" : "s", name, participant,
       element.value_in(actual), element.value_in(expected),
       explanation(arguments, actual, is_right, position));
}

std::string Comparison::explanation(const Arrays& arguments, const Arrays& results,
                                    const Mask& is_right, std::int64_t position) const {
  const std::size_t followed = subject_.inputs.paths.size();
  const auto mine = provenance_of(subject_.mine, arguments, followed, subject_.axis);
  const auto reference =
      mine ? provenance_of(subject_.reference, arguments, followed, subject_.axis) : std::nullopt;
  if (!reference) {
    return "\n  The checker cannot tell whose contribution is wrong: there is too much to follow "
           "element by element. Try fewer participants or a smaller block, and no pmap inside.";
  }
  const auto inputs = std::span(arguments).last(followed);
  return diagnosis({*mine, *reference, is_right,
                    [&](std::int64_t at) { return name_of(inputs, subject_.inputs, at); },
                    [&](std::int64_t at) { return name_of(results, subject_.results, at); }},
                   position);
}

}  // namespace weft::detail
