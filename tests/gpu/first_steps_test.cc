// The first things to try on a new machine. Each needs one more of NVIDIA's libraries.
#include <cmath>

#include "tests/support/expect.h"

namespace weft::testing {
namespace {

TEST(FirstSteps, Kernel) {
  const Array odd = jit([](Array x) { return 2 * x + 1; })(arange(100'000));
  EXPECT_TRUE(equals(odd[slice(-3, none)], array({199'995, 199'997, 199'999})));
}

// The operand has 21 significant bits, of which TF32 keeps 11.
TEST(FirstSteps, Product) {
  const float element = 1 + std::ldexp(1.f, -20);
  const Array a = full({256, 256}, element), b = eye(256);
  const auto product = [](Array x, Array y) { return matmul(x, y); };
  EXPECT_TRUE(equals(jit(product)(a, b), a));
  EXPECT_TRUE(equals(jit(product, {.precision = Precision::kTf32})(a, b), ones({256, 256})));
}

TEST(FirstSteps, Collective) {
  const int n = device_count();
  const auto total = pmap([](Array x) { return psum(x, "i"); }, {.axis_name = "i"});
  EXPECT_TRUE(equals(total(arange(1, n + 1)), full({n}, n * (n + 1) / 2)));
}

}  // namespace
}  // namespace weft::testing
