// `Primitive`: an operation of your own, with its rules. See docs/extending.md.
#pragma once

#include <span>
#include <string_view>
#include <type_traits>
#include <utility>

#include "weft/ir/define.h"
#include "weft/transforms/extend/user_rules.h"

namespace weft {

/// What a primitive does, as functions. Below, `x...` are the operands and `y...` the results.
///
/// Each rule takes the op's `Params` first, if there are any. It then takes one parameter for each
/// array, or else a `std::span` for each list. It returns one item, or a pair, tuple or vector.
template <class Params>
struct PrimitiveRules {
  /// From the `ir::Type`s of `x...` to those of `y...`. It throws `Error` to refuse operands. With
  /// `expand` it may be left out.
  detail::UserRule<Params, detail::TypeRule> type = {};
  /// From `x...` to `y...`, in other operations. The compiler fuses them with their neighbours.
  detail::UserRule<Params, detail::ExpandRule> expand = {};
  /// Reads `x...` and fills `y...`, each a `HostBuffer` or a `std::span` of its elements. It must
  /// depend on nothing else, and may run on several threads at once. If `expand` is given too, this
  /// is only the reference that `check_rules` holds it to.
  detail::UserRule<Params, detail::HostRule> host = {};
  /// From `x..., y..., dx...` to `dy...`, linear in `dx...`. By default that of `expand`.
  detail::UserRule<Params, detail::UserJvpRule> jvp = {};
  /// From `x..., dy...` to `dx...`, with `none` for an operand in which the op is never linear. An
  /// operand that is being transposed has a type but no value. Reverse mode needs this rule only if
  /// a `jvp` rule applies the primitive to a tangent. By default that of `expand`.
  detail::UserRule<Params, detail::UserTransposeRule> transpose = {};
  /// From `x...` to `y...`, all with a leading batch axis. Take a `BatchOperand` in place of an
  /// `Array` to avoid repeating one. By default that of `expand`, or else a loop over the rows.
  detail::UserRule<Params, detail::UserBatchRule> batch = {};
};

/// A primitive whose parameters are the plain struct `Params`: `kShift({.by = 2})` is an op, and
/// `kShift({.by = 2})(x)` applies it. Its name is taken for good, so make it a global or a static.
template <class Params = void>
class Primitive {
 public:
  Primitive(std::string_view name, PrimitiveRules<Params> rules,
            Location location = Location::current())
      : primitive_(detail::define<ir::PrimitiveWith<Params>>(name, std::move(rules), location)) {}

  ir::Op operator()(Params params) const { return primitive_(std::move(params)); }
  /// For `op.is(kShift)` and patterns.
  operator const ir::Primitive&() const { return primitive_; }

 private:
  const ir::PrimitiveWith<Params>& primitive_;
};

/// A primitive with no parameters is an op itself: `kRoot(x)` applies it.
template <>
class Primitive<void> : public ir::Op {
 public:
  Primitive(std::string_view name, PrimitiveRules<void> rules,
            Location location = Location::current())
      : Op(detail::define<ir::Primitive>(name, std::move(rules), location)) {}

  operator const ir::Primitive&() const { return primitive(); }
};

}  // namespace weft
