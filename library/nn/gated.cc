#include "weft/library/nn/gated.h"

#include "weft/core/ops/internal.h"
#include "weft/core/trace/trace.h"
#include "weft/ir/wrappers.h"
#include "weft/transforms/rules/custom_rule.h"
#include "weft/transforms/rules/tables.h"

namespace weft::nn {

using namespace detail;

namespace {

constexpr double kFar = 1000;

Array cut_below(const Array& x) { return where(x < -kFar, -kFar, x); }
Array cut_above(const Array& x) { return where(x > kFar, kFar, x); }

Array value_of(const Array& x, Gate gate) {
  const Array near = cut_above(cut_below(x));
  return where(x > kFar, x, near * gate(near));
}

/// The slope is 0 and 1 at the cuts already, so unlike the derivative of `value_of`, this need not
/// choose again by which side of them `x` is on. That saves many instructions.
Arrays value_and_slope(const Array& x, Gate gate) {
  const Array factor = cut_below(x), near = cut_above(factor);
  const auto flat_gate = [gate](std::span<const Array> v) { return Arrays{gate(v[0])}; };
  const auto [open, opening] = jvp_flat(flat_gate, {{near, ones_of(near.type())}}).front();
  return {factor * open, open + near * opening};
}

}  // namespace

Array gated(const Array& x, Gate gate) {
  // A rule is a closure, which a program's text cannot hold. So there is one only where it is used
  // up at once.
  if (!is_jvp_tracer(x)) return value_of(x, gate);
  const auto rule = [gate](std::span<const Array> dual) {
    const Arrays both = value_and_slope(dual[0], gate);
    return Arrays{both[0], dual[1] * both[1]};
  };
  const auto value = [gate](std::span<const Array> v) { return Arrays{value_of(v[0], gate)}; };
  const ir::Op op = ir::kCustomJvp({0, 0, closure_of("gated", {rule, /*is_self_contained=*/true})});
  return bind_one(op.with_programs({trace("gated", value, {&x.type(), 1}).program}), {x});
}

}  // namespace weft::nn
