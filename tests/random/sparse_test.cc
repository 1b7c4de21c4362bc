// The pattern of a random program's Jacobian or Hessian misses no entry.

#include <string_view>
#include <vector>

#include <gtest/gtest.h>

#include "tests/random/checks.h"
#include "tests/random/generator.h"
#include "weft/base/lists.h"

namespace weft::testing {
namespace {

using Arrays = std::vector<Array>;

/// Its product with a random vector must be that of forward mode. Nothing is compiled.
Fault check_jacobian(const ArraysFunction& f, const Arrays& x, Dice& dice) {
  const Arrays dx = detail::each(
      x, [&](const Array& a) { return random_input(a.type(), Flavour::kSmooth, dice); });
  const auto by_entries = [&](const Arrays& at) {
    const auto flat = [&](std::span<const Array> leaves) { return f(detail::joined(leaves)); };
    return Arrays{matmul(detail::sparse_jacobian(flat, at), tree_ravel(dx).first).astype(f64)};
  };
  const auto by_jvp = [&](const Arrays& at) {
    return Arrays{tree_ravel(jvp(f, at, dx).second).first.astype(f64)};
  };
  const Arrays expected = evaluate(by_jvp, x);
  return compare("the product", evaluate(by_entries, x), expected, rounding_errors(expected));
}

TEST(RandomPrograms, HaveNoDerivativeOutsideTheirSparsePattern) {
  const auto [first, last] = seed_range(default_seeds(Flavour::kSmooth));
  std::uint64_t checked = 0;
  for (std::uint64_t seed = first; seed < last; ++seed) {
    const RandomProgram subject = random_program(seed, Flavour::kSmooth);
    const detail::Mask is_real =
        detail::each(subject.inputs, [](const Array& x) { return is_float(x.dtype()); });
    const Arrays reals = detail::flagged(subject.inputs, is_real);
    if (reals.empty() || tree_ravel(reals).first.size() > 400) continue;
    const ArraysFunction f = [&](const Arrays& given) {
      Arrays inputs = subject.inputs;
      for (auto next = given.begin(); const auto i : detail::flagged_positions(is_real)) {
        inputs[i] = *next++;
      }
      return eval(subject.program, inputs);
    };
    const auto loss = [&](const Arrays& x) { return sum(sin(tree_ravel(f(x)).first.astype(f64))); };
    Dice dice(seed);
    try {
      const Fault fault = check_jacobian(seed % 3 == 0 ? grad(loss) : f, reals, dice);
      EXPECT_FALSE(fault) << "seed " << seed << ": " << *fault << "\n" << subject.program;
      ++checked;
    } catch (const Error& error) {
      EXPECT_NE(std::string_view(error.what()).find("depend on an argument"),
                std::string_view::npos)
          << "seed " << seed << ": " << error.what();
    }
  }
  EXPECT_GT(checked, (last - first) / 2);
}

}  // namespace
}  // namespace weft::testing
