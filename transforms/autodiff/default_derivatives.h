// Differentiation at primals that are default f32 (core/default_floats.h). Internal.
#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "weft/core/trace/replay.h"
#include "weft/transforms/rules/tables.h"

namespace weft::detail {

/// `jvp_flat`, in which default primals and results stay default. The tangents that it gives are
/// chosen. If `f` needs a primal in f64, `wide_tangent` gives the tangent for that.
std::vector<Dual> jvp_with_defaults(const FlatFunction& f, std::span<const Array> primals,
                                    std::span<const Array> tangents,
                                    const std::function<Array(std::size_t primal)>& wide_tangent);

/// Gives recipes to default derivatives: their f64 values are the same derivatives of the function
/// in f64.
class DerivativeRecipes {
 public:
  /// Differentiate this in place of `f`. It refers to both `f` and this object.
  FlatFunction observed(const FlatFunction& f, bool first_only = false);

  /// `derive` computes `derivatives` from a function and `inputs`, which begin with the primals.
  void attach(std::span<Array> derivatives, std::span<const Array> inputs,
              Detached::Transformation derive) const;

 private:
  std::optional<Detached> detached_;
};

}  // namespace weft::detail
