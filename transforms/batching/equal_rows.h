// The mapped values of a named `vmap` whose rows are presumed equal, by `assume_uniform` or because
// grouped sums cover the axis. Internal.
//
// They stay mapped, so each row keeps its own bits and its own gradient, as a device would. Where
// one stands for all rows, as a predicate or as a result, it is checked and its first row is taken.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "weft/ir/analysis/variation.h"
#include "weft/transforms/rules/tables.h"

namespace weft::detail {

class EqualRows {
 public:
  explicit EqualRows(const BatchAxis& axis) : axis_(axis) {}

  /// Whether the op needs `follow`.
  bool concerns(const ir::Op& op, std::span<const Batched> operands) const;
  /// Applies the op, with its predicates checked, and notes what holds for its results.
  std::vector<Batched> follow(const ir::Op& op, std::span<const Batched> operands,
                              const std::function<std::vector<Batched>()>& apply_rule);
  Batched unmapped_if_equal(const Batched& x) const;

 private:
  ir::Variation variation_of(const Batched& x) const;
  void note(const Batched& x, const ir::Variation& variation);

  const BatchAxis& axis_;
  std::map<std::weak_ptr<const Node>, ir::Variation, std::owner_less<>> known_;
};

/// The first row. It throws, or else the traced code does, unless the others agree with it.
Array checked_first_row(const Array& rows, const BatchAxis& axis);

/// Whether rows whose values are known agree in that sense.
bool rows_agree(const Array& rows);

}  // namespace weft::detail
