// Einstein summation: parse the subscripts, tidy each operand, then multiply them in pairs.
#include <algorithm>
#include <limits>
#include <map>

#include "weft/core/ops/internal.h"

namespace weft {

using namespace detail;

namespace {

/// An array with a label for each axis. A letter is labelled by its code, and the axes of an
/// ellipsis by ..., -2, -1, so that they line up from the last.
struct Term {
  Array array;
  Dims labels;
};
using Extents = std::map<std::int64_t, std::int64_t>;

constexpr std::string_view kEllipsis = "...";

/// The labels of one subscript, whose ellipsis stands for `ellipsis_rank` axes.
Dims parse_labels(std::string_view text, int ellipsis_rank) {
  Dims labels;
  const std::size_t ellipsis_at = text.find(kEllipsis);
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (i == ellipsis_at) {
      labels = ir::join(labels, Dims::range(-ellipsis_rank, 0));
      i += kEllipsis.size() - 1;
    } else if ((text[i] >= 'a' && text[i] <= 'z') || (text[i] >= 'A' && text[i] <= 'Z')) {
      labels.push_back(text[i]);
    } else {
      fail("the subscript \"{}\" may have only letters and one \"...\"", text);
    }
  }
  return labels;
}

std::vector<Term> parse_terms(std::string_view inputs, const Arrays& operands) {
  const std::int64_t count = std::count(inputs.begin(), inputs.end(), ',') + 1;
  if (count != std::ssize(operands)) {
    fail("\"{}\" names {} operands, but {} were given", inputs, count, operands.size());
  }
  std::vector<Term> terms;
  for (const Array& operand : operands) {
    const std::string_view text = inputs.substr(0, inputs.find(','));
    inputs.remove_prefix(std::min(text.size() + 1, inputs.size()));
    const int unnamed = operand.ndim(current_site().location) - parse_labels(text, 0).size();
    terms.push_back({operand, parse_labels(text, std::max(unnamed, 0))});
    if (terms.back().labels.size() != operand.ndim()) {
      fail("the subscript \"{}\" does not match the {} axes of {}", text, operand.ndim(),
           format_as(operand.type()));
    }
  }
  return terms;
}

Extents find_extents(const std::vector<Term>& terms) {
  Extents extents;
  for (const auto& [array, labels] : terms) {
    for (int axis = 0; axis < labels.size(); ++axis) {
      const std::int64_t own = array.shape()[axis];
      std::int64_t& known = extents.try_emplace(labels[axis], own).first->second;
      const bool repeats_unevenly = own != array.shape()[ir::position(labels, labels[axis])];
      if (repeats_unevenly || (own != known && own != 1 && known != 1)) {
        const std::string name(labels[axis] < 0 ? kEllipsis
                                                : std::string(1, static_cast<char>(labels[axis])));
        fail("\"{}\" has extent {} in {}, but {} before", name, own, format_as(array.type()),
             known);
      }
      if (known == 1) known = own;
    }
  }
  return extents;
}

/// With no "->", the result has the ellipsis and then the letters that occur once, alphabetically.
Dims implicit_result(const std::vector<Term>& terms, const Extents& extents) {
  Dims result;
  for (const auto& [label, extent] : extents) {
    std::int64_t uses = 0;
    for (const Term& term : terms)
      uses += std::count(term.labels.begin(), term.labels.end(), label);
    if (label < 0 || uses == 1) result.push_back(label);
  }
  return result;
}

Dims explicit_result(std::string_view text, const Extents& extents) {
  const auto ellipsis_rank = std::distance(extents.begin(), extents.lower_bound(0));
  Dims result = parse_labels(text, static_cast<int>(ellipsis_rank));
  for (int axis = 0; axis < result.size(); ++axis) {
    if (!extents.contains(result[axis]) || ir::position(result, result[axis]) != axis) {
      fail("\"{}\" in the result \"{}\" must occur there once, and in an operand",
           static_cast<char>(result[axis]), text);
    }
  }
  return result;
}

/// Takes the diagonals that repeated labels ask for, and drops the axes that broadcast.
void make_labels_plain(Term& term, const Extents& extents) {
  for (int axis = term.labels.size() - 1; axis >= 0; --axis) {
    const std::int64_t label = term.labels[axis];
    if (const int first = ir::position(term.labels, label); first != axis) {
      term.array = strict::move_axis(diagonal(term.array, {.axis1 = first, .axis2 = axis}),
                                     term.labels.size() - 2, first);
    } else if (term.array.shape()[axis] != extents.at(label)) {
      term.array = squeeze(term.array, {.axis = axis});
    } else {
      continue;
    }
    term.labels = ir::drop(term.labels, axis);
  }
}

/// The labels of terms `i` and `j` that the result or another term still needs: first those that
/// both have, as in a batched matrix product.
Dims surviving_labels(const std::vector<Term>& terms, std::size_t i, std::size_t j, Dims needed) {
  for (std::size_t k = 0; k < terms.size(); ++k) {
    if (k != i && k != j) needed = ir::join(needed, terms[k].labels);
  }
  Dims shared, own;
  for (const std::int64_t label : ir::join(terms[i].labels, terms[j].labels)) {
    if (!ir::contains(needed, label) || ir::contains(shared, label)) continue;
    const bool in_both =
        ir::contains(terms[i].labels, label) && ir::contains(terms[j].labels, label);
    (in_both ? shared : own).push_back(label);
  }
  return ir::join(shared, own);
}

void sum_all_but(Term& term, const Dims& kept) {
  Dims axes;
  for (int axis = 0; axis < term.labels.size(); ++axis) {
    if (!ir::contains(kept, term.labels[axis])) axes.push_back(axis);
  }
  if (axes.empty()) return;
  term = {strict::convert(sum(term.array, {.axis = axes}), term.array.dtype()),
          ir::drop(term.labels, axes)};
}

/// The pair whose product shrinks the data most. It is greedy, and good for chains and networks.
std::pair<std::size_t, std::size_t> best_pair(const std::vector<Term>& terms, const Dims& result,
                                              const Extents& extents) {
  const auto size_of = [&](const Dims& labels) {
    double size = 1;
    for (const std::int64_t label : labels) size *= static_cast<double>(extents.at(label));
    return size;
  };
  std::pair<std::size_t, std::size_t> best{0, 1};
  double least_growth = std::numeric_limits<double>::infinity();
  for (std::size_t j = 1; j < terms.size(); ++j) {
    for (std::size_t i = 0; i < j; ++i) {
      const double growth = size_of(surviving_labels(terms, i, j, result)) -
                            size_of(terms[i].labels) - size_of(terms[j].labels);
      if (growth < least_growth) std::tie(least_growth, best) = std::pair(growth, std::pair(i, j));
    }
  }
  return best;
}

/// The product of two terms. Its labels are renumbered from 0, which reads better in a program.
Term multiply_terms(const Term& a, const Term& b, const Dims& result) {
  Dims seen;
  const auto renumber = [&](Dims labels) {
    for (std::int64_t& label : labels) {
      if (!ir::contains(seen, label)) seen.push_back(label);
      label = ir::position(seen, label);
    }
    return labels;
  };
  return {strict::dot(a.array, b.array, {renumber(a.labels), renumber(b.labels), renumber(result)}),
          result};
}

Array contract(std::vector<Term> terms, const Dims& result, const Extents& extents) {
  for (Term& term : terms) make_labels_plain(term, extents);
  for (std::size_t i = 0; i < terms.size(); ++i) {
    sum_all_but(terms[i], surviving_labels(terms, i, i, result));
  }
  while (terms.size() > 1) {
    const auto [i, j] = best_pair(terms, result, extents);
    const Dims labels = terms.size() == 2 ? result : surviving_labels(terms, i, j, result);
    terms[i] = multiply_terms(terms[i], terms[j], labels);
    terms.erase(terms.begin() + static_cast<std::ptrdiff_t>(j));
  }
  Dims permutation;
  for (const std::int64_t label : result)
    permutation.push_back(ir::position(terms[0].labels, label));
  return strict::transpose(terms[0].array, permutation);
}

}  // namespace

Array einsum(const Subscripts& subscripts, const std::vector<Array>& operands) {
  return public_call("einsum", subscripts.location, [&] {
    std::string text = subscripts.text;
    std::erase(text, ' ');
    const std::size_t arrow = text.find("->");
    std::vector<Term> terms = parse_terms(text.substr(0, arrow), operands);
    const Extents extents = find_extents(terms);
    const Dims result = arrow == std::string::npos
                            ? implicit_result(terms, extents)
                            : explicit_result(text.substr(arrow + 2), extents);
    const Promotion promotion(operands);
    const DType dtype = promotion.dtype() == bool_ ? i64 : promotion.dtype();
    for (Term& term : terms) term.array = promotion.convert(term.array, dtype);
    return promotion.mark(
        strict::convert(contract(std::move(terms), result, extents), promotion.dtype()));
  });
}

}  // namespace weft
