// Steps with custom rules, users' primitives and bare numbers.

#include <algorithm>
#include <functional>
#include <utility>

#include "tests/random/generator.h"
#include "weft/base/lists.h"
#include "weft/transforms/rules/nested.h"

namespace weft::testing {

double observed_total = 0;

// The primitives are defined on first use, since other tests go through all that are registered.

const Primitive<>& observation() {
  static const Primitive<> kObserve("random_observe",
                                    {.expand = [](Array x) { return x; },
                                     .host =
                                         [](std::span<const double> x, std::span<double> y) {
                                           std::ranges::copy(x, y.begin());
                                           for (const double element : x) observed_total += element;
                                         }});
  return kObserve;
}

namespace {

using detail::Arrays, detail::each, detail::joined;

/// A rule runs its function as often as it likes, so nothing is observed in one.
int open_custom_functions = 0;

const Primitive<>& halving() {
  static const Primitive<> kHalve("random_halve",
                                  {.expand = [](Array x) { return x * 0.5; },
                                   .jvp = [](Array x, Array, Array dx) { return sin(x) * dx; }});
  return kHalve;
}

const Primitive<>& negation() {
  static const Primitive<> kNegate(
      "random_negate",
      {.type = [](ir::Type x) { return x; },
       .host = [](std::span<const double> x,
                  std::span<double> y) { std::ranges::transform(x, y.begin(), std::negate()); },
       .jvp = [](Array, Array, Array dx) { return kNegate(dx); },
       .transpose = [](Array, Array dy) { return kNegate(dy); }});
  return kNegate;
}

Array through_f64(const ir::Op& op, const Array& x) { return op(x.astype(f64)).astype(x.dtype()); }

void observe(Generator& g) {
  if (open_custom_functions > 0) return;
  const Value x = g.pick(is_float);
  const Array same = through_f64(observation(), x.array);
  if (g.chance(0.5)) g.keep(x.moved_to(same));
}

void users_primitive(Generator& g) {
  const Value x = g.pick(is_float);
  g.keep(g.chance(0.5) ? scaled(x, 0.5).moved_to(halving()(x.array))
                       : x.moved_to(through_f64(negation(), x.array)));
}

void bare_number(Generator& g) {
  const Value x = g.pick(is_numeric);
  if (!is_float(x.dtype())) return g.keep({x.array + g.given(3)});
  if (x.rank() > 0) return g.keep(scaled(x, 0.5).moved_to(x.array * (g.given(0.25) * 2)));
  const auto add = [&](const Array&, const Array& total) { return total + x.array; };
  g.keep(scaled(x, 2).moved_to(fori_loop(0, 2, add, g.given(0.0))));
}

Arrays negated(const Arrays& arrays) {
  return each(arrays, [](const Array& x) { return is_float(x.dtype()) ? -x : x; });
}

/// The program with the sign of its derivative turned round. The rule calls the function itself.
Arrays with_custom_jvp(const ir::Program& program, const Arrays& arguments) {
  const auto f = [program](const Arrays& x) { return eval(program, x); };
  const auto rule = [f, program](const Arrays& x, const Arrays& dx) {
    return std::pair(with_custom_jvp(program, x), negated(jvp(f, x, dx).second));
  };
  return custom_jvp(f, rule)(arguments);
}

Arrays with_custom_vjp(const ir::Program& program, const Arrays& arguments) {
  const auto f = [program](const Arrays& x) { return eval(program, x); };
  const auto forward = [f](const Arrays& x) { return std::pair(f(x), x); };
  const auto backward = [f](const Arrays& x, const Arrays& dy) {
    return negated(vjp(f, x).second(dy));
  };
  return custom_vjp(f, forward, backward)(arguments);
}

/// The body is traced first, so that its rule can run it again, and what it captures is an
/// argument.
void custom_function(Generator& g) {
  if (g.depth() > 1) return;
  std::vector<Value> results;
  const auto body = [&](std::span<const Array> /*none*/) {
    g.nest([&] {
      g.take_steps(g.below(4) + 1);
      results = g.leftovers();
    });
    return each(results, [](const Value& y) { return y.array; });
  };
  ++open_custom_functions;
  const auto [program, captured] = detail::trace("the generator", body, {});
  --open_custom_functions;
  const Arrays arrays = (g.chance(0.5) ? with_custom_jvp : with_custom_vjp)(program, captured);
  for (std::size_t i = 0; i < arrays.size(); ++i) g.keep(results[i].moved_to(arrays[i]));
}

}  // namespace

void take_extension_step(Generator& g) {
  g.one_of({observe, observe, users_primitive, bare_number, custom_function, custom_function})(g);
}

}  // namespace weft::testing
