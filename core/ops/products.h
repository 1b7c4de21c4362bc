// Products of vectors, matrices and tensors.
#pragma once

#include <concepts>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "weft/core/array.h"

namespace weft {

struct MatmulOptions {
  /// That of the result. The sums are at least as wide. By default the operands' common dtype.
  std::optional<DType> dtype = {};
};
/// The matrix product over the last two axes. Leading axes broadcast, and either may be a vector.
Array matmul(Operand a, Operand b, const MatmulOptions& options = {});
/// NumPy's `dot`: sums over the last axis of `a` and the last but one, or the only one, of `b`.
Array dot(Operand a, Operand b);
/// The sum of conj(a) * b over all elements, of which both have as many.
Array vdot(Operand a, Operand b);
/// Every element of `a` times every element of `b`, as a matrix.
Array outer(Operand a, Operand b);
/// The cross product along the last axis, of extent 3. For extent 2, its one component.
Array cross(Operand a, Operand b);
/// Sums products over the last `count` axes of `a` and the first `count` of `b`.
Array tensordot(Operand a, Operand b, int count = 2);
/// Sums products over pairs of axes.
Array tensordot(Operand a, Operand b, const Dims& a_axes, const Dims& b_axes);

namespace detail {
/// The text of an einsum with the line that passed it, since nothing can follow a parameter pack.
struct Subscripts {
  template <std::convertible_to<std::string_view> Text>
  Subscripts(const Text& subscripts, Location caller = Location::current())
      : text(subscripts), location(caller) {}
  std::string text;
  Location location;
};
}  // namespace detail

/// Einstein summation, as in `einsum("...ij,...jk->...ik", a, b)`. Operands are multiplied in
/// pairs, in an order that keeps the work small.
Array einsum(const detail::Subscripts& subscripts, const std::vector<Array>& operands);
template <std::convertible_to<Array>... Operands>
Array einsum(const detail::Subscripts& subscripts, const Operands&... operands) {
  return einsum(subscripts, std::vector<Array>{Array(operands)...});
}

}  // namespace weft
