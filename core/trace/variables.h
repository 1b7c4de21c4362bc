// The values of a program's variables while it runs on arrays. Internal.
#pragma once

#include <span>
#include <utility>
#include <vector>

#include "weft/core/bind.h"
#include "weft/core/default_floats.h"

namespace weft::detail {

/// Lets go of each value at its last use, so that its memory can be reused.
class Variables {
 public:
  /// `uses` tells how often each variable will be taken.
  explicit Variables(std::vector<int> uses) : uses_(std::move(uses)), values_(uses_.size()) {}

  void assign(std::span<const ir::Var> vars, Arrays values) {
    for (std::size_t i = 0; i < vars.size(); ++i) {
      if (uses_[vars[i]] > 0)
        values_[vars[i]] = with_weakness(as_chosen(std::move(values[i])), false);
    }
  }

  Arrays take(std::span<const ir::Var> vars) {
    Arrays taken;
    taken.reserve(vars.size());
    for (const ir::Var var : vars) {
      taken.push_back(--uses_[var] == 0 ? std::move(values_[var]) : values_[var]);
    }
    return taken;
  }

 private:
  std::vector<int> uses_;
  Arrays values_;
};

}  // namespace weft::detail
